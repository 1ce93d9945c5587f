# FORWARDER
from memdose_eval.experiments.calibrate import Calibration as Calibration
from memdose_eval.experiments.calibrate import calibrate_model as calibrate_model
