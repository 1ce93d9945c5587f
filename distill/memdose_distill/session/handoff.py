"""Turns a run into a briefing, from which another agent can continue it.

Code cannot tell which request is done, which error is mended or which decision still holds. So a
briefing claims none of that. It quotes what was said and run, in time order, and a list that is too
long loses its oldest lines, so that no line is shown without those that came after it.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, pairwise
from typing import TYPE_CHECKING

from memdose_distill.readers.formats.claude_code import PLAN_OPENING
from memdose_distill.readers.read import ReadOptions, ReadReport, read_runs
from memdose_distill.records import Run, Step
from memdose_distill.session import actions, settings
from memdose_distill.session.entries import closing_question, is_short
from memdose_dosing.errors import InputError
from memdose_dosing.render import without_dose
from memdose_dosing.text import clip_middle, estimate_tokens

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


@dataclass(slots=True)
class _Conversation:
    """A run's steps as lines, sorted by kind. Each list is in time order."""

    messages: list[tuple[str, str]] = field(default_factory=list)
    """The user's words, uncut, each after a label that says when they were said."""
    replies: list[str] = field(default_factory=list)
    """What the agent ended its turns with, uncut."""
    steps: list[str] = field(default_factory=list)
    """The calls, and what the agent said between them."""
    calls: list[actions.Action] = field(default_factory=list)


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
    said = _conversation(run)
    messages = [f"{label} {clip_middle(text, n)}" for label, text, n in _with_lengths(said, tokens)]
    earlier, latest = messages[: -settings.LATEST_MESSAGES], messages[-settings.LATEST_MESSAGES :]
    replies = [clip_middle(reply, settings.EARLIER_REPLY_LENGTH) for reply in said.replies[:-1]]
    replies += [clip_middle(r, min(settings.LAST_REPLY_LENGTH, tokens)) for r in said.replies[-1:]]
    todos = sorted(actions.latest_todos(run.steps), key=lambda todo: todo.finished)
    share = settings.SECTION_SHARE
    sections = [
        _in_time_order("latest requests", "The user's latest messages", latest, share=1),
        *(_labelled_sections(run, teacher) if teacher else []),
        _in_time_order("steps", "The last steps", [*said.steps, *_ending(run)], share),
        _in_time_order("replies", "The agent's last replies", replies, share / 2),
        _Section(
            "files",
            "Files that were edited (shell commands may have changed these or others)",
            actions.edited_files(said.calls),
        ),
        _Section(
            "to-do list",
            "The agent's to-do list, as it last wrote it",
            [f"[{'x' if todo.finished else ' '}] {todo.text}" for todo in todos],
        ),
        _Section("first request", "The first request", earlier[:1], share=1),
        _in_time_order("requests", "The user's other messages", earlier[1:], share),
    ]
    return _fit(sections, tokens)


def _in_time_order(name: str, title: str, lines: Sequence[str], share: float) -> _Section:
    return _Section(name, f"{title}, oldest first", lines[::-1], share, latest_first=True)


def _with_lengths(said: _Conversation, tokens: int) -> list[tuple[str, str, int]]:
    """Give each of the user's messages the number of characters that it may have."""
    last = len(said.messages) - 1
    shares = {0: settings.FIRST_REQUEST_SHARE, last: settings.LAST_MESSAGE_SHARE}
    usual = max(min(settings.USER_MESSAGE_LENGTH, tokens), settings.CALL_LENGTH)
    return [
        (label, text, max(usual, int(4 * tokens * shares.get(at, 0))))
        for at, (label, text) in enumerate(said.messages)
    ]


def _is_typed(step: Step) -> bool:
    return step.kind == "user" and not step.harness


def _spoken_steps(run: Run) -> list[Step]:
    """Return the steps without the harness's notices. They open with the task, if there is one."""
    steps = [s for s in run.steps if not s.harness or s.text.startswith(PLAN_OPENING)]
    task = without_dose(run.task).strip()
    first = next((at for at, step in enumerate(steps) if step.kind == "user"), None)
    holds_task = first is not None and task in without_dose(steps[first].text)
    if _BARE_COMMAND.fullmatch(task):  # `/init` means what the harness expanded it to
        task = " ".join([task, *(step.text for step in run.steps[1:2] if step.harness)])
    if task and first is not None and holds_task:
        steps[first] = replace(steps[first], text=task)
    elif task:
        steps.insert(0, Step("user", task))
    # A request that a hook stopped is sent again.
    return steps[:1] + [s for last, s in pairwise(steps) if s.kind != "user" or s != last]


def _conversation(run: Run) -> _Conversation:
    """Sort a run's steps. The reason for refusing a call counts as the user's words."""
    said, steps = _Conversation(), _spoken_steps(run)
    turn, question, lines = 0, "", []
    for step, after in zip(steps, [*steps[1:], Step("user")], strict=False):
        text = without_dose(step.text).strip() if step.kind != "call" else ""
        if step.kind == "call":
            said.calls.append(actions.action_of(step, run.project))
            lines.append(f"[turn {turn}] {actions.describe(said.calls[-1])}")
            if step.rejected and step.text:
                said.messages.append((f"[turn {turn}, refusing {step.tool}]", step.text))
            question = ""
        elif step.kind == "user" and text:
            turn += 1
            plan = ", a plan that the user approved" if step.harness else ""
            context = f" [on: {question}]" if question and is_short(text) else ""
            said.messages.append((f"[turn {turn}{plan}]{context}", text))
            question = ""
        elif text and after.kind == "user":
            said.replies.append(f"[turn {turn}] {text}")
            question = closing_question(text)
        elif text:
            remark = clip_middle(text, settings.EARLIER_REPLY_LENGTH)
            lines.append(f"[turn {turn}] The agent said: {remark}")
    for line, copies in groupby(lines):
        count = len(list(copies))
        said.steps.append(line if count == 1 else f"{line} ({count} times)")
    return said


def _ending(run: Run) -> list[str]:
    """Say how the run stopped, if the steps and the replies do not show it."""
    last = next((step for step in reversed(run.steps) if not step.harness), Step("agent"))
    lines = ["The log has nothing after the user's last message."] if last.kind == "user" else []
    return lines + (["The run was scored as failed."] if run.success is False else [])


def _labelled_sections(run: Run, teacher: "Teacher") -> list[_Section]:
    """The entries that the teacher labelled, without those that it says were replaced."""
    from memdose_distill.session.messages import Position, add_steps
    from memdose_distill.session.state import MemoryState

    state = MemoryState(embedder=None)
    said = (
        replace(step, kind="user" if step.rejected else step.kind, text=without_dose(step.text))
        for step in _spoken_steps(run)
        if step.kind != "call" or (step.rejected and step.text)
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
    growing = list(range(len(sections)))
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
