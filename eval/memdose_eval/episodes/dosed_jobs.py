# FORWARDER
# ruff: noqa
from memdose_eval.episodes.jobs import make_jobs as dosed_jobs
from memdose_eval.episodes.jobs import make_job as dosed_job
from memdose_eval.episodes.jobs import control_job as as_control
