"""The people miner: the user's own words, kept for the project in which they were said."""

from collections import defaultdict
from dataclasses import astuple
from typing import Any

from distill.lesson import Citation, Lesson
from distill.miners.people.classifier import Classifier, NoEmbedder, embedder
from distill.miners.people.statements import Statement, statements_of
from distill.miners.protocol import Findings, NotedCorpus
from distill.progress import Progress
from distill.run import Run
from dosing.digest import digest

ORIGIN = "people"
_NOTES = f"{ORIGIN} 3"
_UNREAD = "unread"
"""The note on a run that needs the embedder, taken while there was none."""


class PeopleMiner:
    def __init__(self) -> None:
        self._classifier = Classifier()

    def mine(self, corpus: NotedCorpus, progress: Progress) -> Findings:
        notes = dict(corpus.notes(_NOTES, self._take))
        unread = {id for id, note in notes.items() if note == _UNREAD}
        if unread and embedder():
            notes, unread = dict(corpus.notes(_NOTES, self._take, anew=unread)), set()
        if unread:
            progress.note(
                f"Without the embedding model, what users said in {len(unread):,} of the runs was "
                "not read for rules and corrections. The next mining that has it will read them."
            )
        return Findings(_lessons({id: n for id, n in notes.items() if n and id not in unread}))

    def _take(self, run: Run) -> Any:
        try:
            said = [astuple(statement) for statement in statements_of(run, self._classifier)]
        except NoEmbedder:
            return _UNREAD
        return said and {
            "project": run.project,
            "scenario": digest(run.scenario_key),
            "task": digest(run.task),
            "said": said,
        }


def _lessons(notes: dict[str, Any]) -> list[Lesson]:
    """One for each time that a thing was said. Consolidation merges them, and finds conflicts."""
    heard = [(id, note, Statement(*said)) for id, note in notes.items() for said in note["said"]]
    occasions = defaultdict(set)
    for _, note, statement in heard:
        occasions[note["project"], _plain(statement)].add((note["scenario"], note["task"]))
    # One task that was run twice, or one scenario's variants, said it once.
    repeated = {
        key
        for key, own in occasions.items()
        if all(len(set(side)) > 1 for side in zip(*own, strict=True))
    }
    lessons = []
    for id, note, statement in heard:
        settled = (note["project"], _plain(statement)) in repeated
        lessons.append(
            Lesson(
                text=statement.text,
                when=statement.when,
                origin=ORIGIN,
                verbatim=True,
                citations=(Citation(id, (statement.step,)),),
                doubt=statement.doubt or ("" if settled else statement.unsure),
                projects=(note["project"],) if note["project"] else (),
            )
        )
    return lessons


def _plain(statement: Statement) -> str:
    return "".join(filter(str.isalnum, statement.text.casefold()))
