# FORWARDER
from memdose_distill.library.caches import cached_embedder as cached_embedder
