# FORWARDER
from memdose_eval.experiments.sentences import confirmation_sentence as confirmation_sentence
from memdose_eval.experiments.sentences import sentence as sentence
from memdose_eval.experiments.sentences import with_interval as with_interval
