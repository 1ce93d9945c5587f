"""The runs of one environment, arranged so that a rule can be tested on all of them quickly."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, Protocol

from memdose_distill.miners.rules import limits
from memdose_distill.miners.rules.constraints import (
    AFTER,
    WHOLE_KINDS,
    Constraint,
    Values,
    allows,
)
from memdose_distill.miners.rules.origins import MADE_UP, RECASED
from memdose_distill.miners.rules.parsed_errors import ParsedError
from memdose_distill.tool_calls.effects import only_reads
from memdose_distill.tool_calls.records import POSITIONAL, Form, Status


@dataclass(slots=True, eq=False)
class IndexedRun:
    """What the miner knows of one run."""

    id: str
    task_id: str
    scenario: str
    project: str
    time: str
    success: bool | None
    feedback: str
    expected: Sequence[str] | None
    """The tools of the expected calls, in order."""
    missing: Sequence[str]
    """The tools of those expected calls that the run has nothing like."""
    documented: str
    """The tools that the agent was shown, one a line. Kept only where something went wrong."""
    result_fields: str
    """As JSON, a few values of each field in the tools' results."""
    checksum: str
    """Changes when the run does."""
    replies: Sequence[int]
    """The steps at which the agent gave its final reply of a turn."""
    refused_replies: Sequence[int]
    """The steps at which the harness refused a reply for holding several blocks of code."""
    order: int = 0
    """Its place in time among the runs of its environment."""
    turns: list["Turn"] = field(default_factory=list)
    calls: list["IndexedCall"] = field(default_factory=list)
    corrected: list["IndexedCall"] = field(default_factory=list)
    """The expected calls of the tools that only failed in this run, as if it had made them."""
    first_call: dict[str, int] = field(default_factory=dict)
    """By tool, the position of its first call that did not fail."""


@dataclass(slots=True, eq=False)
class Turn:
    """A request, and the calls that answered it."""

    run: IndexedRun
    step: int
    text: str
    stems: Sequence[str]
    """The stems of the request's words, without those that are values of its calls."""
    calls: list["IndexedCall"] = field(default_factory=list)


@dataclass(slots=True, eq=False)
class IndexedCall:
    """A tool call with what came of it. It holds no result's text."""

    run: IndexedRun
    turn: Turn
    position: int
    """Its place in `run.calls`. A step that runs code may make several calls."""
    step: int
    tool: str
    name: str
    """The tool, with its subcommand in a shell: `git commit` where the tool is `git`."""
    form: Form
    """How it was made: as JSON, in Python code or in a shell."""
    status: Status
    reads: bool
    """Going by its name, it changes nothing."""
    values: Values
    """The arguments by path. Each is a list, even of one value: `{"body": ["Hi"]}`."""
    signature: str
    """Equal for equal calls."""
    result_kind: str
    """The result's shape, or the template of a short message."""
    result_hash: str
    origins: Mapping[str, str]
    """By path, where a value came from: a tool's name, or a constant of `origins`."""
    earlier_calls: Sequence[tuple[str, str, int]] = ()
    """Each earlier tool that had one of its arguments with the same value: the tool, the argument
    and the position of the latest such call."""
    state: Mapping[str, str] = field(default_factory=dict)
    """Of a look-up's result, the fields that hold one word, such as a status."""
    words: Sequence[str] = ()
    """A shell command as it was typed."""
    shell: Sequence[str] = ()
    """Of a failed command, the agent's tool that ran it and the argument that held it."""
    built_in: bool = False
    """It is one of a coding harness's own tools, such as its editor."""
    match: Literal["", "right", "wrong", "extra"] = ""
    """How it compares with the expected calls, where the run has them."""
    expected_values: Mapping[str, list[Any]] = field(default_factory=dict)
    """The expected call's values, where this call's differ."""
    extra_arguments: Sequence[str] = ()
    """The arguments that it has and the expected call has not."""
    errors: Sequence[ParsedError] = ()
    empty: bool = False
    """It is a look-up that found nothing."""
    fix: "IndexedCall | None" = None
    """After a failure, the next call of the tool that worked."""
    between: Sequence["IndexedCall"] = ()
    """The other calls that worked before the fix, or soon after the failure if there is none."""

    @property
    def worked(self) -> bool:
        return self.status == "worked"

    @property
    def failed(self) -> bool:
        return self.status == "failed"

    @property
    def retry_worked(self) -> bool:
        """It failed, and then the same call worked, with nothing else done in between."""
        return self.fix is not None and self.fix.signature == self.signature and not self.between

    @property
    def repeats(self) -> "IndexedCall | None":
        """The call just before it, if that is the same call and the agent had seen its result."""
        last = self.run.calls[self.position - 1] if self.position else None
        if last is None or last.signature != self.signature or self.status == "unsure":
            return None
        return last if last.turn is self.turn and last.step != self.step else None

    def keeps(self, path: str, constraint: Constraint) -> bool | None:
        """Say whether the call keeps a constraint, or return None where that cannot be told."""
        values = self.values.get(path, ())
        match constraint.kind:
            case "required":
                return self._has(path)
            case "absent":
                return not values
            case "verbatim":
                return self.origins[path] != RECASED if path in self.origins else None
            case kind if kind == AFTER and path:
                return any(each[:2] == (constraint.term, path) for each in self.earlier_calls)
            case kind if kind == AFTER:
                return self.run.first_call.get(constraint.term, self.position) < self.position
            case kind if kind not in WHOLE_KINDS:
                values = self.values.get(f"{path}[]", values)
        if len(values) == 1:
            return allows(constraint, values[0])
        verdicts = [allows(constraint, value) for value in values]
        return False if False in verdicts else True if True in verdicts else None

    def letters(self, path: str) -> str:
        """Return a value's letters and digits in lower case, to compare it across spellings."""
        return "".join(filter(str.isalnum, str(self.values.get(path, "")))).lower()

    def made_up(self, path: str) -> bool:
        return self.origins.get(path) == MADE_UP

    def _has(self, path: str) -> bool | None:
        count = len(self.values.get(path, ()))
        if parent := path.rpartition(".")[0]:
            return count >= len(self.values[parent]) if parent in self.values else None
        by_position = self.form == "python" and f"{POSITIONAL}1" in self.values
        return True if count else None if by_position or "**" in self.values else False


