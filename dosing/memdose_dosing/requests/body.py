# FORWARDER
from memdose_dosing.serving import conversation as conversation
from memdose_dosing.serving import dose_request as dose_request
