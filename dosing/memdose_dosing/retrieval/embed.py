# FORWARDER
from memdose_dosing.retrieval.embedder import Embedder as Embedder
from memdose_dosing.retrieval.embedder import load_embedder as load_embedder
from memdose_dosing.retrieval.embedder import MODEL as MODEL
from memdose_dosing.retrieval.embedder import Rows as Rows
