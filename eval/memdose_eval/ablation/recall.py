# FORWARDER
from memdose_eval.experiments.ablate import PolicyResult as PolicyResult
from memdose_eval.experiments.ablate import compare_policies as compare_policies
from memdose_eval.experiments.ablate import recall_jobs as recall_jobs
