# FORWARDER
from memdose_dosing.records import Task as Task
from memdose_dosing.records import Outcome as Outcome
