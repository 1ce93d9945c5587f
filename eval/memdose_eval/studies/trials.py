# FORWARDER
from memdose_eval.experiments.trials import Trial as Trial
