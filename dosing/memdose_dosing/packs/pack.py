# FORWARDER
from memdose_dosing.pack import Pack as Pack
from memdose_dosing.pack import contents as contents
from memdose_dosing.pack import restrict_pack as restricted
from memdose_dosing.pack import build_pack as build_pack
