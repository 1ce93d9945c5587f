"""From the rounds that were run to the verdict."""

import math

from dosing.rule.belief import Belief
from dosing.rule.paired import compare_arms, summarise
from dosing.rule.results import DoseResult, Ending, Pattern, Verdict
from dosing.rule.rounds import Rounds
from dosing.rule.schedule import FEWEST_SCENARIOS
from dosing.rule.settings import kind_of

_FLOOR = 10.0
"""A model is at the floor when no dose takes its TGC to this."""
_SIGN_OF_HARM = 0.25
"""Low, because a dose that is losing is dropped before its harm can be shown beyond doubt."""
_TIMES = (1.25, 1.5, 2, 3, 4, 6, 8, 12, 16, 24, 32)


def reach_verdict(rounds: Rounds) -> Verdict:
    """Needs one finished round. While the rule still wants more, the verdict is `stopped`."""
    scoreboard, rule = rounds.scoreboard, rounds.rule
    names = [rounds.doses[i] for i in scoreboard.by_cost()]
    belief = rounds.belief() if len(names) > 1 else None
    best, confidence = belief.choice() if belief else (0, 1.0)
    dose = names[best]
    doses = _dose_results(rounds)
    scenarios = max(result.own.scenarios for result in doses.values())
    enough = scenarios >= FEWEST_SCENARIOS or belief is None
    conclusive = confidence >= rounds.rule.confidence and enough and not rounds.active
    versus = doses[dose].versus
    return Verdict(
        dose=dose,
        pattern=_pattern(rounds, names, belief, dose, doses),
        conclusive=conclusive,
        confidence=round(min(confidence, 0.99), 3) if belief else 1.0,
        gain_proven=versus is not None and versus.gain_proven,
        episodes=len(scoreboard.outcomes),
        grid_episodes=len(rounds.tasks) * len(rule.doses) * rule.trials,
        more_scenarios=None if conclusive else _more_scenarios(rounds, scenarios, confidence),
        ended=_ending(rounds),
        baseline=rounds.doses[0],
        metric=rule.metric,
        margin=rule.margin,
        deterministic=scoreboard.deterministic(),
        doses=doses,
    )


def _dose_results(rounds: Rounds) -> dict[str, DoseResult]:
    tasks, arms, baseline = rounds.tasks, rounds.scoreboard.arms, rounds.doses[0]
    shared = min(arms.values(), key=len)
    results = {}
    for dose, twin in rounds.twins.items():
        arm = arms[twin]
        versus = (
            compare_arms(tasks, arms[baseline], arm, tail=rounds.tail(), metric=rounds.rule.metric)
            if dose != baseline
            else None
        )
        results[dose] = DoseResult(
            own=summarise(tasks, arm),
            shared=summarise(tasks, {id: arm[id] for id in shared}),
            versus=versus,
            dropped=len(arm) < max(map(len, arms.values())),
            same_as=None if twin == dose else twin,
        )
    return results


def _pattern(
    rounds: Rounds, names: list[str], belief: Belief | None, dose: str, doses: dict[str, DoseResult]
) -> Pattern:
    chosen, baseline = names.index(dose), names.index(rounds.doses[0])
    margin, versus = rounds.rule.margin, doses[dose].versus
    # A dose dearer than the baseline is chosen only for a gain; a cheaper one has to show it.
    if (
        belief
        and versus
        and (
            chosen > baseline or versus.gain_proven or belief.beats(chosen, baseline, margin) > 0.5
        )
    ):
        largest = rounds.twins[list(rounds.twins)[-1]] == dose and kind_of(dose) != "curated"
        return "headroom" if largest else "selective"
    if all(result.own.tgc < _FLOOR for result in doses.values()):
        return "floor"
    for other, name in enumerate(names):
        seen = doses[name].versus
        lower = seen is not None and (seen.on(rounds.rule.metric)[0] or 0) < -100 * margin
        if lower and belief and belief.beats(baseline, other, margin) > _SIGN_OF_HARM:
            return "harmed"
    return "saturated"


def _ending(rounds: Rounds) -> Ending:
    if rounds.active:
        return "stopped"
    return (
        "tasks"
        if rounds.done == len(rounds.looks) or rounds.scoreboard.deterministic()
        else "settled"
    )


def _more_scenarios(rounds: Rounds, scenarios: int, confidence: float) -> int | None:
    """How many more would make it conclusive, if they came out like those so far."""
    missing = FEWEST_SCENARIOS - scenarios
    if confidence >= rounds.rule.confidence:
        return missing if missing > 0 else None
    for times in _TIMES:
        if rounds.belief(times).choice()[1] >= rounds.rule.confidence:
            return max(math.ceil(scenarios * (times - 1)), missing)
    return None
