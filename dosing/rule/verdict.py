"""From the rounds that were run to the verdict."""

import math
from collections.abc import Mapping
from dataclasses import replace

from scipy.special import ndtri

from dosing.rule.paired import summarise
from dosing.rule.results import DoseResult, Ending, Pattern, Verdict
from dosing.rule.rounds import FLOOR, Rounds, times_to_tell
from dosing.rule.schedule import FEWEST_SCENARIOS
from dosing.rule.settings import kind_of

_POWER = 0.75
"""The chance with which the forecast number of scenarios should settle the choice."""


def reach_verdict(rounds: Rounds) -> Verdict:
    """Needs one finished round. While the rule still wants more, the verdict is `stopped`."""
    scoreboard, rule, baseline = rounds.scoreboard, rounds.rule, rounds.doses[0]
    doses = _dose_results(rounds)
    dose, confidence, expected, times = baseline, 1.0, None, 1.0
    conclusive = not rounds.active
    if len(rounds.doses) > 1:
        names, belief = rounds.belief()
        best, confidence = belief.choice()
        dose = names[best]
        if confidence < rule.confidence:
            times = max(belief.times_to_settle(float(ndtri(rule.confidence) + ndtri(_POWER))), 1.5)
        conclusive &= confidence >= rule.confidence and _scenarios(doses) >= FEWEST_SCENARIOS
        confidence = round(min(confidence, 0.99), 3)
        if versus := doses[dose].versus:
            lead = 100 * belief.expected_lead(best, names.index(baseline))
            seen, interval = versus.on(rule.metric)
            if seen is not None and interval is not None:
                expected = round(max(min(lead, seen), interval[0]), 2)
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
    return _with_outlook(rounds, replace(verdict, pattern=_pattern(rounds, verdict)), times)


def _dose_results(rounds: Rounds) -> dict[str, DoseResult]:
    tasks, arms, baseline = rounds.tasks, rounds.scoreboard.arms, rounds.doses[0]
    shared = min(arms.values(), key=len)
    results = {}
    for dose, twin in rounds.twins.items():
        arm = arms[twin]
        own = common = summarise(tasks, arm, rounds.whole(arm))
        if len(arm) > len(shared):
            common = summarise(tasks, {id: arm[id] for id in shared}, rounds.whole(shared))
        results[dose] = DoseResult(
            own=own,
            shared=common,
            versus=None if dose == baseline else rounds.versus(twin),
            dropped=len(arm) < max(map(len, arms.values())),
            same_as=None if twin == dose else twin,
        )
    return results


def _pattern(rounds: Rounds, verdict: Verdict) -> Pattern:
    """Only what the figures show, so that the word never says more than the table beside it."""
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
    if all(result.own.tgc < FLOOR for result in verdict.doses.values()):
        return "floor"
    intervals = [each.on(verdict.metric)[1] for each in others]
    ruled_out = others and all(each and each[1] <= rounds.useful_gain() for each in intervals)
    return "saturated" if ruled_out else "undetermined"


def _with_outlook(rounds: Rounds, verdict: Verdict, times: float) -> Verdict:
    """Adds what it would take to settle the pattern, and a choice that needs `times` the data."""
    others = [each for dose in rounds.doses if (each := verdict.doses[dose].versus)]
    if not others or (verdict.conclusive and verdict.pattern != "undetermined"):
        return verdict
    seen = _scenarios(verdict.doses)
    needed = [seen * times, FEWEST_SCENARIOS]
    if verdict.pattern == "undetermined":
        chosen = verdict.doses[verdict.dose].versus
        needed += [
            each.scenarios * times_to_tell(each, verdict.metric, rounds.useful_gain())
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
