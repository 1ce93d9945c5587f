# FORWARDER
from memdose_distill.library.decisions import add as add
from memdose_distill.library.decisions import approve as approve
from memdose_distill.library.decisions import edit as edit
from memdose_distill.library.decisions import keep_both as keep_both
from memdose_distill.library.decisions import pin as pin
from memdose_distill.library.decisions import record_credit as record_credit
from memdose_distill.library.decisions import retire as retire
from memdose_distill.library.decisions import revert_edit as revert_edit