class Location(Protocol):
    """A place in a run, such as a call or a turn."""

    @property
    def run(self) -> IndexedRun: ...

    @property
    def step(self) -> int: ...


def count_scenarios(locations: Iterable[Location]) -> int:
    return len({location.run.scenario for location in locations})


def count_runs(locations: Iterable[Location]) -> int:
    return len({location.run for location in locations})


def recurs(locations: Sequence[Location], times: int = limits.MIN_SCENARIOS) -> bool:
    """Say whether something happened in that many scenarios, or in one more of their variants.

    Runs that open with the same words may be parts of one conversation, and are not variants.
    """
    if count_scenarios(locations) >= times:
        return True
    runs = {location.run for location in locations}
    return min(len({r.task_id for r in runs}), len({r.turns[0].text for r in runs})) > times


class RunIndex:
    """Runs in the order of time, with their calls by tool."""

    def __init__(self, runs: Sequence[IndexedRun]) -> None:
        self.runs = runs
        self.by_tool: dict[str, list[IndexedCall]] = {}
        for run in runs:
            for call in run.calls:
                self.by_tool.setdefault(call.name, []).append(call)

    def calls(self, *names: str) -> list[IndexedCall]:
        return [call for name in names for call in self.by_tool.get(name, ())]

    def failed_calls(self, names: Iterable[str], template: str) -> list[IndexedCall]:
        """Return the calls of these tools that failed with an error of this template."""
        return [call for name in names for call in self._by_error.get((name, template), ())]

    def has_tool(self, name: str) -> bool:
        """Say whether the agent has a tool. A log that lists no tools cannot deny it."""
        return name in self.by_tool or name in self.documented or not self.documented

    def is_look_up(self, name: str) -> bool:
        """Say whether a tool only reads: by its name, or as runs pass with extra calls of it."""
        calls = self.by_tool.get(name)
        return (calls[0].reads if calls else only_reads(name)) or name in self._harmless_extras

    def is_direct(self, *names: str) -> bool:
        """Say whether the model calls these tools itself. A check cannot see into code."""
        return all(self.by_tool[name][0].form == "json" for name in names if name in self.by_tool)

    @cached_property
    def shells(self) -> set[str]:
        """The agent's tools that ran a failed command. `by_tool` has only their programs."""
        return {call.shell[0] for run in self.runs for call in run.calls if call.shell}

    @cached_property
    def projects(self) -> set[str]:
        return {run.project for run in self.runs}

    @cached_property
    def expected_tools(self) -> set[str]:
        return {name for run in self.runs for name in run.expected or ()}

    @cached_property
    def always_expected(self) -> set[str]:
        """The tools that every task expects, where tasks differ. They say nothing of a task."""
        expected = {frozenset(run.expected) for run in self.runs if run.expected}
        return set(frozenset.intersection(*expected)) if len(expected) > 1 else set()

    @cached_property
    def expects_look_ups(self) -> bool:
        """Whether expected calls list the look-ups too, as most of those in passing runs show."""
        passed = (run for run in self.runs if run.success)
        matches = Counter(call.match for run in passed for call in run.calls if call.reads)
        return matches["right"] > 2 * (matches["extra"] + 1)

    @cached_property
    def turns_needing(self) -> dict[str, list[Turn]]:
        """By tool, the turns that call it, and the last turns of the runs that expect it."""
        found: dict[str, list[Turn]] = {}
        for run in self.runs:
            for turn in run.turns:
                expected = run.expected if turn is run.turns[-1] else None
                for name in {*(call.name for call in turn.calls), *(expected or ())}:
                    found.setdefault(name, []).append(turn)
        return found

    @cached_property
    def documented(self) -> dict[str, str]:
        """The tools that agents were shown, each with its signature where the prompt gave one."""
        texts = {run.documented for run in self.runs}
        lines = {line for text in texts for line in text.splitlines()}
        return {line.partition("(")[0]: line for line in sorted(lines)}

    @cached_property
    def result_values(self) -> dict[str, set[str]]:
        """By the name of a field, some of the values that results have had in it."""
        found = defaultdict(set)
        for run in sorted(self.runs, key=lambda run: run.id)[: limits.MAX_RUNS_FOR_FIELDS]:
            for name, values in json.loads(run.result_fields).items():
                found[name].update(values)
        return dict(found)

    @cached_property
    def _by_error(self) -> dict[tuple[str, str], list[IndexedCall]]:
        found = defaultdict(list)
        for name, calls in self.by_tool.items():
            for call in calls:
                for template in {error.template for error in call.errors} if call.failed else ():
                    found[name, template].append(call)
        return found

    @cached_property
    def _harmless_extras(self) -> set[str]:
        found = set()
        for name in self.by_tool if any(run.expected is not None for run in self.runs) else ():
            calls = self.by_tool[name]
            extra = sum(bool(c.run.success and c.match == "extra" and c.worked) for c in calls)
            if extra > sum(call.match == "right" for call in calls) + 1:
                found.add(name)
        return found
