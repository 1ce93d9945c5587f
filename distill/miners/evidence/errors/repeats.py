"""Calls made again at once, to the same effect."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from distill.miners.evidence.check import Occasion, check
from distill.miners.evidence.errors.quotes import quote
from distill.miners.evidence.errors.reading import sounds_passing
from distill.miners.evidence.errors.survey import Case, spread
from distill.miners.evidence.learned import Advice, Learned, series
from distill.miners.evidence.log.log import Log
from distill.miners.evidence.log.records import Use
from dosing.guideline import REPEATED


@dataclass(frozen=True, slots=True)
class NoRepeat:
    """A repeat "works" if it gets another answer, as polling and waiting out an outage do."""

    name: str
    error: str | None

    def replay(self, log: Log) -> Iterator[Occasion]:
        for use in log.calls(self.name):
            if (last := _repeated(use)) and self._concerns(last):
                changed = use.worked if last.failed else use.answer != last.answer
                yield Occasion(use, False, changed)

    def _concerns(self, use: Use) -> bool:
        if self.error is None:
            return use.worked
        return use.failed and any(fault.template == self.error for fault in use.faults)


def futile(cases: Sequence[Case], log: Log) -> Learned | None:
    """An error that the agent keeps running into unchanged."""
    name, error = cases[0].use.name, cases[0].fault.template
    if cases[0].fault.kind != "refusal" or sounds_passing(error) or not quote(cases):
        return None
    rule = NoRepeat(name, error)
    record = check([rule], log)
    if record.broke_worked or record.counts.broke_failed < max(2, spread(cases) / 2):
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
            f"A {call} that has just worked gives the same result again. If the request is done, "
            "end your turn now."
        )
        advice = Advice(text, f"a {call} has worked", names, "optimisation", [REPEATED])
        yield Learned(("waste", "result"), rules, record, advice)


def _repeated(use: Use) -> Use | None:
    last = use.previous
    same = last and last.signature == use.signature and last.turn is use.turn
    return last if same and last and last.step != use.step and use.status != "unsure" else None
