"""Where paid work is saved as it finishes, so that running a command again resumes it."""

from collections.abc import Sequence
from typing import Any, Protocol


class PaidWork(Protocol):
    """A key is a hash of all the work's inputs. Both methods may be called from any thread."""

    def paid(self, key: str) -> Any | None:
        """The JSON value saved under `key`, or `None`."""

    def save_paid(self, key: str, value: Any, runs: Sequence[str]) -> None:
        """Save a JSON value durably. Forgetting any of `runs` must delete it."""
