# FORWARDER
from memdose_distill.library.importing import follow_repositories as follow_repositories
from memdose_distill.library.ingest import count_unread as count_unread
from memdose_distill.library.ingest import follow as follow
from memdose_distill.library.ingest import gather as gather
from memdose_distill.library.ingest import trust_recorded as trust_recorded
