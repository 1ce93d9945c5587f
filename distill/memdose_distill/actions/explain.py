# FORWARDER
from memdose_distill.library.explain import CitedRun as CitedRun
from memdose_distill.library.explain import Event as Event
from memdose_distill.library.explain import Explanation as Explanation
from memdose_distill.library.explain import explain as explain
from memdose_distill.library.explain import to_review as to_review
