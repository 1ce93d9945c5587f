# FORWARDER
from memdose_dosing.messages import looks_failed as looks_failed
