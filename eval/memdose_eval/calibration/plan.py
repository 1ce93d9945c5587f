# FORWARDER
from memdose_eval.experiments.plan import Plan as Plan
from memdose_eval.experiments.plan import dose_names as dose_names
