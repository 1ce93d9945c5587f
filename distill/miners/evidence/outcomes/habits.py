"""What passing runs do that failing runs of the same task do not, with no error to show it."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from distill.calls.records import POSITIONAL
from distill.miners.evidence.check import Occasion, check
from distill.miners.evidence.errors.contrast import names_someone
from distill.miners.evidence.learned import Advice, Learned
from distill.miners.evidence.log.log import Log
from distill.miners.evidence.log.records import Moment, Trace, Use
from distill.miners.evidence.log.traits import phrase, spelled, trait
from distill.miners.evidence.outcomes.significance import LEVEL, Table, least_p, p_value, threshold

_MOST_TOOLS = 25
_MOST_RUNS = 500
"""Habits are looked for in so many runs. One that these cannot show is too slight to matter."""


class Habit(NamedTuple):
    kind: str
    """`calls`, `passes`, `sets`, `varies` or `order`, in order of preference when they tie."""
    name: str
    detail: str = ""
    value: str = ""


_KINDS = ("calls", "passes", "sets", "varies", "order")


class _Trial:
    def __init__(self, trace: Trace) -> None:
        self.trace, self.scenario, self.success = trace, trace.scenario, bool(trace.success)
        self.first = {use.name: use for use in reversed(trace.uses)}

    @cached_property
    def habits(self) -> set[Habit]:
        return {habit for name in self.first for habit in _habits(self._worked(name))}

    @cached_property
    def tools(self) -> list[str]:
        """In the order of their first calls."""
        return sorted(self.first, key=lambda name: self.first[name].index)

    def has(self, habit: Habit) -> bool | None:
        """None where the run had no occasion for it."""
        if habit.kind == "calls":
            return habit.name in self.first
        if habit.name not in self.first:
            return None
        if habit.kind == "order":
            other = self.first.get(habit.detail)
            return self.first[habit.name].index < other.index if other else None
        known = "habits" in vars(self)  # working them all out for one question would be waste
        return habit in (self.habits if known else _habits(self._worked(habit.name), habit.detail))

    def _worked(self, name: str) -> list[Use]:
        return [use for use in self.trace.uses if use.name == name and use.worked]

    def moment(self, names: Sequence[str]) -> Moment:
        return next((self.first[n] for n in names if n in self.first), self.trace.turns[0])


@dataclass(frozen=True, slots=True)
class _Kept:
    """Only runs beside a pass that kept the habit can show anything: others may not need it."""

    habit: Habit
    good: bool
    names: tuple[str, ...]

    def replay(self, log: Log) -> Iterator[Occasion]:
        for group in log.peers:
            if not any(self.names[-1] in trace.first for trace in group):
                continue
            stratum = list(map(_Trial, group))
            if any(trial.success and trial.has(self.habit) is self.good for trial in stratum):
                for trial in stratum:
                    if (has := trial.has(self.habit)) is not None:
                        yield Occasion(trial.moment(self.names), has is self.good, trial.success)


def habits(log: Log, taught: Collection[tuple[str, ...]]) -> Iterator[Learned]:
    """`taught` holds the keys of the rules that errors have already given."""
    taken = accumulate((len(group) for group in log.peers), initial=0)
    groups = (group for group, before in zip(log.peers, taken, strict=False) if before < _MOST_RUNS)
    strata = [list(map(_Trial, group[:_MOST_RUNS])) for group in groups]
    tables = _tables(strata)
    floors = {habit: least_p(found) for habit, found in tables.items()}
    limit = threshold(list(floors.values()), LEVEL)
    tried = [habit for habit, floor in floors.items() if floor < limit]
    while True:
        scored = [(p_value(tables[habit]), habit) for habit in tried if habit in tables]
        # A lost agent does all sorts of things, so blaming a habit takes more than praising it.
        passed = [
            (p, habit)
            for p, habit in scored
            if p < limit / (1 if _helps(tables[habit]) or habit.kind == "order" else 10)
        ]
        if not passed:
            return
        best = min(_rank(p, habit, tables[habit]) for p, habit in passed)[-1]
        good = _helps(tables[best])
        known = ("first", best.name) in taught and best.kind in ("calls", "order")
        if not known and ("argument", best.name, best.detail) not in taught:
            split = [
                s
                for s in strata
                if {(t.success, t.has(best)) for t in s} >= {(True, good), (False, not good)}
            ]
            agreeing = [t for s in split for t in s if t.has(best) is (good == t.success)]
            text, names = _words(best, good, agreeing)
            if len(agreeing) > 2 and text:
                rule = _Kept(best, good, names)
                # With no other call to tie it to, a step is due only on requests like these.
                loose = best.kind == "calls" and good and len(names) == 1
                advice = Advice(text, f"calling {names[-1]}", names, by_request=loose)
                yield Learned(best, [rule], check([rule], log), advice)
        # Habits that only keep company with this one lose their effect within its strata.
        strata = _mixed(
            [[t for t in s if t.has(best) is side] for s in strata for side in (True, False, None)]
        )
        tables = _tables(strata, tried)


def _habits(uses: Sequence[Use], only: str = "") -> Iterator[Habit]:
    """Of one tool's working calls: in every argument, or `only` in one."""
    for previous, use in zip([None, *uses], uses, strict=False):
        for path in use.values.keys() & {only} if only else use.values:
            if path.startswith(POSITIONAL) or path.endswith("[]"):
                continue
            held = use.values[path]
            yield Habit("passes", use.name, path)
            word = spelled(held[0]) if isinstance(held[0], str | bool) else ""
            if len(word) <= 20 and word.replace("_", "").replace("-", "").isalpha():
                yield Habit("sets", use.name, path, word)
            if previous and previous.values.get(path) != held:
                yield Habit("varies", use.name, path)


