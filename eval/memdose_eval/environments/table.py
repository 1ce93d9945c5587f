# FORWARDER
# ruff: noqa
from memdose_eval.environments.registry import load_tasks as load_tasks
from memdose_eval.environments.registry import open_runner as open_runner
from memdose_eval.environments.registry import sample_scenarios as sample_scenarios
from memdose_eval.environments.registry import test_split as test_split
from memdose_eval.environments.registry import is_deterministic as is_deterministic
from memdose_eval.environments.registry import saved_environment as recorded
