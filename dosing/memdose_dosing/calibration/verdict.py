"""Choose a dose: run the rounds, and turn their outcomes into a verdict."""

import logging
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from memdose_dosing.calibration import thresholds
from memdose_dosing.calibration.comparison import summarise
from memdose_dosing.calibration.results import DoseResult, Ending, Metric, Pattern, Verdict
from memdose_dosing.calibration.rounds import EpisodeRequest, Rounds, growth_to_prove
from memdose_dosing.calibration.settings import DOSES, CalibrationSettings, kind_of
from memdose_dosing.errors import InputError
from memdose_dosing.records import Outcome, Task

_log = logging.getLogger("memdose")


def choose_dose(
    tasks: Iterable[Task],
    run: Callable[[Task, str], Outcome],
    doses: Iterable[str] = DOSES,
    margin: float = thresholds.MARGIN,
    seed: int = 0,
    *,
    confidence: float = thresholds.CONFIDENCE,
    metric: Metric = "tgc",
    trials: int = 1,
    grid: bool = False,
    retries: int = 2,
) -> Verdict:
    """Find the cheapest dose whose score is within `margin` of the best.

    Args:
        tasks: The tasks to calibrate on.
        run: Runs one episode of a task with a dose. An exception from it is never scored, so return
            a failure for a crash or a time-out that is the dose's fault.
        doses: Their names, from the smallest. That order stands for their cost, unless the
            outcomes show another.
        margin: How far below the best a cheaper dose may score, as a fraction.
        seed: Fixes the order of the tasks.
        confidence: The chance of being right at which the verdict is conclusive.
        metric: The score that decides: `tgc` counts tasks, and `sgc` counts whole scenarios.
        trials: The most episodes for one task and dose.
        grid: Run every dose on every task, with no early stop.
        retries: How often to call `run` again after an exception, before raising it.
    """
    names = (doses,) if isinstance(doses, str) else tuple(doses)
    rule = CalibrationSettings(
        doses=names,
        margin=margin,
        confidence=confidence,
        metric=metric,
        trials=trials,
        grid=grid,
        seed=seed,
    )
    rounds = Rounds(list(tasks), rule)
    while requests := rounds.ask():
        rounds.tell(requests, [_checked(_run(run, each, retries), each) for each in requests])
    return reach_verdict(rounds)


def _run(run: Callable[[Task, str], Outcome], request: EpisodeRequest, retries: int) -> Outcome:
    try:
        return run(request.task, request.dose)
    except Exception as failure:
        if retries < 1:
            failure.add_note(f"Raised by {_call(request)}, which was not scored.")
            raise
        _log.warning("%s raised %r; trying again.", _call(request), failure)
    return _run(run, request, retries - 1)


def _checked(outcome: object, request: EpisodeRequest) -> Outcome:
    if not isinstance(outcome, Outcome):
        fault = f"{type(outcome).__name__}, not an Outcome"
    elif outcome.success not in (True, False):
        fault = f"success={outcome.success!r}; give True or False, and raise if it could not run"
    elif outcome.score is not None and not 0 <= outcome.score <= 1:
        fault = f"score={outcome.score!r}; partial credit is from 0 to 1"
    elif not all(0 <= (amount or 0) < math.inf for amount in (outcome.tokens, outcome.cost)):
        fault = f"tokens={outcome.tokens!r}, cost={outcome.cost!r}; give None where unknown"
    else:
        # NumPy's booleans would add up to numbers that JSON does not take.
        return Outcome(bool(outcome.success), outcome.tokens, outcome.score, outcome.cost)
    raise InputError(f"{_call(request)} returned {fault}.")


def _call(request: EpisodeRequest) -> str:
    return f"run({request.task.id!r}, {request.dose!r})"


