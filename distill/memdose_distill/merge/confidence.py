# FORWARDER
from memdose_distill.merge.support import confidence as confidence
from memdose_distill.merge.support import explain_confidence as show_working
