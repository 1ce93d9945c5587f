"""What a miner is, and the two that there are."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from distill.consolidation.entry import Source
from distill.grounding.checks import screen
from distill.lesson import Lesson
from distill.library.store import Store
from distill.progress import Progress
from distill.run import Run

if TYPE_CHECKING:
    from distill.gateway.gateway import Gateway


@dataclass(frozen=True, slots=True)
class Corpus:
    """The runs to learn from, read from the library as they are needed. None is held out."""

    store: Store
    sources: Mapping[str, Source]
    changed: bool = True
    """Whether they differ from those of the last mining."""

    def runs(self) -> Iterator[Run]:
        return self.store.runs(sorted(self.sources))

    def tasks(self) -> Iterator[list[Run]]:
        """The runs of each task. Two models' runs are kept apart, each for its own lessons."""
        ids = defaultdict(list)
        for id, source in sorted(self.sources.items()):
            ids[source.task_key].append(id)
        return filter(None, (list(self.store.runs(ids[key])) for key in sorted(ids)))


@dataclass(frozen=True, slots=True)
class Findings:
    lessons: Sequence[Lesson] = ()
    failed: Sequence[tuple[str, str]] = ()
    """Where, and why."""
    stopped: bool = False
    """The budget or the provider gave out, so that no more calls should be tried."""


class Miner(Protocol):
    def mine(self, corpus: Corpus, progress: Progress) -> Findings:
        """Lessons that cite runs of the corpus, screened for untrusted text.

        Returning a lesson again is harmless. One with a `rule` takes the place of the last with
        that origin and rule, and a miner that returns rules returns all that it still finds, or
        none if the corpus has not changed.

        A miner writes nothing but paid work. What it could not finish goes in `failed`.
        """
        ...


class EvidenceMiner:
    def mine(self, corpus: Corpus, progress: Progress) -> Findings:
        if not corpus.changed:
            return Findings()
        from distill.miners.evidence.mine import mine_evidence

        return Findings([screen(lesson) for lesson in mine_evidence(corpus.runs, progress)])


@dataclass(frozen=True, slots=True)
class ModelMiner:
    gateway: "Gateway"

    def mine(self, corpus: Corpus, progress: Progress) -> Findings:
        from distill.miners.model.mine import mine_with_model

        total = len({source.task_key for source in corpus.sources.values()})
        mined = mine_with_model(corpus.tasks(), self.gateway, corpus.store, progress, total)
        lessons = [lesson for found in mined.lessons_by_key.values() for lesson in found]
        return Findings(lessons, mined.failed, bool(mined.stopped))
