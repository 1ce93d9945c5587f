# FORWARDER
from memdose.cli.options import SettingsFor as Reach  # noqa: F401
from memdose.cli.options import model_options as model_options
