# FORWARDER
from memdose_distill.library.mining import Mined as Mined
from memdose_distill.library.mining import estimate as estimate
from memdose_distill.library.mining import mine as mine
