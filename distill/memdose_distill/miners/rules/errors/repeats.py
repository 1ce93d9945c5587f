"""Calls made again at once, to the same effect."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from memdose_distill.miners.rules.check import Occasion, check
from memdose_distill.miners.rules.errors.quotes import quote
from memdose_distill.miners.rules.errors.reading import sounds_passing
from memdose_distill.miners.rules.errors.survey import Case, spread
from memdose_distill.miners.rules.learned import Advice, Learned, series
from memdose_distill.miners.rules.log.log import Log
from memdose_distill.miners.rules.log.records import Use
from memdose_dosing.guideline import REPEATED


@dataclass(frozen=True, slots=True)
class NoRepeat:
    """A repeat "works" if it gets another answer, as polling and waiting out an outage do."""

    name: str
    error: str | None

    def replay(self, log: Log) -> Iterator[Occasion]:
        for use in log.calls(self.name):
            if (last := _repeated(use)) and self._concerns(last):
                changed = use.worked if last.failed else use.answer != last.answer
                # To look twice does no harm. A third call in a row is a loop.
                if changed or last.failed or _repeated(last):
                    yield Occasion(use, False, changed)

    def _concerns(self, use: Use) -> bool:
        if self.error is None:
            return use.worked
        return use.failed and any(fault.template == self.error for fault in use.faults)


@dataclass(frozen=True, slots=True)
class OnlyOnce:
    """A change that has worked is not made again at once."""

    names: tuple[str, ...]

    def replay(self, log: Log) -> Iterator[Occasion]:
        for use in log.calls(*self.names):
            if use.worked and (last := _repeated(use)) and last.worked:
                yield Occasion(use, False, use.key == "right" or use.trace.success)


def futile(cases: Sequence[Case], log: Log) -> Learned | None:
    """An error that the agent keeps running into unchanged."""
    name, error = cases[0].use.name, cases[0].fault.template
    if cases[0].fault.kind != "refusal" or sounds_passing(error) or not quote(cases):
        return None
    rule = NoRepeat(name, error)
    record = check([rule], log)
    if record.broke_worked or record.counts.broke_failed < max(3, spread(cases) / 2):
        return None
    text = (
        f"Do not repeat a call to {name} that failed with {quote(cases)}: the same call fails "
        "again. Change it, or take another way."
    )
    advice = Advice(text, f"{name} has failed", [name], "optimisation", [error])
    return Learned(("refusal", "other", error), [rule], record, advice)


def wasted(log: Log) -> Iterator[Learned]:
    """Look-ups whose answer the agent had just been given."""
    rules = [NoRepeat(name, None) for name in sorted(log.by_tool) if log.harmless(name)]
    records = [(rule, check([rule], log)) for rule in rules]
    rules = [rule for rule, record in records if record.broke_failed and not record.broke_worked]
    record = check(rules, log)
    if record.counts.broke_failed >= 3:
        # With many tools it is the agent's habit, unless some tool is there to be polled.
        habit = len(rules) > 3 and not any(own.broke_worked for _, own in records)
        names = [] if habit else [rule.name for rule in rules]
        call = f"call to {series(names)}" if names else "call"
        text = (
            f"Do not repeat a {call} that has just worked: it gives the same result again. Use "
            "that result, or reply if the request is done."
        )
        advice = Advice(text, f"a {call} has worked", names, "optimisation", [REPEATED])
        yield Learned(("waste", "result"), rules, record, advice)


def doubled(log: Log) -> Iterator[Learned]:
    """Changes that failing runs make twice, and that passing runs do not."""
    changing = (name for name, uses in sorted(log.by_tool.items()) if not uses[0].words)
    rule = OnlyOnce(tuple(name for name in changing if not log.harmless(name)))
    record = check([rule], log)
    if record.needed and record.counts.broke_failed >= 3 and any(t.success for t in log.traces):
        text = "Once a call has made its change, do not make the same call again."
        yield Learned(("twice",), [rule], record, Advice(text, "a call has made a change"))


def _repeated(use: Use) -> Use | None:
    last = use.previous
    same = last and last.signature == use.signature and last.turn is use.turn
    return last if same and last and last.step != use.step and use.status != "unsure" else None
