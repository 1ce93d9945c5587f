# FORWARDER
from memdose_distill.records import Run as Run
from memdose_distill.records import Step as Step
from memdose_distill.records import is_held_out as is_held_out
