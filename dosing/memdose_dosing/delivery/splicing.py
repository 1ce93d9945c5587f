# FORWARDER
from memdose_dosing.inject import add_text as joined
