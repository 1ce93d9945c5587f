# FORWARDER
from memdose_dosing.pack import fingerprint as fingerprint
from memdose_dosing.pack import uses_format_2 as uses_format_2
