# FORWARDER
from memdose_distill.library.history import RolledBack as RolledBack
from memdose_distill.library.history import diff_versions as diff_versions
from memdose_distill.library.history import rollback as rollback
