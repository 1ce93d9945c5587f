# FORWARDER
from memdose.cli.options import option_groups as option_groups
