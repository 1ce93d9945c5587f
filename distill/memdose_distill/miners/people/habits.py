"""Find the arguments that an owner keeps asking for, such as a label or a `--draft`.

"Commit this" recurs too, and teaches nothing: it says when to act. A habit says how, and shows in
the agent's calls, whatever the words that asked for it.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import dropwhile, islice, takewhile
from typing import NamedTuple

from memdose_distill.miners.people import sentences
from memdose_distill.miners.people.limits import (
    MAX_VALUE,
    MIN_ASKED_SHARE,
    MIN_HABIT_SHARE,
    MIN_HABIT_TASKS,
    MIN_TASKS,
    WORD_COST,
)
from memdose_distill.miners.people.turns import Turn, written
from memdose_distill.records import Run
from memdose_distill.tool_calls.effects import destroys, disarms, only_reads
from memdose_distill.tool_calls.parse import calls_of
from memdose_distill.tool_calls.records import POSITIONAL, ToolCall
from memdose_dosing.checks import Check
from memdose_dosing.text import content_words

_CLAUSE_END = re.compile(r"[,;] | [-+] | (?:and|then|but) ")


class Setting(NamedTuple):
    """A named argument of a call, with its value. A flag in a shell has no value."""

    call: str
    argument: str
    value: str

    @property
    def words(self) -> set[str]:
        return content_words(self.value or self.argument)


class Use(NamedTuple):
    """One call that changed something and did not fail."""

    call: str
    tool: str
    """The agent's own tool, which for a command is its shell."""
    field: str
    """The argument of that tool that holds the command, if it is a shell."""
    settings: dict[str, str]
    asked: dict[str, list[str]]
    """For each setting that the owner had just named, the clauses in which they did."""
    step: int
    """The position of the owner's message."""


class RunUses(NamedTuple):
    run: str
    task: str
    uses: Sequence[Use]


@dataclass(frozen=True, slots=True)
class Habit:
    setting: Setting
    text: str
    """The owner's most typical words for it."""
    when: str
    check: Check
    asked_at: tuple[tuple[str, int], ...]
    """The run and the step of each request."""


def uses_of(run: Run, turns: Sequence[Turn]) -> Iterator[Use]:
    """Yield the calls that the agent made in the owner's turns and that could show a habit."""
    by_step = defaultdict(list)
    for call in calls_of(run) if turns else ():
        by_step[call.step].append(call)
    for turn in turns:
        requests = filter(sentences.may_be_request, turn.sentences())
        clauses = [(c, content_words(c)) for each in requests for c in _CLAUSE_END.split(each) if c]
        for position in range(turn.position + 1, turn.end):
            step = run.steps[position]
            for call in filter(_changes_something, () if written(step) else by_step[position]):
                settings = _settings(call)
                asked = {
                    argument: found
                    for argument, value in settings.items()
                    if (words := Setting(call.name, argument, value).words)
                    and (found := [clause for clause, said in clauses if words <= said])
                }
                is_shell = call.form == "shell"
                field = next(
                    (f for f in ("command", "cmd") if is_shell and f in step.arguments), ""
                )
                if field or call.form == "json":
                    yield Use(call.name, step.tool, field, settings, asked, turn.position)


def _changes_something(call: ToolCall) -> bool:
    """A look-up needs no habit, and one that destroys is never made a default."""
    return call.status in ("worked", "unsure") and not (
        only_reads(call.name) or destroys(call.name)
    )


def _settings(call: ToolCall) -> dict[str, str]:
    if call.form != "shell" and len(call.arguments) < 2:  # the one argument is the request itself
        return {}
    named = {
        argument: "" if value is True and call.form == "shell" else value
        for argument, value in call.arguments.items()
        if not argument.startswith(POSITIONAL)
    }
    return {
        argument: value
        for argument, value in named.items()
        if isinstance(value, str) and len(value) <= MAX_VALUE and not disarms(f"{argument} {value}")
        if value or call.form == "shell"
    }


