"""A forked, resumed or spawned session repeats its parent's history, which counts once."""

from distill.readers.draft import Draft
from distill.readers.scratch import Scratch
from distill.readers.strays import canonical
from distill.readers.transcript import Event, is_random
from dosing.digest import digest


def drop_inherited(draft: Draft, scratch: Scratch) -> int:
    """Leaves a session its own turns, in its elder's scenario. Returns how many turns went."""
    turns = draft.transcript.turns
    elders = [scratch.elder(mark, draft.name) if (mark := _mark(turn)) else None for turn in turns]
    inherited = 0
    for at, turn in enumerate(turns):
        if elders[at] and (at == inherited or is_random(turn.id)):
            inherited = at + 1
        elif turn.kind == "call":
            break
    # A fork that was made after a compaction shares only the middle of its elder.
    own = [
        turn
        for turn, elder in zip(turns[inherited:], elders[inherited:], strict=True)
        if not (elder and is_random(turn.id))
    ]
    if len(own) < len(turns):
        draft.scenario = next(filter(None, elders))
        draft.tokens, draft.transcript.tokens = None, []  # the log's total holds the elder's too
        if not any(turn.kind == "user" for turn in own):
            draft.task = draft.task or draft.transcript.first_words()
        draft.transcript.turns = own
    elif draft.follows:
        draft.scenario = scratch.elder(digest(draft.follows), draft.name) or draft.scenario
    return len(turns) - len(own)


def remember(draft: Draft, scenario: str, scratch: Scratch) -> None:
    ends = (digest(name) for name in (draft.name, draft.last_line) if name)
    marks = [*filter(None, map(_mark, draft.transcript.turns)), *ends]
    scratch.add_marks(marks, draft.name, scenario)


def _mark(turn: Event) -> str:
    """The same for a turn and its copies, and for no other turn. Blank if there is no telling."""
    if is_random(turn.id):
        return digest(turn.id, turn.tool, canonical(turn.arguments))
    said = canonical(turn.arguments) if turn.kind == "call" else turn.text
    return digest(turn.line, turn.id, turn.tool, said) if turn.line else ""
