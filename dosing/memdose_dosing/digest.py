# FORWARDER
from memdose_dosing.storage import digest as digest
