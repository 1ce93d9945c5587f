"""What passing runs do that failing runs of the same task do not, with no error to show it."""

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from distill.calls.records import POSITIONAL
from distill.lesson import Citation, Lesson
from distill.miners.evidence.attempts import Use
from distill.miners.evidence.faults import leaf, words_of
from distill.miners.evidence.significance import Table, least_p, p_value, threshold
from distill.miners.evidence.traits import phrase, spelled, trait
from distill.run import Run

LEVEL = 0.05
"""A bound on the chance that an environment with no real habit yields one."""
_MOST_TOOLS = 25
_WORD = re.compile(r"[A-Za-z][A-Za-z_-]{0,19}")
_OWN = frozenset({"id", "name", "user", "username", "title", "answer", "password", "query"})


class Habit(NamedTuple):
    kind: str
    """`calls`, `passes`, `sets`, `varies` or `order`, in order of preference when they tie."""
    name: str
    detail: str = ""
    value: str = ""


_KINDS = ("calls", "passes", "sets", "varies", "order")


@dataclass(frozen=True, slots=True)
class _Trial:
    run: str
    task: str
    scenario: str
    setting: tuple[str, ...]
    """The model, the agent, and the tools whose errors were never overcome."""
    success: bool
    first: dict[str, int]
    """The step of each tool's first call, in order."""
    habits: tuple[Habit, ...]

    def has(self, habit: Habit) -> bool | None:
        """None where the run had no occasion for it."""
        if habit.kind == "calls":
            return habit.name in self.first
        if habit.name not in self.first:
            return None
        if habit.kind != "order":
            return habit in self.habits
        names = list(self.first)
        return (
            names.index(habit.name) < names.index(habit.detail) if habit.detail in names else None
        )


class Habits:
    """Gathers a few hundred bytes for each run of one environment whose outcome is known."""

    def __init__(self) -> None:
        self._trials: list[_Trial] = []
        self._shared: dict[Habit, Habit] = {}

    def add(self, run: Run, attempts: Sequence[Use]) -> None:
        if run.success is None:
            return
        first: dict[str, int] = {}
        habits: set[Habit] = set()
        previous: dict[str, Use] = {}
        for attempt in attempts:
            first.setdefault(sys.intern(attempt.name), attempt.step)
            if attempt.worked:
                habits.update(_habits(attempt, previous.get(attempt.name)))
                previous[attempt.name] = attempt
        setting = (run.model, run.agent, *sorted(first.keys() - previous.keys()))
        shared = tuple(self._shared.setdefault(habit, habit) for habit in habits)
        self._trials.append(
            _Trial(run.id, run.task_id, run.scenario, setting, run.success, first, shared)
        )

    def lessons(self, taught: Collection[tuple[str, ...]]) -> Iterator[tuple[Habit, Lesson]]:
        """`taught` holds the keys of the rules that errors have already given."""
        strata = self._strata()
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
                lesson = _lesson(best, good, strata)
                if len({c.run for c in lesson.citations}) > 2 and lesson.text:
                    yield best, lesson
            # Habits that only keep company with this one lose their effect within its strata.
            strata = _mixed(
                [
                    [t for t in s if t.has(best) is side]
                    for s in strata
                    for side in (True, False, None)
                ]
            )
            tables = _tables(strata)

    def _strata(self) -> list[list[_Trial]]:
        """Runs of one task, or where a task ran once, of the variants of its scenario."""
        counts = Counter(trial.task for trial in self._trials)
        groups: dict[tuple[str, ...], list[_Trial]] = defaultdict(list)
        for trial in sorted(self._trials, key=lambda trial: trial.run):
            task = trial.task if counts[trial.task] > 1 else ""
            groups[trial.scenario, task, *trial.setting].append(trial)
        return _mixed(list(groups.values()))


def _habits(attempt: Use, previous: Use | None) -> Iterator[Habit]:
    for path, held in attempt.values.items():
        if path.startswith(POSITIONAL) or path.endswith("[]"):
            continue
        yield Habit("passes", attempt.name, path)
        if _WORD.fullmatch(word := spelled(held[0])) and held[0] is not None:
            yield Habit("sets", attempt.name, path, word)
        if previous and previous.values.get(path) != held:
            yield Habit("varies", attempt.name, path)


def _mixed(strata: list[list[_Trial]]) -> list[list[_Trial]]:
    return [s for s in strata if len({trial.success for trial in s}) == 2]


def _tables(strata: Sequence[Sequence[_Trial]]) -> dict[Habit, list[Table]]:
    tables: dict[Habit, list[Table]] = defaultdict(list)
    where: dict[Habit, set[str]] = defaultdict(set)
    for stratum in strata:
        habits = {habit for trial in stratum for habit in trial.habits}
        for names in {tuple(trial.first)[:_MOST_TOOLS] for trial in stratum}:
            habits.update(Habit("calls", name) for name in names)
            habits.update(
                Habit("order", a, b) for i, a in enumerate(names) for b in names[:i] if a < b
            )
        for habit in habits:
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
        if habit.kind != "sets"
        or (len(where[habit]) > 2 and _OWN.isdisjoint(words_of(leaf(habit.detail))[-1:]))
    }


def _helps(tables: Sequence[Table]) -> bool:
    return sum(table.excess for table in tables) > 0


def _rank(p: float, habit: Habit, tables: Sequence[Table]) -> tuple[float, int, bool, int, Habit]:
    # Very small p-values all round to zero, so the size of the effect breaks ties.
    size = round(abs(sum(table.excess for table in tables)) * 1000)
    return float(f"{p:.6g}"), -size, not _helps(tables), _KINDS.index(habit.kind), habit


def _lesson(habit: Habit, good: bool, strata: Sequence[Sequence[_Trial]]) -> Lesson:
    relevant = [s for s in strata if any(t.success and t.has(habit) is good for t in s)]
    contrasted = [
        s for s in relevant if any(not t.success and t.has(habit) is (not good) for t in s)
    ]
    agreeing = [t for s in contrasted for t in s if t.has(habit) is (good == t.success)]
    against = [t for s in relevant for t in s if t.success and t.has(habit) is (not good)]
    text, names = _words(habit, good, agreeing)

    def cite(trials: Sequence[_Trial]) -> tuple[Citation, ...]:
        steps = ((t.run, sorted({t.first[n] for n in names if n in t.first})) for t in trials)
        return tuple(sorted(Citation(run, tuple(found)) for run, found in steps))

    return Lesson(
        text=text,
        when=f"calling {names[-1]}",
        origin="evidence",
        tools=tuple(sorted({name.split()[0] for name in names})),
        citations=cite(agreeing),
        against=cite(against),
    )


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
    own = not _OWN.isdisjoint(words_of(leaf(habit.detail))[-1:])
    return (
        f" {phrase(trait('one_of', *values))}" if len(values) == 1 and not flag and not own else ""
    )


def _neighbour(name: str, trials: Sequence[_Trial]) -> tuple[str, str]:
    """The call that the habit goes with: the nearest that follows it, or else precedes it."""
    orders = [list(trial.first) for trial in trials if trial.success]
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
