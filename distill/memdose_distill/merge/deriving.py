# FORWARDER
from memdose_distill.merge.derive import checked as checked
from memdose_distill.merge.derive import derive as derive
from memdose_distill.merge.derive import is_imported as is_imported
