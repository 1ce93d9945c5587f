# FORWARDER
from dosing.calibration.rounds import EpisodeRequest as Request
