# FORWARDER
from dosing.calibration.schedule import tail_at_each_look as tail_at_each_look
from dosing.calibration.thresholds import MIN_SCENARIOS as FEWEST_SCENARIOS
