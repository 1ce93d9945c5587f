# FORWARDER
from memdose_distill.library.browse import Filter as Filter
