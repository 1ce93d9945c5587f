"""A call in the context of its run: what came before it, and what became of its error."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any

from distill.calls.records import POSITIONAL, Call, Computed
from distill.calls.templates import whole
from distill.miners.evidence.faults import Fault, Values, faults_of
from distill.miners.evidence.traits import Bulk, Trait, holds
from distill.run import Run

TOLD = "the user"
"""The source of a value that the agent was given."""

_LOOK_AHEAD = 12
_LOOK_BACK = 40
_IDENTIFIER = re.compile(r"(?=\S*\d)\S{4,}")
_PERCENTAGE = re.compile(r"(\d+) ?(?:%|per ?cent)")
_STRUCTURAL = frozenset({"required", "absent", "source", "after"})


@dataclass(slots=True)
class Use:
    run: str
    scenario: str
    step: int
    tool: str
    name: str
    form: str
    worked: bool
    values: Values
    signature: bytes
    """Equal for calls with equal arguments."""
    before: frozenset[tuple[str, str]]
    """Earlier calls that did not fail: (name, "") and, where it had the value too, (name, path)."""
    sources: Mapping[str, str]
    """For arguments that look like ids, the tool that returned them, `TOLD`, or "" if guessed."""
    faults: tuple[Fault, ...] = ()
    percentages: frozenset[str] = frozenset()
    """The arguments of a failed call whose numbers the task gave as percentages."""
    fix: "Use | None" = None
    """The next call of the tool that worked or, if there is no such tool, of its stand-in."""
    passing: bool = False
    """The same call worked later, with nothing else done in between."""
    repeats: int = 0
    """How often just this call had been made, with this result and nothing else in between."""

    def keeps(self, path: str, rule: Trait) -> bool | None:
        """Whether the call keeps a rule about an argument, or None where that cannot be told."""
        held = self.values.get(path, ())
        if rule.kind not in _STRUCTURAL:
            if rule.kind not in ("type", "longest", "shortest"):
                held = self.values.get(f"{path}[]", held)
            verdicts = [holds(rule, value) for value in held]
            return False if False in verdicts else True if True in verdicts else None
        if rule.kind == "after":
            return (rule.term, path) in self.before
        if rule.kind == "source":
            return bool(self.sources[path]) if path in self.sources else None
        if rule.kind == "absent":
            return not held
        parent = path.rpartition(".")[0]
        if parent:
            return len(held) >= len(self.values[parent]) if parent in self.values else None
        hidden = "**" in self.values or (self.form == "python" and f"{POSITIONAL}1" in self.values)
        return True if held else None if hidden else False


def attempts_of(run: Run, calls: Sequence[Call]) -> list[Use]:
    """The calls known to have worked or failed."""
    attempts: list[Use] = []
    done: set[tuple[str, str]] = set()
    used: dict[str, set[str]] = defaultdict(set)
    results: list[Call] = []
    last: tuple[str, bytes, str] | None = None
    told = [run.task, *(step.text for step in run.steps if step.kind == "user"), run.instructions]
    for call in calls:
        values = flatten(call.arguments)
        texts = [(p, v) for p, held in values.items() for v in held if isinstance(v, str)]
        if call.status in ("worked", "failed"):
            signature = blake2b(
                repr(sorted(call.arguments.items())).encode(), digest_size=8
            ).digest()
            before = frozenset(done.union((name, p) for p, v in texts for name in used.get(v, ())))
            attempt = Use(
                *(run.id, run.scenario, call.step, call.tool, call.name, call.form),
                worked=call.status == "worked",
                values=values,
                signature=signature,
                before=before,
                sources=_sources(values, results[-_LOOK_BACK:], call.step, told),
                faults=faults_of(call, values) if call.status == "failed" else (),
            )
            if not attempt.worked and (shares := _PERCENTAGE.findall(run.task)):
                attempt.percentages = frozenset(
                    p for p, held in values.items() if str(held[0]) in shares
                )
            if last == (call.name, signature, call.text) and attempts[-1].step != call.step:
                attempt.repeats = attempts[-1].repeats + 1
            last = (call.name, signature, call.text)
            attempts.append(attempt)
        if call.status in ("worked", "unsure"):
            done.add((call.name, ""))
            for _, value in texts:
                used[value].add(call.name)
        if call.status == "worked":
            results.append(call)
    for index, attempt in enumerate(attempts):
        if not attempt.worked:
            _follow(attempt, attempts[index + 1 : index + 1 + _LOOK_AHEAD])
    return attempts


def _follow(failure: Use, later: Sequence[Use]) -> None:
    fix = failure.fix = next((a for a in later if a.worked and a.name == failure.name), None)
    if any(fault.kind == "no_tool" for fault in failure.faults):
        alike = (a for a in later[:3] if a.worked and a.values and a.signature == failure.signature)
        failure.fix = fix or next(alike, None)
    if fix and fix.signature == failure.signature:
        failure.passing = fix.before == failure.before


def flatten(arguments: Mapping[str, Any]) -> Values:
    found: dict[str, list[Any]] = {}

    def visit(path: str, value: Any, depth: int) -> None:
        held = found.setdefault(path, [])
        if isinstance(value, dict):
            held.append(Bulk("object", len(value)))
            for key in sorted(value, key=str)[:30] if depth < 4 else ():
                visit(f"{path}.{key}", value[key], depth + 1)
        elif isinstance(value, list | tuple):
            held.append(Bulk("list", len(value)))
            for item in value[:10] if depth < 4 else ():
                visit(f"{path}[]", item, depth + 1)
        elif isinstance(value, str) and len(value) > 200:
            held.append(Bulk("string", len(value)))
        else:
            held.append(value)

    for name in sorted(arguments):
        visit(name, arguments[name], 0)
    return {path: tuple(held) for path, held in found.items()}


def _sources(
    values: Values, results: Sequence[Call], step: int, told: Sequence[str]
) -> dict[str, str]:
    sources: dict[str, str] = {}
    for path, held in values.items():
        for value in held:
            if isinstance(value, Computed) and value.source:
                source = value.source
            elif type(value) is str and (_IDENTIFIER.fullmatch(value) or path.endswith("_id")):
                source = _origin(value, results, step, told)
            elif type(value) is int and path.endswith(("_id", "_ids[]")):
                source = _origin(str(value), results, step, told)
            else:
                continue
            sources[path] = source and sources.get(path, source)
    return sources


def _origin(value: str, results: Sequence[Call], step: int, told: Sequence[str]) -> str:
    def within(text: str) -> bool:
        return value in text and (len(value) > 4 or bool(re.search(whole(value), text)))

    for call in results:
        if (
            call.step < step
            and within(call.text)
            and value not in map(str, call.arguments.values())
        ):
            return call.name
    return TOLD if any(map(within, told)) else ""
