# FORWARDER
from memdose_distill.records import Episode as Episode
