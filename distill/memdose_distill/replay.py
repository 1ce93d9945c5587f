"""Replay checks over stored runs, and decide from what happened whether a check ships."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from math import fsum, sqrt
from typing import Literal

from memdose_distill.records import Run
from memdose_dosing.checks import Call, Check, CheckIndex, History, is_warning

ReplayVerdict = Literal["holds", "contradicted", "untested"]
ScenarioKey = tuple[str, str]


@dataclass(frozen=True, slots=True)
class ReplayLimits:
    """How much evidence a check needs."""

    min_scenarios: int = 2
    """One scenario may have a wrong expected answer, or fail for another reason."""
    min_odds_ratio: float = 2.0
    """The odds of failing where the check fires, against the odds in the other runs."""
    min_z: float = 1.0
    """Standard errors between the two rates. Raise it where many checks are tried at once."""
    min_z_if_common: float = 1.645
    """For a check that fires in more scenarios than not: a false one would hold up most runs."""
    min_failed_calls: float = 0.8
    """The share of stopped calls that must have failed, since holding a good call costs a turn."""
    min_failure_rate: float = 0.0
    """Where it fires, more than this share of runs must fail, however well the others went."""


ESTIMATE_WEIGHT = 0.5
"""What an estimated outcome counts for. At 75% accuracy, it carries half the signal."""

DEFAULT_LIMITS = ReplayLimits()


@dataclass(frozen=True, slots=True)
class Firing:
    """The first moment in a run at which a check fires."""

    run: str
    step: int
    scenario: ScenarioKey
    success: bool | None
    """The run's outcome."""
    call_failed: bool | None
    """Whether every call of the run on which it fires did fail; None for a reply."""
    estimated: bool = False
    """`success` is only an estimate."""


@dataclass(frozen=True, slots=True)
class Replay:
    """Where a check fires in a log, and how the other runs went."""

    firings: tuple[Firing, ...]
    other_failure_rate: float | None
    """The share of failures in the runs where it does not fire, each scenario counted once."""
    other_scenarios: int = 0
    """The number of scenarios that this share rests on."""

    def counts(self) -> dict[str, int]:
        """Count the runs in which the check fires, by their outcome. An estimate is `unknown`."""
        outcomes = Counter(None if f.estimated else f.success for f in self.firings)
        return {"failed": outcomes[False], "passed": outcomes[True], "unknown": outcomes[None]}

    def verdict(self, limits: ReplayLimits = DEFAULT_LIMITS) -> ReplayVerdict:
        """Decide whether the log supports the check.

        It holds if the calls that it would have stopped did fail, or if the runs in which it fires
        went worse than the others. Otherwise it is contradicted if it fires in runs that passed,
        and untested if it does not.
        """
        if self.stops_failing_calls(limits) or self.marks_failing_runs(limits):
            return "holds"
        passed = _weight(firing for firing in self.firings if firing.success)
        return "contradicted" if passed >= 1 else "untested"

    def stops_failing_calls(self, limits: ReplayLimits = DEFAULT_LIMITS) -> bool:
        shares = _shares((firing.scenario, firing.call_failed) for firing in self.firings)
        enough = sum(share > 0 for share in shares) >= limits.min_scenarios
        return enough and sum(shares) >= limits.min_failed_calls * len(shares)

    def marks_failing_runs(self, limits: ReplayLimits = DEFAULT_LIMITS) -> bool:
        known = [firing for firing in self.firings if firing.success is not None]
        shares = _shares((firing.scenario, not firing.success) for firing in known)
        other, others = self.other_failure_rate, self.other_scenarios
        if other is None or not others:
            return False
        if _weight(f for f in known if not f.success) < limits.min_scenarios:
            return False
        rate = sum(shares) / len(shares)
        if rate <= limits.min_failure_rate:
            return False
        if rate <= other or rate * (1 - other) < limits.min_odds_ratio * other * (1 - rate):
            return False
        count = _weight(known)
        pooled = (rate * count + other * others) / (count + others)
        standard_error = sqrt(pooled * (1 - pooled) * (1 / count + 1 / others))
        if len(shares) <= others:
            return rate - other > limits.min_z * standard_error
        # The others are given half a failure more, so that a few passes prove little.
        min_z = max(limits.min_z, limits.min_z_if_common)
        return rate - other - 0.5 / others > min_z * standard_error


