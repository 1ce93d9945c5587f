# FORWARDER
from dosing.calibration.rounds import Rounds as Rounds
