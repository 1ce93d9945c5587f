# FORWARDER
# ruff: noqa
from memdose_eval.episodes.protocol import EnvironmentOptions as Setup
from memdose_eval.episodes.protocol import PromptChoice as PromptForm