def find_habits(history: Sequence[RunUses]) -> Iterator[Habit]:
    """Yield the habits that hold now in a project, given its runs from the oldest to the latest."""
    by_call = defaultdict(list)
    asked_in = defaultdict(set)
    for run in history:
        for use in run.uses:
            by_call[use.call].append((run, use))
            for argument in use.asked:
                asked_in[Setting(use.call, argument, use.settings[argument])].add(run.task)
    for setting in sorted(asked_in):
        if len(asked_in[setting]) >= MIN_HABIT_TASKS:
            yield from _habit(setting, by_call[setting.call])


def _habit(setting: Setting, calls: Sequence[tuple[RunUses, Use]]) -> Iterator[Habit]:
    """Test a setting against the calls made since the owner last asked for another value."""

    def has(use: Use) -> bool:
        return use.settings.get(setting.argument) == setting.value

    def is_asked(use: Use) -> bool:
        return setting.argument in use.asked

    calls = list(takewhile(lambda c: has(c[1]) or not is_asked(c[1]), reversed(calls)))[::-1]
    if not _needed_asking((run.task, is_asked(use)) for run, use in calls if has(use)):
        return
    since = list(dropwhile(lambda c: not is_asked(c[1]), calls))
    share = sum(has(use) for _, use in since) / len(since)
    dropped_in = {run.task for run, _ in takewhile(lambda c: not has(c[1]), reversed(since))}
    clauses = {(r.run, use.step): use.asked[setting.argument] for r, use in since if is_asked(use)}
    said = content_words(" ".join(clause for each in clauses.values() for clause in each))
    names_call = (said - setting.words) & content_words(setting.call)
    if share < MIN_HABIT_SHARE or len(dropped_in) >= MIN_TASKS or not names_call:
        return
    use = since[-1][1]
    yield Habit(
        setting,
        text=sentences.tidy(_most_typical(list(clauses.values()), setting).rstrip("?")),
        when=_when(setting, use),
        check=_check(setting, use),
        asked_at=tuple(clauses),
    )


def _needed_asking(uses: Iterable[tuple[str, bool]]) -> bool:
    """Whether, up to some point, a setting was asked for in most of the tasks that used it.

    That rules out the agent's own default, which the owner's words only happen to name. Later
    tasks do not count against it, since the owner stops asking once the habit is delivered.
    """
    tasks, asked = set(), set()
    for task, is_asked in uses:
        tasks.add(task)
        asked |= {task} if is_asked else set()
        if len(asked) >= max(MIN_HABIT_TASKS, MIN_ASKED_SHARE * len(tasks)):
            return True
    return False


def _most_typical(requests: Sequence[Sequence[str]], setting: Setting) -> str:
    """Choose the clause with most of the words that recur, and fewest of its own task's."""
    counts = Counter(word for each in requests for word in content_words(" ".join(each)))
    counts.update(dict.fromkeys(content_words(setting.call), len(requests) // 2))
    bare = content_words(f"{setting.argument} {setting.value}")

    def rank(clause: str) -> tuple[bool, float]:
        words = content_words(clause)
        is_whole = sentences.stands_alone(clause) and not words <= bare
        shares = sum(counts[word] / len(requests) for word in words)
        return is_whole, shares - WORD_COST * len(clause.split())

    def wordings(clause: str) -> Iterator[str]:
        """The clause, and its start up to the setting: the rest is often about one task."""
        words = clause.replace("(", "").replace(")", "").split()
        starts = (" ".join(words[:end]) for end in range(1, len(words) + 1))
        yield " ".join(words)
        yield from islice((text for text in starts if setting.words <= content_words(text)), 1)

    return max((text for each in requests for c in each for text in wordings(c)), key=rank)


def _when(setting: Setting, use: Use) -> str:
    if use.field:
        option = f"{setting.argument} {setting.value}".strip()
        return f"about to run `{setting.call}` without `{option}`"
    return f"about to call {setting.call} without `{setting.argument}` set to `{setting.value}`"


def _check(setting: Setting, use: Use) -> Check:
    """Hold a call that leaves the argument out. One that gives another value made a choice."""
    if not use.field:
        tests = [{"arg": f'"{setting.argument}"', "not": True}]
    else:
        tests = [
            {"arg": use.field, "matches": rf"(^|[;&|(\n])\s*{re.escape(setting.call)}(\s|$)"},
            {"arg": use.field, "matches": rf"\s{re.escape(setting.argument)}\b", "not": True},
        ]
    return Check.from_json({"before": use.tool, "if": tests})
