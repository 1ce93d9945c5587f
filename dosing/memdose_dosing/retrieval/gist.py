# FORWARDER
from memdose_dosing.retrieval.indexes import mask_values as gist
