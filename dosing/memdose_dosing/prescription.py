# FORWARDER
from memdose_dosing.records import Prescription as Prescription
