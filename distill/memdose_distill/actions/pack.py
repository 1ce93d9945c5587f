# FORWARDER
from memdose_distill.library.packing import anonymous_tasks as anonymous_tasks
from memdose_distill.library.packing import pack_library as pack_library
from memdose_distill.library.packing import unaided_tasks as unaided_tasks
