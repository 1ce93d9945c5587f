"""Turns a run into a briefing, from which another agent can continue it.

Code can tell what the tool calls did, so the briefing states that. It cannot tell which request
is done or which decision still holds, so the briefing quotes what was said, in time order.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from memdose_distill.readers.read import ReadOptions, ReadReport, read_runs
from memdose_distill.records import Run, Step
from memdose_distill.session import actions, settings
from memdose_distill.session.entries import closing_question, is_short
from memdose_dosing.errors import InputError
from memdose_dosing.render import without_dose
from memdose_dosing.text import clip, clip_middle, estimate_tokens

if TYPE_CHECKING:
    from memdose_distill.session.teacher import Teacher

_BARE_COMMAND = re.compile(r"/[\w:-]+")


@dataclass(frozen=True, slots=True)
class Briefing:
    text: str
    left_out: dict[str, int]
    """The number of lines that did not fit, by section name."""

    @property
    def tokens(self) -> int:
        return estimate_tokens(self.text)


@dataclass(frozen=True, slots=True)
class _Section:
    name: str
    """Its key in `left_out`."""
    title: str
    lines: Sequence[str]
    """The most needed first. A line is shown only if all before it are."""
    share: float = 0
    """The part of the limit that it may fill before the sections take turns."""
    latest_first: bool = False
    """The lines are shown reversed, so that they read in time order."""
    optional: bool = False
    """It gets only the room that the other sections leave."""


def briefing_for(path: str, tokens: int = settings.BRIEFING_TOKENS) -> Briefing:
    """Write the briefing for the latest run in a log file. Reading the log redacts it."""
    run, _ = choose_run(read_runs([path], ReadOptions(), ReadReport()))
    return write_briefing(run, tokens)


def choose_run(runs: Iterable[Run], id: str | None = None) -> tuple[Run, int]:
    """Pick the latest run that a person began, and say how many there were to pick from.

    Args:
        id: If given, only runs whose id starts with it, or whose task has this id, count.
    """
    best, count = None, 0
    for run in runs:
        if id is None or id == run.task_id or run.id.startswith(id):
            count += 1
            best = max(run, best or run, key=lambda r: (any(map(_is_typed, r.steps)), r.time))
    if best is None:
        raise InputError(f"--run {id}: no run has that id or task. `memdose runs` lists them.")
    return best, count


def write_briefing(
    run: Run, tokens: int = settings.BRIEFING_TOKENS, teacher: "Teacher | None" = None
) -> Briefing:
    """Summarise a run within `tokens`. A teacher adds its constraints, decisions and questions."""
    calls = [actions.action_of(step, run.project) for step in run.steps if step.kind == "call"]
    todos = actions.latest_todos(run.steps)
    done = actions.describe_done(calls)
    done += [f"The agent ticked off: {todo.text}" for todo in reversed(todos) if todo.finished]
    unfinished = _ending(run)
    unfinished += [f"Not ticked off: {todo.text}" for todo in todos if not todo.finished]
    unfinished += actions.describe_unfinished(calls)
    requests, replies = _quotations(run.steps)
    sections = [
        *(_labelled_sections(run, teacher) if teacher else []),
        _Section("goal", "First request", _first_request(run, tokens), share=1),
        _Section(
            "requests",
            "The user's later messages, oldest first",
            requests[::-1],
            share=settings.USER_MESSAGES_SHARE,
            latest_first=True,
        ),
        _Section("done", "Done", done),
        _Section("failures", "Failed on the last try", actions.describe_failures(calls)),
        _Section("fixed failures", "Failed at first", actions.describe_fixed(calls), optional=True),
        _Section("still to do", "Left unfinished", unfinished),
        _Section(
            "earlier replies",
            "The agent's earlier replies, oldest first",
            [clip_middle(reply, settings.EARLIER_REPLY_LENGTH) for reply in replies[-2::-1]],
            latest_first=True,
            optional=True,
        ),
        _Section(
            "last reply",
            "The agent's last words",
            [clip_middle(reply, min(settings.LAST_REPLY_LENGTH, tokens)) for reply in replies[-1:]],
        ),
    ]
    return _fit(sections, tokens)


def _is_typed(step: Step) -> bool:
    return step.kind == "user" and not step.harness


def _first_request(run: Run, tokens: int) -> list[str]:
    text = without_dose(run.task or next((s.text for s in run.steps if _is_typed(s)), "")).strip()
    if _BARE_COMMAND.fullmatch(text):  # `/init` means what the harness expanded it to
        text = " ".join([text, *(step.text for step in run.steps[1:2] if step.harness)])
    length = max(int(4 * tokens * settings.FIRST_REQUEST_SHARE), settings.CALL_LENGTH)
    return [clip_middle(text, length)] if text else []


def _quotations(steps: Iterable[Step]) -> tuple[list[str], list[str]]:
    """Return what the user said after the first request, and the agent's last words in each turn.

    The reason for refusing a call counts as the user's words.
    """
    requests: list[str] = []
    replies: dict[int, str] = {}
    turn, question = 0, ""
    for step in steps:
        if step.kind == "agent" and step.text.strip():
            replies[turn], question = step.text, closing_question(step.text)
        elif step.rejected and step.text:
            reason = clip_middle(step.text, settings.USER_MESSAGE_LENGTH)
            requests.append(f"[turn {turn}, refusing {step.tool}] {reason}")
        elif _is_typed(step):
            turn += 1
            text = clip_middle(without_dose(step.text), settings.USER_MESSAGE_LENGTH)
            context = f"[on: {question}] " if question and is_short(text) else ""
            question = ""
            if turn > 1 and text:
                requests.append(f"[turn {turn}] {context}{text}")
    return requests, [f"[turn {turn}] {text}" for turn, text in replies.items()]


def _ending(run: Run) -> list[str]:
    """Say how the run stopped, if that was not with the agent's reply."""
    last = next((step for step in reversed(run.steps) if not step.harness), Step("agent"))
    lines = ["The run was scored as failed."] if run.success is False else []
    if last.kind == "user":
        text = clip(without_dose(last.text), settings.ERROR_LENGTH)
        lines.append(f'The user\'s last message has no reply: "{text}"')
    elif last.kind == "call" and run.success is None:
        lines.append(f"The log ends with the call {actions.action_of(last, run.project).label}.")
    return lines


