# FORWARDER
from memdose_distill.merge.judge import ModelJudge as ModelJudge
