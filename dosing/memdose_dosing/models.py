# FORWARDER
from memdose_dosing.scope import same_model as same_model
from memdose_dosing.scope import prescription_for as prescription_for
from memdose_dosing.scope import wants_cache_marks as wants_cache_marks