def reach_verdict(rounds: Rounds) -> Verdict:
    """Build the verdict after one round or more. If rounds remain, it ends as `stopped`."""
    scoreboard, rule, baseline = rounds.scoreboard, rounds.rule, rounds.doses[0]
    doses = _dose_results(rounds)
    dose, confidence, expected, growth = baseline, 1.0, None, 1.0
    conclusive = not rounds.active
    if len(rounds.doses) > 1:
        names, posterior = rounds.posterior()
        best, confidence = posterior.choice, posterior.confidence
        dose = names[best]
        if confidence < rule.confidence:
            growth = max(
                posterior.growth_to_settle(rule.confidence), thresholds.MIN_FORECAST_GROWTH
            )
        conclusive &= (
            confidence >= rule.confidence and _scenarios(doses) >= thresholds.MIN_SCENARIOS
        )
        confidence = round(min(confidence, thresholds.MAX_CONFIDENCE), 3)
        if versus := doses[dose].versus:
            mean = 100 * posterior.expected_gain(best, names.index(baseline))
            seen, interval = versus.on(rule.metric)
            if seen is not None and interval is not None:
                expected = round(max(min(mean, seen), interval[0]), 2)
    versus = doses[dose].versus
    verdict = Verdict(
        dose=dose,
        pattern="undetermined",
        conclusive=conclusive,
        confidence=confidence,
        gain_proven=versus is not None and versus.gain_proven,
        expected_gain=expected,
        episodes=len(scoreboard.outcomes),
        grid_episodes=len(rounds.tasks) * len(rule.doses) * rule.trials,
        more_scenarios=None,
        ended=_ending(rounds),
        baseline=baseline,
        metric=rule.metric,
        margin=rule.margin,
        deterministic=scoreboard.deterministic(),
        doses=doses,
    )
    return _with_forecast(rounds, replace(verdict, pattern=_pattern(rounds, verdict)), growth)


def _dose_results(rounds: Rounds) -> dict[str, DoseResult]:
    tasks, arms, baseline = rounds.tasks, rounds.scoreboard.arms, rounds.doses[0]
    shared = min(arms.values(), key=len)
    results = {}
    for dose, twin in rounds.twins.items():
        arm = arms[twin]
        own = common = summarise(tasks, arm, rounds.complete_scenarios(arm))
        if len(arm) > len(shared):
            common = summarise(
                tasks, {id: arm[id] for id in shared}, rounds.complete_scenarios(shared)
            )
        results[dose] = DoseResult(
            own=own,
            shared=common,
            versus=None if dose == baseline else rounds.versus(twin),
            dropped=len(arm) < max(map(len, arms.values())),
            same_as=None if twin == dose else twin,
        )
    return results


def _pattern(rounds: Rounds, verdict: Verdict) -> Pattern:
    """Name the pattern. The name never claims more than the measured figures show."""
    others = [each for dose in rounds.doses if (each := verdict.doses[dose].versus)]
    chosen = verdict.doses[verdict.dose].versus
    gain = (chosen.on(verdict.metric)[0] or 0) if chosen else 0
    if verdict.gain_proven or (verdict.conclusive and gain > 100 * verdict.margin):
        largest, twin = list(rounds.twins.items())[-1]
        return "headroom" if twin == verdict.dose and kind_of(largest) != "curated" else "selective"
    if any(each.gain_proven for each in others):
        return "undetermined"
    if any(each.harm_proven for each in others):
        return "harmed"
    if all(result.own.tgc < thresholds.FLOOR_TGC for result in verdict.doses.values()):
        return "floor"
    intervals = [each.on(verdict.metric)[1] for each in others]
    ruled_out = others and all(each and each[1] <= rounds.useful_gain() for each in intervals)
    return "saturated" if ruled_out else "undetermined"


def _with_forecast(rounds: Rounds, verdict: Verdict, growth: float) -> Verdict:
    """Add the work that would settle the pattern, and a choice needing `growth` times the data."""
    others = [each for dose in rounds.doses if (each := verdict.doses[dose].versus)]
    if not others or (verdict.conclusive and verdict.pattern != "undetermined"):
        return verdict
    seen = _scenarios(verdict.doses)
    needed = [seen * growth, thresholds.MIN_SCENARIOS]
    if verdict.pattern == "undetermined":
        chosen = verdict.doses[verdict.dose].versus
        needed += [
            each.scenarios * growth_to_prove(each, verdict.metric, rounds.useful_gain())
            for each in ([chosen] if chosen else others)
        ]
    if max(needed) == math.inf or (max(needed) <= seen and verdict.pattern != "undetermined"):
        return verdict
    more = max(math.ceil(max(needed)) - seen, 1)
    tasks = math.ceil(more * len(rounds.tasks) / len(rounds.schedule.scenarios))
    own = [verdict.doses[dose].own for dose in rounds.doses]
    tokens, costs = [each.tokens_per_task for each in own], [each.cost_per_task for each in own]
    return replace(
        verdict,
        more_scenarios=more,
        more_episodes=tasks * len(own),
        more_tokens=None if None in tokens else round(tasks * sum(filter(None, tokens))),
        more_cost=None if None in costs else tasks * sum(filter(None, costs)),
    )


def _scenarios(doses: Mapping[str, DoseResult]) -> int:
    return max(result.own.scenarios for result in doses.values())


def _ending(rounds: Rounds) -> Ending:
    if rounds.active:
        return "stopped"
    ran_out = rounds.done >= len(rounds.schedule.looks) or rounds.scoreboard.deterministic()
    return "tasks" if ran_out else "settled"
