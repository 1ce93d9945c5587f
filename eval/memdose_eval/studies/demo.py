# FORWARDER
from memdose_eval.experiments.demo import demo_setup as demo_setup
from memdose_eval.experiments.demo import demo_tasks as demo_tasks
