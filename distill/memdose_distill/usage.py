# FORWARDER
from memdose_distill.records import Usage as Usage