def _labelled_sections(run: Run, teacher: "Teacher") -> list[_Section]:
    """The entries that the teacher labelled, without those that it says were replaced."""
    from memdose_distill.session.messages import Position, add_steps
    from memdose_distill.session.state import MemoryState

    state = MemoryState(embedder=None)
    said = (
        replace(step, kind="user" if step.rejected else step.kind, text=without_dose(step.text))
        for step in run.steps
        if not step.harness and (step.kind != "call" or (step.rejected and step.text))
    )
    add_steps(state, said, Position(), teacher)
    current = [s.entry for s in reversed(state.stored) if s.entry.superseded_by is None]
    return [
        _Section(
            f"{kind}s",
            f"{title}, as labelled by a model",
            [f"[turn {e.turn}, {e.speaker}] {e.words}" for e in current if e.kind == kind],
            share=share,
            latest_first=True,
        )
        for kind, title, share in (
            ("constraint", "The user's constraints", 1),
            ("decision", "Decided", 0),
            ("question", "Open questions", 0),
        )
    ]


def _fit(sections: Sequence[_Section], tokens: int) -> Briefing:
    """Add lines while they fit: first each section's share, and then the sections in turn."""
    if (whole := _render(sections, [len(s.lines) for s in sections])).tokens <= tokens:
        return whole
    counts = [0] * len(sections)

    def grow(index: int, limit: float) -> bool:
        counts[index] += 1
        fits = (
            counts[index] <= len(sections[index].lines)
            and _render(sections, counts).tokens <= limit
        )
        if not fits:
            counts[index] -= 1
        return fits

    for index, section in enumerate(sections):
        limit = min(tokens, _render(sections, counts).tokens + section.share * tokens)
        while section.share and grow(index, limit):
            pass
    for optional in (False, True):
        growing = [index for index, section in enumerate(sections) if section.optional == optional]
        while growing:
            growing = [index for index in growing if grow(index, tokens)]
    if (briefing := _render(sections, counts)).tokens > tokens:
        raise InputError(f"--tokens {tokens} is too few even to say what is left out. Try 500.")
    return briefing


def _render(sections: Sequence[_Section], counts: Sequence[int]) -> Briefing:
    """Show the first `counts[i]` lines of each section, and a note on the rest."""
    parts, left_out = [], {}
    for section, count in zip(sections, counts, strict=True):
        lines = section.lines[:count][::-1] if section.latest_first else section.lines[:count]
        if lines:
            parts.append("\n- ".join([f"## {section.title}", *lines]))
        if count < len(section.lines):
            left_out[section.name] = len(section.lines) - count
    if left_out:
        missing = ", ".join(f"{name} ({count})" for name, count in left_out.items())
        parts.append(f"Left out to fit: {missing}.")
    return Briefing("\n\n".join(parts), left_out)
