"""An episode: a run that memdose launched, with the dose that it was given."""

from dataclasses import dataclass

from memdose_distill.usage import Usage
from memdose_dosing.task import Outcome


@dataclass(frozen=True, slots=True, kw_only=True)
class Episode:
    key: str
    """A hash of all its inputs. Also the id of its run, where a transcript was kept."""
    input_key: str
    """The same without the dose's name: equal when two doses showed the same text."""
    environment: str
    agent: str = ""
    fingerprint: str = ""
    """A hash of the task and the agent's code and settings: equal where episodes compare."""
    model: str
    task_id: str
    scenario: str
    split: str
    difficulty: int | None = None
    dose: str
    trial: int = 0
    delivered: tuple[str, ...] = ()
    """Ids of the guidelines that the model was shown."""
    dose_tokens: int = 0
    """The estimated size of their text."""
    library_version: int = 0
    success: bool | None = None
    """`None` exactly when there is an `error`."""
    score: float | None = None
    steps: int | None = None
    usage: Usage | None = None
    """`None` when the agent did not report its tokens."""
    error: str = ""
    """A failure of the provider or the worker. Never scored, and run again next time."""
    crash: str = ""
    """The last crash or time-out among its tries. A provider's failure is none."""
    crashed_alone: bool = False
    """A try crashed just after another episode had worked, so not in the middle of an outage."""
    charged: bool = False
    """It counts as a failure, because a calibration found the crash to be the dose's doing."""
    time_limit: float | None = None
    """The seconds that it was allowed, where it crashed."""

    def outcome(self) -> Outcome:
        if self.success is None:
            raise ValueError(f"The episode of {self.task_id} has no outcome: {self.error}")
        tokens, cost = (self.usage.known_tokens, self.usage.cost) if self.usage else (None, None)
        return Outcome(self.success, tokens, self.score, cost)
