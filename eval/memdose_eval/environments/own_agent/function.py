# FORWARDER
# ruff: noqa
from memdose_eval.environments.own_agent.environment import (
    FunctionEnvironment as CallableEnvironment,
)
from memdose_eval.environments.own_agent.environment import AgentFunction as Agent