def moments(run: Run) -> Iterator[tuple[int, History, Call | None]]:
    """Yield each moment at which a live agent would have been checked.

    Each is the step's position, the history before it, and the call, or None for a turn's final
    reply. The history is one object that grows, so use it before taking the next moment. A call
    that a person refused never ran. A call or reply that was held is left out too: the run's
    outcome would credit the mistake with what the warning did.
    """
    history, steps = History(), run.steps
    if run.task and not any(step.kind == "user" for step in steps[:1]):
        history.add_user(run.task)
    for position, step in enumerate(steps):
        if step.kind == "user":
            if not step.harness or is_warning(step.text):
                history.add_user(step.text)
        elif step.kind == "agent":
            after = steps[position + 1 : position + 2]
            if all(later.kind == "user" and not is_warning(later.text) for later in after):
                yield position, history, None
        elif is_warning(step.text):
            history.add_call(Call(step.tool, step.arguments, step.text))
        elif not step.rejected:
            call = Call(step.tool, step.arguments, step.text, step.error)
            if step.answered:  # otherwise it speaks neither for a check nor against one
                yield position, history, call
            history.add_call(call)


def first_firings(checks: CheckIndex, run: Run) -> dict[Check, Firing]:
    """Find the first moment in a run at which each check fires."""
    found: dict[Check, Firing] = {}
    for position, history, call in moments(run):
        for check in checks.applying_to(call):
            if check not in found:
                if check.fires(history, call):
                    failed = call.failed if call else None
                    estimated = run.success is not None and run.estimate is not None
                    found[check] = Firing(
                        run.id, position, run.scenario_key, run.success, failed, estimated
                    )
            elif (
                found[check].call_failed and call and not call.failed and check.fires(history, call)
            ):
                # It also fires on the retry that worked, so it is not about why the call failed.
                found[check] = replace(found[check], call_failed=False)
    return found


def replay(checks: Iterable[Check], runs: Iterable[Run]) -> dict[Check, Replay]:
    """Replay checks over runs, reading each run once.

    Args:
        checks: The checks to test.
        runs: The whole log that they apply to, since a check is compared with the runs in which
            it does not fire.
    """
    firings: dict[Check, list[Firing]] = {check: [] for check in checks}
    index = CheckIndex(firings)
    outcomes: Counter[tuple[ScenarioKey, bool | None]] = Counter()
    for run in runs:
        outcomes[run.scenario_key, run.success] += 1
        for check, firing in first_firings(index, run).items():
            firings[check].append(firing)
    baseline = Baseline(outcomes)
    return {check: baseline.compare(found) for check, found in firings.items()}


class Baseline:
    """A log's failure rate by scenario. Comparing a check with it costs only the check's firings.

    Args:
        outcomes: The count of runs by scenario and outcome.
    """

    def __init__(self, outcomes: Counter[tuple[ScenarioKey, bool | None]]) -> None:
        self._outcomes = outcomes
        scenarios = {scenario for scenario, success in outcomes if success is not None}
        self._shares = _failure_shares(outcomes, scenarios)
        self._total = fsum(self._shares.values())

    def compare(self, firings: Iterable[Firing]) -> Replay:
        """Make a replay from a check's firings in this log."""
        firings = tuple(firings)
        fired = Counter((firing.scenario, firing.success) for firing in firings)
        changed = {scenario for scenario, _ in fired if scenario in self._shares}
        keys = product(changed, (True, False))
        left = _failure_shares(Counter({k: self._outcomes[k] - fired[k] for k in keys}), changed)
        count = len(self._shares) - len(changed) + len(left)
        total = fsum([self._total, *left.values(), *(-self._shares[s] for s in changed)])
        # Rounded, so that the subtraction cannot leave a rate just outside 0 to 1.
        return Replay(firings, abs(round(total / count, 9)) if count else None, count)


def _failure_shares(
    outcomes: Counter[tuple[ScenarioKey, bool | None]], scenarios: Iterable[ScenarioKey]
) -> dict[ScenarioKey, float]:
    known = ((s, outcomes[s, False], outcomes[s, True]) for s in scenarios)
    return {s: failed / (failed + passed) for s, failed, passed in known if failed + passed}


def _weight(firings: Iterable[Firing]) -> float:
    """Count the scenarios. One whose outcomes are all estimates counts for less."""
    weights: dict[ScenarioKey, float] = {}
    for firing in firings:
        weight = ESTIMATE_WEIGHT if firing.estimated else 1
        weights[firing.scenario] = max(weight, weights.get(firing.scenario, 0))
    return sum(weights.values())


def _shares(answers: Iterable[tuple[ScenarioKey, bool | None]]) -> list[float]:
    """For each scenario with a known answer, the share of its answers that are true."""
    by_scenario: defaultdict[ScenarioKey, list[bool]] = defaultdict(list)
    for scenario, answer in answers:
        if answer is not None:
            by_scenario[scenario].append(answer)
    return [sum(known) / len(known) for known in by_scenario.values()]
