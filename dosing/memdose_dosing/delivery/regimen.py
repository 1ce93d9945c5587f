# FORWARDER
from memdose_dosing.selector import ResolvedDose as Regimen
from memdose_dosing.selector import resolve_dose as make_regimen
from memdose_dosing.selector import describe_dose as provenance
from memdose_dosing.selector import caveats as caveats
