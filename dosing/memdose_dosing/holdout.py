# FORWARDER
from memdose_dosing.dose import held_out as held_out
from memdose_dosing.dose import valid_share as checked
