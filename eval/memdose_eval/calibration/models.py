# FORWARDER
from memdose_eval.experiments.calibrate import calibrate_models as calibrate_models
