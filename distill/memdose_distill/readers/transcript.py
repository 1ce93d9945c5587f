# FORWARDER
from memdose_dosing.dialects.transcript import Transcript as Transcript
