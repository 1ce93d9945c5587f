# FORWARDER
from memdose_distill.library.importing import check_sources as check_sources
from memdose_distill.library.importing import init as init
from memdose_distill.library.importing import taken_from as taken_from
