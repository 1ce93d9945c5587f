# FORWARDER
from memdose_distill.library.schema import UnreadableRecord as UnreadableRecord
from memdose_distill.library.schema import decode as decode
from memdose_distill.library.schema import encode as encode
