# FORWARDER
from memdose_distill.merge.support import Support as Standing
from memdose_distill.merge.support import support_by_id as standings
