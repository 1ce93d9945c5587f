# FORWARDER
from memdose_dosing.records import Selection as Selection
