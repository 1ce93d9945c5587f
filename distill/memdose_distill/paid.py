# FORWARDER
from memdose_distill.records import PaidWork as PaidWork
