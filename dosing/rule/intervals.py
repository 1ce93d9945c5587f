# FORWARDER
from dosing.calibration.comparison import Floats as Floats
from dosing.calibration.comparison import gain_interval as gain_interval
from dosing.calibration.comparison import rate_interval as rate_interval
from dosing.calibration.comparison import ratio_interval as ratio_interval
from dosing.calibration.comparison import sign_flip_p as sign_flip_p
from dosing.calibration.comparison import tail_for as tail_for
