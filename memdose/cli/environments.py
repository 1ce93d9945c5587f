# FORWARDER
from memdose.cli.options import environment_options as environment_options
