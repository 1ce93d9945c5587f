"""Run code of your own in AppWorld tasks, and keep the outputs for `appworld evaluate`."""

from memdose_eval.environments.appworld.dataset import open_dataset
from memdose_eval.environments.appworld.workers import WorldPool

__all__ = ["WorldPool", "open_dataset"]
