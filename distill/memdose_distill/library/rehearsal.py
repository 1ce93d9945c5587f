# FORWARDER
from memdose_distill.library.store import dry_run_copy as rehearsal
