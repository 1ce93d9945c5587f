"""What consolidation asks of a model: which neighbours say the same, and in what words."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True, slots=True)
class Advice:
    text: str
    when: str = ""
    runs: tuple[str, ...] = ()
    """Ids of the runs behind it: not for the prompt, but to save paid work under."""


@dataclass(frozen=True, slots=True)
class Merge:
    members: tuple[int, ...]
    """Positions in the group, from 0, of texts that give the same advice."""
    text: str = ""
    """One wording for them all. Empty keeps a member's own."""
    when: str = ""


@dataclass(frozen=True, slots=True)
class Ruling:
    merges: tuple[Merge, ...] = ()
    conflicts: tuple[tuple[int, int], ...] = ()
    """Pairs of positions that cannot both be followed in the same situation."""
    failed: str = ""
    """Why the group could not be judged. It is asked about again at the next mining."""


class Judge(Protocol):
    def judge(self, groups: Sequence[Sequence[Advice]]) -> list[Ruling]:
        """One ruling for each group of 2 to 12 neighbours, in order.

        A ruling is a proposal. The caller ignores positions that do not exist or are claimed
        twice, vetoes merges of opposed advice, and keeps whatever no merge claims.

        Rulings are saved as paid work as they finish. A failed call, or a stopped job, gives
        rulings with `failed` set, and does not raise.
        """
        ...
