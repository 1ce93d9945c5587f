# FORWARDER
from memdose_dosing.inject import inject as deliver_turns
