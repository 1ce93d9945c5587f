# FORWARDER
from memdose_distill.library.forget import Forgotten as Forgotten
from memdose_distill.library.forget import choose_runs as choose_runs
from memdose_distill.library.forget import forget as forget
