# FORWARDER
from memdose_distill.library.caches import StoredCorpus as StoredCorpus
