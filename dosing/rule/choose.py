# FORWARDER
from dosing.calibration.verdict import choose_dose as choose_dose
