# FORWARDER
from memdose_eval.experiments.calibrate import Estimate as Estimate
from memdose_eval.experiments.calibrate import Spend as Spend
