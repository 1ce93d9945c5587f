# FORWARDER
from memdose_eval.experiments.live import live_sentence as live_sentence
