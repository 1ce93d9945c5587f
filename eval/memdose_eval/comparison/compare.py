# FORWARDER
from memdose_eval.experiments.compare import Compared as Compared
from memdose_eval.experiments.compare import compare_files as compare_files
