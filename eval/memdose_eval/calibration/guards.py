# FORWARDER
from memdose_eval.experiments.guards import check_guidelines as check_guidelines
from memdose_eval.experiments.guards import mined_among as mined_among
