# FORWARDER
from dosing.calibration.results import Comparison as Comparison
from dosing.calibration.results import DoseResult as DoseResult
from dosing.calibration.results import Ending as Ending
from dosing.calibration.results import Interval as Interval
from dosing.calibration.results import Metric as Metric
from dosing.calibration.results import Pattern as Pattern
from dosing.calibration.results import Summary as Summary
from dosing.calibration.results import Verdict as Verdict
