"""What a miner is given, and what it owes in return."""

from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from memdose_distill.lesson import Lesson
from memdose_distill.progress import Progress
from memdose_distill.run import Run


class Corpus(Protocol):
    """The runs to learn from, redacted and read as they are needed. None is held out."""

    def runs(self) -> Iterator[Run]: ...

    def tasks(self) -> Iterator[list[Run]]:
        """The runs of each task. Two models' runs are kept apart, each for its own lessons."""


class NotedCorpus(Corpus, Protocol):
    """The corpus as our own miners get it."""

    def notes(
        self, name: str, take: Callable[[Run], Any], anew: Container[str] = ()
    ) -> Iterator[tuple[str, Any]]:
        """Each run's id and `take(run)`, a JSON value, in the order in which the runs arrived.

        A note is taken once and kept until its run changes or is forgotten. `name` is the miner's
        and a version, as in "evidence 1": raise the version whenever `take` changes. The notes
        on the runs in `anew` are taken again.
        """


@dataclass(frozen=True, slots=True)
class Findings:
    lessons: Sequence[Lesson] = ()
    failed: Sequence[tuple[str, str]] = ()
    """Where, and why."""
    stopped: bool = False
    """The budget or the provider gave out, so that no more calls should be tried."""


class Miner(Protocol):
    """Made with no arguments. It is run when the runs have changed, and again by `forget`."""

    def mine(self, corpus: Corpus, progress: Progress) -> Findings:
        """Lessons that cite runs of the corpus. memdose screens their words, and keeps the books.

        Returning a lesson again is harmless. One with a `rule` takes the place of the last with
        that origin and rule, and a rule that is no longer returned is withdrawn. A lesson with no
        rule stays until a run of a task that it cites is forgotten.

        What the miner could not finish goes in `failed`: the user is told, and the rest is kept.
        An exception ends the mining, and leaves the guidelines as they were.
        """
        ...
