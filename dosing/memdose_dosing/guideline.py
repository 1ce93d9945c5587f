# FORWARDER
from memdose_dosing.records import Scope as Scope
from memdose_dosing.records import Guideline as Guideline
from memdose_dosing.records import Kind as Kind
from memdose_dosing.records import Status as Status
from memdose_dosing.records import DELIVERED as DELIVERED
from memdose_dosing.records import GAP as GAP
from memdose_dosing.records import REPEATED as REPEATED
