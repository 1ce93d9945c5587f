"""The likeliest reason that each failed run failed, as far as its log shows one."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from memdose_distill.miners.rules.errors.quotes import quoted
from memdose_distill.miners.rules.learned import shown
from memdose_distill.miners.rules.log.log import Log
from memdose_distill.miners.rules.log.records import MADE_UP, Trace, Use
from memdose_distill.tool_calls.templates import mask


@dataclass(frozen=True, slots=True)
class Cause:
    summary: str
    """The same for runs that failed in the same way."""
    tool: str | None = None
    """Whose calls show it. `None` where nothing is known."""
    steps: frozenset[int] = frozenset()
    """Where it shows. Empty where only the outcome does."""
    error: bool = False
    guessed: bool = False
    """A value in those calls was made up."""


def causes(log: Log) -> Iterator[tuple[str, Cause]]:
    failed = [trace for trace in log.traces if trace.success is False]
    heard = Counter(sentence for trace in failed for sentence in _sentences_of(trace.feedback))
    return ((trace.run, _cause(trace, log, heard)) for trace in failed)


def _cause(trace: Trace, log: Log, heard: Counter[str]) -> Cause:
    last = {use.name: use for use in trace.uses}
    stuck = [use for use in trace.uses if use.failed and last[use.name].failed]
    missing = sorted(trace.missing, key=lambda name: (log.harmless(name), name in log.always_keyed))
    blocking = [use for use in stuck if trace.expected is None or use.name in missing]
    astray = [u for u in trace.uses if u.key in ("wrong", "extra") and not log.harmless(u.name)]
    if blocking:
        return _stuck(blocking[-1], blocking)
    # Code that calls what is no tool at all has failed by what it left out.
    if astray and not (missing and astray[0].status == "unsure"):
        return _astray(astray[0], trace)
    if missing:
        return _omitted(missing[0], trace)
    if said := _sentences_of(trace.feedback):
        # The most telling sentence that others share: a checker often opens with a general one.
        shared = min(said, key=lambda sentence: (heard[sentence] < 2, heard[sentence]))
        return Cause(f"Failed with the feedback {quoted(shared, 120)}")
    if stuck:
        return _stuck(stuck[-1], stuck)
    if not trace.uses:
        return Cause("No tool was called")
    if trace.expected is None:
        return Cause("No error was left unmended, and the run has no `expected` or `feedback`")
    return Cause("The expected changes were made, so the fault is in something else", "")


def _sentences_of(feedback: str) -> tuple[str, ...]:
    """Without the task's own values."""
    parts = (part.strip(" .") for line in feedback.splitlines() for part in line.split(". "))
    return tuple(dict.fromkeys(mask(part) for part in parts if part))


def _stuck(use: Use, others: list[Use]) -> Cause:
    error = quoted(use.faults[0].template, 90) if use.faults else ""
    summary = f"{use.name} failed{f' with {error}' if error else ''}, and never worked"
    errors = [fault.template for fault in use.faults]
    alike = (o for o in others if o.name == use.name and [f.template for f in o.faults] == errors)
    return _shown_by(summary, list(alike))


def _shown_by(summary: str, uses: list[Use]) -> Cause:
    steps = frozenset(use.step for use in uses)
    paths = ((use, path) for use in uses for path in use.wanted or use.origins)
    guessed = any(use.origins.get(path) == MADE_UP for use, path in paths)
    return Cause(summary, uses[-1].tool, steps, uses[-1].failed, guessed)


def _astray(use: Use, trace: Trace) -> Cause:
    if use.wanted:
        # Where one list differs, so do all the paths inside it.
        path = min(use.wanted, key=lambda path: (use.origins.get(path) != MADE_UP, path))
        what = f"was given a wrong {shown(path.partition('[')[0])}"
    elif use.name in (trace.expected or ()):
        what = "was called more often than was due"
    else:
        what = "was called when it was not due"
    alike = [other for other in trace.uses if (other.name, other.key) == (use.name, use.key)]
    return _shown_by(f"{use.name} {what}", alike)


def _omitted(name: str, trace: Trace) -> Cause:
    tool, looked = name.split()[0], [use for use in trace.uses if use.empty or use.failed]
    if name in trace.first:
        return Cause(f"{name} was called less often than was due", tool)
    if looked and looked[-1] is trace.uses[-1]:
        how = "found nothing" if looked[-1].empty else "failed"
        alike = [use for use in looked if use.name == looked[-1].name]
        return _shown_by(f"{name} was never called, after {looked[-1].name} {how}", alike)
    return Cause(f"{name} was never called", tool, frozenset(turn.step for turn in trace.turns))
