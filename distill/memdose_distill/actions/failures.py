# FORWARDER
from memdose_distill.library.failures import Failures as Failures
from memdose_distill.library.failures import Group as Group
from memdose_distill.library.failures import failures as failures
from memdose_distill.library.failures import failures_in as failures_in
