# FORWARDER
from memdose_distill.library.runs import dosed_runs as dosed_runs
from memdose_distill.library.runs import get_current_run as latest_self
from memdose_distill.library.runs import put_recorded as put_recorded
from memdose_distill.library.runs import recorded_ids as recorded_ids
from memdose_distill.library.runs import replace_run as rewrite
from memdose_distill.library.runs import unmined_ids as unmined_ids
from memdose_distill.library.runs import untrusted_ids as untrusted_ids
