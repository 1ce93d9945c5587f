"""A forked, resumed or spawned session repeats its parent's history, which counts once.

Each turn has a mark, a hash that its copies share. The first session to be read with a mark keeps
that turn, and is called the elder. The library keeps the marks, also those of forgotten runs, so a
fork loses the same turns when it is mined later and by itself.
"""

from collections.abc import Iterable, Sequence
from typing import Protocol

from memdose_distill.readers.draft import Draft
from memdose_distill.readers.scratch import Scratch
from memdose_distill.readers.strays import canonical
from memdose_distill.readers.transcript import Event, is_random
from memdose_dosing.digest import digest


class SessionMarks(Protocol):
    """The marks of the sessions that earlier readings found."""

    def elders(self, marks: Sequence[str], session: str) -> dict[str, str]:
        """For each of the marks that another session had first, that session's scenario."""

    def add(self, marks: Iterable[str], session: str, scenario: str) -> None:
        """Keep the marks that no session has yet."""


def drop_inherited(draft: Draft, scratch: Scratch, stored: SessionMarks | None) -> int:
    """Leave a session its own turns, in its elder's scenario. Returns how many turns went."""
    turns = draft.transcript.turns
    marks = [_mark(turn) for turn in turns]
    parent = digest(draft.follows) if draft.follows else ""
    wanted = [mark for mark in (*marks, parent) if mark]
    known = {mark: elder for mark in wanted if (elder := scratch.elder(mark, draft.name))}
    if stored and (session := _session(draft)):
        known |= stored.elders(wanted, session)
    inherited = 0
    for at, turn in enumerate(turns):
        if marks[at] in known and (at == inherited or is_random(turn.id)):
            inherited = at + 1
        elif turn.kind == "call":
            break
    # A fork that was made after a compaction shares only the middle of its elder.
    own = [
        turn
        for turn, mark in zip(turns[inherited:], marks[inherited:], strict=True)
        if not (mark in known and is_random(turn.id))
    ]
    if len(own) < len(turns):
        draft.scenario = next(known[mark] for mark in marks if mark in known)
        draft.tokens, draft.transcript.tokens = None, []  # the log's total holds the elder's too
        draft.transcript.turns = own
    else:
        draft.scenario = known.get(parent, draft.scenario)
    return len(turns) - len(own)


def remember(draft: Draft, scenario: str, scratch: Scratch, stored: SessionMarks | None) -> None:
    """Keep the marks of a session's own turns, and of the names by which a fork may point to it."""
    ends = (digest(name) for name in (draft.name, draft.last_line) if name)
    marks = [*filter(None, map(_mark, draft.transcript.turns)), *ends]
    scratch.add_marks(marks, draft.name, scenario)
    if stored and (session := _session(draft)):
        stored.add(marks, session, scenario)


def _session(draft: Draft) -> str:
    """Blank for a session with no name, which could not be told from its own earlier reading."""
    name = draft.name or draft.session_id
    return name and digest(name)


def _mark(turn: Event) -> str:
    """The same for a turn and its copies, and for no other turn. Blank if there is no telling."""
    if is_random(turn.id):
        return digest(turn.id, turn.tool, canonical(turn.arguments))
    said = canonical(turn.arguments) if turn.kind == "call" else turn.text
    return digest(turn.line, turn.id, turn.tool, said) if turn.line else ""
