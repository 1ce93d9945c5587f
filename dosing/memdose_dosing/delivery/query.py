# FORWARDER
from memdose_dosing.messages import own_words as own_words
from memdose_dosing.messages import task_within as task_within
