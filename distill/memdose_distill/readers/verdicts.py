# FORWARDER
from memdose_distill.readers.outcomes import passes as passes
