# FORWARDER
from memdose_distill.library.history import ChangeSummary as Tally
from memdose_distill.library.history import counted as counted
from memdose_distill.library.history import summarise_change as tally