def _mixed(strata: list[list[_Trial]]) -> list[list[_Trial]]:
    return [s for s in strata if len({trial.success for trial in s}) == 2]


def _tables(
    strata: Sequence[Sequence[_Trial]], among: Collection[Habit] = ()
) -> dict[Habit, list[Table]]:
    tables: dict[Habit, list[Table]] = defaultdict(list)
    where: dict[Habit, set[str]] = defaultdict(set)
    for stratum in strata:
        habits = {habit for trial in stratum for habit in trial.habits}
        for names in {tuple(trial.tools)[:_MOST_TOOLS] for trial in stratum}:
            habits.update(Habit("calls", name) for name in names)
            habits.update(
                Habit("order", a, b) for i, a in enumerate(names) for b in names[:i] if a < b
            )
        for habit in habits.intersection(among) if among else habits:
            rows = [(has, t.success) for t in stratum if (has := t.has(habit)) is not None]
            passes, having = sum(won for _, won in rows), sum(has for has, _ in rows)
            table = Table(len(rows), passes, having, rows.count((True, True)))
            if table.informative:
                tables[habit].append(table)
                where[habit].add(stratum[0].scenario)
    # A value that matters in one or two scenarios is their answer, not a habit.
    return {
        habit: found
        for habit, found in tables.items()
        if habit.kind != "sets" or (len(where[habit]) > 2 and not names_someone(habit.detail))
    }


def _helps(tables: Sequence[Table]) -> bool:
    return sum(table.excess for table in tables) > 0


def _rank(p: float, habit: Habit, tables: Sequence[Table]) -> tuple[float, int, bool, int, Habit]:
    # Very small p-values all round to zero, so the size of the effect breaks ties.
    size = round(abs(sum(table.excess for table in tables)) * 1000)
    return float(f"{p:.6g}"), -size, not _helps(tables), _KINDS.index(habit.kind), habit


def _words(habit: Habit, good: bool, trials: Sequence[_Trial]) -> tuple[str, tuple[str, ...]]:
    """The advice, and the tools in it, ending with the one that it is about."""
    kind, name, detail, value = habit
    why = "runs that did passed more often." if good else "runs that did failed more often."
    if kind == "order":
        early, late = (name, detail) if good else (detail, name)
        return f"Call {early} before {late}, not after it: runs that did passed more often.", (
            early,
            late,
        )
    if kind == "calls" and not good:
        return (
            f"Avoid {name} unless the task requires it: runs that called it failed more often.",
            (name,),
        )
    if kind == "calls":
        place, other = _neighbour(name, trials)
        if not other:
            return f"Call {name} before you finish: {why}", (name,)
        return f"Call {name} {place} {other}: {why}", (name, other)
    if kind == "varies":
        # Failing runs flail, so calling again is more often a sign of failure than its cause.
        text = f"Call {name} again with each further `{detail}`, not only once: {why}"
        return text if good else "", (name,)
    how = f" {phrase(trait('one_of', value))}" if kind == "sets" else _only_value(habit, trials)
    return f"In {name}, {'pass' if good else 'do not pass'} `{detail}`{how}: {why}", (name,)


def _only_value(habit: Habit, trials: Sequence[_Trial]) -> str:
    values = {h.value for t in trials for h in t.habits if h[:3] == ("sets", *habit[1:3])}
    flag = values == {"true"} and habit.detail.startswith("-")
    own = names_someone(habit.detail)
    return (
        f" {phrase(trait('one_of', *values))}" if len(values) == 1 and not flag and not own else ""
    )


def _neighbour(name: str, trials: Sequence[_Trial]) -> tuple[str, str]:
    """The call that the habit goes with: the nearest that follows it, or else precedes it."""
    orders = [trial.tools for trial in trials if trial.success]
    skipping = [trial.first for trial in trials if not trial.success]
    for place, direction in (("before", 1), ("after", -1)):
        gaps: dict[str, list[int]] = defaultdict(list)
        for order in orders:
            for gap, other in enumerate(order[order.index(name) :: direction][1:]):
                gaps[other].append(gap)
        usual = [
            (sum(found) / len(found), other)
            for other, found in gaps.items()
            if len(found) >= 0.9 * len(orders)
            and sum(other in f for f in skipping) * 2 > len(skipping)
        ]
        if usual:
            return place, min(usual)[1]
    return "", ""
