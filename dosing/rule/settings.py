# FORWARDER
from dosing.calibration.settings import DOSES as DOSES
from dosing.calibration.settings import CalibrationSettings as Rule
from dosing.calibration.settings import check_tasks as check_tasks
from dosing.calibration.settings import kind_of as kind_of
