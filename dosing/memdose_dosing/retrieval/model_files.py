# FORWARDER
from memdose_dosing.retrieval.embedder import UnwritableCache as UnwritableCache
from memdose_dosing.retrieval.embedder import model_file as model_file
