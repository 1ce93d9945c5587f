# FORWARDER
from dosing.calibration.comparison import Arm as Arm
from dosing.calibration.comparison import by_scenario as by_scenario
from dosing.calibration.comparison import compare_arms as compare_arms
from dosing.calibration.comparison import cost_unit as cost_unit
from dosing.calibration.comparison import summarise as summarise
