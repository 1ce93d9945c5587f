# FORWARDER
from memdose_eval.experiments.credit import Effect as Effect
