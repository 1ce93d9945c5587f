"""What a miner is given, and what it returns. The built-in miners use this protocol too."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from memdose_distill.progress import Progress
from memdose_distill.records import Lesson, Run


class Corpus(Protocol):
    """The runs to learn from, redacted and read as they are needed. None is held out.

    A miner that reads every run each time gets slower as the library grows. To avoid that, save a
    note on each run, which may be any JSON value, and mine from the notes:

        corpus.save_notes(NAME, ((run.id, note(run)) for run in corpus.runs_without_notes(NAME)))
        notes = dict(corpus.saved_notes(NAME))

    A note's name is the miner's name and a version, such as "weighing 1". Raise the version when
    the notes change, and they are all taken again.
    """

    def runs(self, ids: Iterable[str] | None = None) -> Iterator[Run]:
        """Yield the runs with these ids, or all of them."""

    def tasks(self) -> Iterator[list[Run]]:
        """Yield the runs of each task. Each model's runs are a group of their own."""

    def runs_without_notes(self, name: str) -> Iterator[Run]:
        """Yield the runs that have no note of this name, or have changed since it was saved."""

    def save_notes(self, name: str, notes: Iterable[tuple[str, Any]]) -> None:
        """Save pairs of a run's id and its note."""

    def saved_notes(self, name: str) -> Iterator[tuple[str, Any]]:
        """Yield each run's id and note, in the order in which the runs arrived."""


@dataclass(frozen=True, slots=True)
class Cause:
    """The likeliest reason that a run failed."""

    summary: str
    """The same for runs that failed in the same way."""
    tool: str | None = None
    """The tool whose calls show it, or None where nothing is known."""
    steps: frozenset[int] = frozenset()
    """Where it shows. Empty where only the outcome does."""
    error: bool = False
    guessed: bool = False
    """A value in those calls was made up."""


@dataclass(frozen=True, slots=True)
class Findings:
    """What a miner found."""

    lessons: Sequence[Lesson] = ()
    failed: Sequence[tuple[str, str]] = ()
    """What it could not finish: where, and why."""
    stopped: bool = False
    """The budget or the provider gave out, so no more calls should be tried."""
    causes: Mapping[str, Cause | None] = field(default_factory=dict)
    """By run id, why each failed run failed, and None for each run with no outcome. Optional."""


class Miner(Protocol):
    """Made with no arguments. It is run when the runs have changed, and again by `forget`."""

    def mine(self, corpus: Corpus, progress: Progress) -> Findings:
        """Return lessons that cite runs of the corpus. memdose screens and merges them.

        Returning a lesson again is harmless. One with a `rule` takes the place of the last with
        that origin and rule, and a rule that is no longer returned is withdrawn. A lesson with no
        rule stays until a run of a task that it cites is forgotten.

        What the miner could not finish goes in `failed`: the user is told, and the rest is kept.
        An exception ends the mining, and leaves the guidelines as they were.
        """
        ...
