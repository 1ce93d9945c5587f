# FORWARDER
from memdose_eval.experiments.demo import Change as Change
from memdose_eval.experiments.demo import find_change as find_change
