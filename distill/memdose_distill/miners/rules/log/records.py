"""A run as the checker sees it: its turns, and each call with what came of it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from memdose_distill.miners.rules.log.faults import Fault, Values
from memdose_distill.miners.rules.log.traits import Trait, holds
from memdose_distill.tool_calls.records import POSITIONAL

TOLD = "the user"
"""The origin of a value that the agent was given."""
RECASED = "the user, in other capitals"
MADE_UP = ""

_STRUCTURAL = frozenset({"required", "absent", "source", "after", "verbatim"})


@dataclass(slots=True, eq=False)
class Trace:
    run: str
    task_id: str
    scenario: str
    project: str
    time: str
    success: bool | None
    feedback: str
    expected: Sequence[str] | None
    """The tools of the answer key, in order."""
    missing: Sequence[str]
    """Those of its calls that the run has nothing like."""
    documented: str
    """The tools that the agent was shown, a signature a line. Only where something went wrong."""
    returned: str
    """JSON: a few values of each field in the tools' results."""
    order: int = 0
    """Its place in time among the runs of the log."""
    turns: list["Turn"] = field(default_factory=list)
    uses: list["Use"] = field(default_factory=list)
    due: list["Use"] = field(default_factory=list)
    """The key's calls of the tools that the run tried in vain, as if it had made them."""
    first: dict[str, int] = field(default_factory=dict)
    """The index of each tool's first call that did not fail."""


@dataclass(slots=True, eq=False)
class Turn:
    trace: Trace
    step: int
    text: str
    stems: Sequence[str]
    """Of the request's words, but for those that are values of its calls."""
    uses: list["Use"] = field(default_factory=list)


@dataclass(slots=True, eq=False)
class Use:
    trace: Trace
    turn: Turn
    index: int
    step: int
    tool: str
    name: str
    form: str
    status: str
    values: Values
    signature: str
    """Equal for equal calls."""
    result: str
    """The kind of result: its shape, or the template of a short message."""
    answer: str
    """Equal for equal results."""
    origins: Mapping[str, str]
    """For the arguments that can be traced: the tool that returned the value, or a constant."""
    shared: Sequence[str] = ()
    """`tool path`, for each earlier tool that was given the value at that path too."""
    words: Sequence[str] = ()
    built_in: bool = False
    """One of a coding harness's own tools, such as its editor."""
    key: str = ""
    """By the answer key the call is `right`, `wrong` or `extra`."""
    wanted: Mapping[str, list[Any]] = field(default_factory=dict)
    """The key's values, where the call's are wrong."""
    surplus: Sequence[str] = ()
    """The arguments that it has and the key's call has not."""
    faults: Sequence[Fault] = ()
    """What the result complains of, if it is a complaint."""
    empty: bool = False
    """A look-up that found nothing."""
    fix: "Use | None" = None
    """The next call of the tool that worked, after this one failed."""
    between: Sequence["Use"] = ()
    """The other calls that worked meanwhile, or soon afterwards if there is no fix."""

    @property
    def worked(self) -> bool:
        return self.status == "worked"

    @property
    def failed(self) -> bool:
        return self.status == "failed"

    @property
    def outlived(self) -> bool:
        """It failed, and then just the same call worked, with nothing else done in between."""
        return self.fix is not None and self.fix.signature == self.signature and not self.between

    @property
    def previous(self) -> "Use | None":
        return self.trace.uses[self.index - 1] if self.index else None

    def keeps(self, path: str, rule: Trait) -> bool | None:
        """Whether the call keeps a rule about an argument, or None where that cannot be told."""
        held = self.values.get(path, ())
        if rule.kind not in _STRUCTURAL:
            if rule.kind not in ("type", "longest", "shortest"):
                held = self.values.get(f"{path}[]", held)
            verdicts = [holds(rule, value) for value in held]
            return False if False in verdicts else True if True in verdicts else None
        if rule.kind == "after":
            done = self.trace.first.get(rule.term, self.index) < self.index
            return done and (not path or f"{rule.term} {path}" in self.shared)
        if rule.kind in ("source", "verbatim"):
            bad = MADE_UP if rule.kind == "source" else RECASED
            return self.origins[path] != bad if path in self.origins else None
        if rule.kind == "absent":
            return not held
        parent = path.rpartition(".")[0]
        if parent:
            return len(held) >= len(self.values[parent]) if parent in self.values else None
        hidden = "**" in self.values or (self.form == "python" and f"{POSITIONAL}1" in self.values)
        return True if held else None if hidden else False


class Moment(Protocol):
    """A call or a turn."""

    @property
    def trace(self) -> Trace: ...

    @property
    def step(self) -> int: ...


def scenarios(moments: Iterable[Moment]) -> int:
    return len({moment.trace.scenario for moment in moments})


def recurs(moments: Sequence[Moment], times: int = 2) -> bool:
    """In that many scenarios, or in one more of their variants.

    Runs that open with the same words may be parts of one conversation, and are no variants.
    """
    if scenarios(moments) >= times:
        return True
    traces = {moment.trace for moment in moments}
    return min(len({t.task_id for t in traces}), len({t.turns[0].text for t in traces})) > times
