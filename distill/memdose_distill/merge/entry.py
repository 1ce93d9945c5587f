# FORWARDER
from memdose_distill.merge.records import Decision as Decision
from memdose_distill.merge.records import GuidelineRecord as Entry
from memdose_distill.merge.records import Source as Source
from memdose_distill.merge.records import Wording as Wording
