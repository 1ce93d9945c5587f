"""Count each turn of a session once, although sessions are rewound and forked.

A session whose lines name their parents is a tree, and only one path through it stands.

A forked, resumed or spawned session repeats its parent's history. Each turn has a mark, a hash that
its copies share. The first session to be read with a mark is the original, and keeps that turn. The
library keeps the marks, also those of forgotten runs, so a fork loses the same turns when it is
mined later and by itself.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from memdose_distill.readers.protocol import RunDraft
from memdose_distill.readers.scratch import Scratch
from memdose_dosing.dialects.blocks import canonical_json
from memdose_dosing.dialects.transcript import TranscriptItem, is_random
from memdose_dosing.storage import digest


@dataclass(frozen=True, slots=True)
class LineNode:
    """One line's place in a session's tree."""

    id: str
    parent: str | None
    """`""` for a root, and `None` where the line does not say."""
    role: Literal["prompt", "rewind", "spoken", "other"]
    """A `prompt` is a request that the person typed."""


def rewound_lines(nodes: Sequence[LineNode]) -> set[int]:
    """The places of the lines that the person went back over.

    Parallel calls and retries branch too, so only a branch that opens with a prompt, or that the
    log calls a rewind, ends those that grew from the same point before it.
    """
    places: dict[str, int] = {}
    dead: set[int] = set()
    last_with_parent = -1
    for at, node in enumerate(nodes):
        if (
            node.role in ("prompt", "rewind")
            and (anchor := _anchor(node, nodes, places)) is not None
        ):
            since = range(anchor + 1, at)
            starts = (n for n in since if node.role == "rewind" or nodes[n].role == "prompt")
            undone = range(next(starts, at), at)
            # Some writers leave every parent blank, which is no sign of going back.
            if last_with_parent in undone or anchor >= 0:
                dead.update(undone)
            while anchor in dead:  # the person came back to a branch that they had left
                dead.remove(anchor)
                anchor = places.get(nodes[anchor].parent or "", -1)
        places[node.id] = at
        last_with_parent = at if node.parent else last_with_parent
    return dead


def _anchor(node: LineNode, nodes: Sequence[LineNode], places: dict[str, int]) -> int | None:
    """The place of the message that this one follows: -1 for none, and `None` if unknown."""
    for _ in nodes:
        if not node.parent:
            return None if node.parent is None else -1
        if (at := places.get(node.parent)) is None:
            return None
        if (node := nodes[at]).role != "other":
            return at
    return None


# A forked, resumed or spawned session repeats its parent's history, which counts once.


class SessionMarks(Protocol):
    """The marks of the sessions that earlier readings found."""

    def elders(self, marks: Sequence[str], session: str) -> dict[str, str]:
        """For each of the marks that another session had first, that session's scenario."""

    def add(self, marks: Iterable[str], session: str, scenario: str) -> None:
        """Keep the marks that no session has yet."""


def drop_inherited(draft: RunDraft, scratch: Scratch, stored: SessionMarks | None) -> int:
    """Remove the turns that another session had first, and return how many.

    The session joins the scenario of the original.
    """
    turns = draft.transcript.turns
    marks = [_mark(turn) for turn in turns]
    parent = digest(draft.follows) if draft.follows else ""
    wanted = [mark for mark in (*marks, parent) if mark]
    known = {mark: original for mark in wanted if (original := scratch.original(mark, draft.name))}
    if stored and (session := _session(draft)):
        known |= stored.elders(wanted, session)
    inherited = 0
    for at, turn in enumerate(turns):
        if marks[at] in known and (at == inherited or is_random(turn.id)):
            inherited = at + 1
        elif turn.kind == "call":
            break
    # A fork that was made after a compaction shares only the middle of its original.
    own = [
        turn
        for turn, mark in zip(turns[inherited:], marks[inherited:], strict=True)
        if not (mark in known and is_random(turn.id))
    ]
    if len(own) < len(turns):
        draft.scenario = next(known[mark] for mark in marks if mark in known)
        draft.tokens, draft.transcript.tokens = None, []  # the log's total holds the original's too
        draft.transcript.turns = own
    else:
        draft.scenario = known.get(parent, draft.scenario)
    return len(turns) - len(own)


def remember_turns(
    draft: RunDraft, scenario: str, scratch: Scratch, stored: SessionMarks | None
) -> None:
    """Keep the marks of a session's own turns, and of the names by which a fork may point to it."""
    ends = (digest(name) for name in (draft.name, draft.last_line) if name)
    marks = [*filter(None, map(_mark, draft.transcript.turns)), *ends]
    scratch.add_marks(marks, draft.name, scenario)
    if stored and (session := _session(draft)):
        stored.add(marks, session, scenario)


def _session(draft: RunDraft) -> str:
    """Blank for a session with no name, which could not be told from its own earlier reading."""
    name = draft.name or draft.session_id
    return name and digest(name)


def _mark(turn: TranscriptItem) -> str:
    """The same for a turn and its copies, and for no other turn. Blank if there is no telling."""
    if is_random(turn.id):
        return digest(turn.id, turn.tool, canonical_json(turn.arguments))
    said = canonical_json(turn.arguments) if turn.kind == "call" else turn.text
    return digest(turn.line, turn.id, turn.tool, said) if turn.line else ""
