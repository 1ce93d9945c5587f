# FORWARDER
from dosing.calibration.verdict import reach_verdict as reach_verdict
