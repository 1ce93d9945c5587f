# FORWARDER
from memdose_dosing.storage import cache_dir as cache_dir
