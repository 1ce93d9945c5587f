# FORWARDER
from memdose.cli.console import estimate_line as estimate_line
