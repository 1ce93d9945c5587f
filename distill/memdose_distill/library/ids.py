# FORWARDER
from memdose_distill.library.store import resolve_id as resolve
