# FORWARDER
from memdose_dosing.inject import inject as deliver
from memdose_dosing.inject import remove_guidelines as undosed
from memdose_dosing.inject import cache_marks as cache_marks
