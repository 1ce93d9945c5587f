# FORWARDER
from memdose_eval.experiments.credit import credit as credit
from memdose_eval.experiments.credit import masked_jobs as masked_jobs
from memdose_eval.experiments.thresholds import FALSE_DISCOVERY_RATE as FDR  # noqa: F401
