# FORWARDER
from memdose_dosing.storage import write_atomically as write_atomically
from memdose_dosing.storage import remove_unfinished as remove_unfinished
from memdose_dosing.storage import refuse_read_only as refuse_read_only
