# FORWARDER
from memdose_dosing.dialects.messages import transcript_of as transcript_of
