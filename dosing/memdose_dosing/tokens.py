# FORWARDER
from memdose_dosing.text import estimate_tokens as estimate_tokens
