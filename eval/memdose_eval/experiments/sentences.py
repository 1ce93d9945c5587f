"""Put the result of a calibration into plain words, for the terminal and the report."""

import re
from collections.abc import Mapping

from memdose_dosing.calibration.results import Comparison, Interval, Metric, Verdict
from memdose_dosing.calibration.thresholds import MIN_SCENARIOS
from memdose_eval.experiments.confirm import Confirmation
from memdose_eval.experiments.plan import Form

_FORM_WORDS = {
    "prose": "prose (guidelines in its prompt)",
    "examples": "examples (the calls that did one part of a similar request)",
    "checks": "checks (a warning just before a known mistake)",
    "nothing": "no guidelines",
}


def sentence(verdict: Verdict) -> str:
    """Say which dose to use, what was measured, and what more work would settle."""
    action = f"use the dose {verdict.dose}"
    if verdict.dose == "none":
        action = "give this model no guidelines"
    advice = f"{action.capitalize()}." if verdict.conclusive else f"Inconclusive: {action} for now."
    return " ".join(filter(None, (advice, _finding(verdict), _outlook(verdict))))


def form_sentence(verdict: Verdict, forms: Mapping[str, Form]) -> str:
    """Say in which form the model gets its guidelines, why, and at what cost."""
    chosen, baseline = verdict.doses[verdict.dose], verdict.baseline
    form = forms[verdict.dose]
    words = re.sub("|".join(_FORM_WORDS), lambda part: _FORM_WORDS[part[0]], form)
    text = f"This model gets {'only ' * (form in ('examples', 'checks'))}{words}."
    compared = {name: r.versus for name, r in verdict.doses.items() if r.versus and not r.same_as}
    if not compared:
        return text
    scores = "; ".join(
        f"{forms[name]} ({name}) {with_interval(versus.on(verdict.metric)[0], None)} on "
        f"{versus.tasks} tasks"
        for name, versus in compared.items()
    )
    text += (
        f" On the most cautious estimate, its dose has a {verdict.confidence:.0%} chance of being "
        f"the cheapest that scores within {100 * verdict.margin:g} points of the best. Gains over "
        f"{baseline}, in points: {scores}."
    )
    if chosen.versus is None:
        return text
    if chosen.versus.cost_change is None:
        return f"{text} Its cost is unknown, since not every episode reported its tokens."
    unit = "tokens" if chosen.versus.cost_unit == "tokens" else "cost"
    change = with_interval(chosen.versus.cost_change, chosen.versus.cost_interval, "+.0f")
    extra = ", counting the extra turns after a warning" * ("checks" in form)
    return f"{text} It changes the {unit} of a task by {change} percent{extra}."


def confirmation_sentence(confirmation: Confirmation, metric: Metric) -> str:
    """Say whether the test split bore out the chosen dose."""
    versus, uses = confirmation.versus, confirmation.uses
    status = "Not proven"
    if versus.gain_proven or versus.harm_proven:
        status = "Confirmed" if versus.gain_proven else "Contradicted"
    repeat = f" This split has now been used {uses} times for this model." if uses > 1 else ""
    return (
        f"{status} on the split {confirmation.split or 'test'}: against none, {confirmation.dose} "
        f"scored {_gain(versus, metric)}.{repeat}"
    )


def with_interval(value: float | None, interval: Interval | None, style: str = "+.1f") -> str:
    """Write a figure and its interval, such as `+7.4 (+1.2 to +13.6)`, in the format `style`."""
    if value is None:
        return "-"
    shown, *bounds = (_number(x, style) for x in (value, *(interval or ())))
    return f"{shown} ({' to '.join(bounds)})" if bounds else shown


def _number(value: float, style: str = "+.1f") -> str:
    """Write a number. A sign can say what is proven, so 0 has none and nothing rounds to 0."""
    if float(shown := format(value, style)):
        return shown
    small = round(value, 4)
    return format(small, style.partition(".")[0] + ".1g") if small else shown.lstrip("+-")


def _finding(verdict: Verdict) -> str:
    baseline, metric, versus = verdict.baseline, verdict.metric, verdict.doses[verdict.dose].versus
    others = {name: r.versus for name, r in verdict.doses.items() if r.versus and not r.same_as}
    if not others:
        return "No other dose showed anything different, so there was nothing to compare."
    gain = (versus.on(metric)[0] or 0) if versus else 0
    if versus and (verdict.gain_proven or gain > 100 * verdict.margin):
        proof = "a proven gain" if verdict.gain_proven else "which is not proven"
        return (
            f"Against {baseline}, it scored {_gain(versus, metric)}, {proof}. Expect about "
            f"{_number(verdict.expected_gain or 0)} points on new tasks, since the best of several "
            "doses may have been lucky."
        )
    saving = (
        f" It costs less to run than {baseline}."
        if versus and (versus.cost_change or 0) < 0
        else ""
    )
    if verdict.pattern == "floor":
        return f"The model solved almost nothing at any dose.{saving}"
    if verdict.pattern == "harmed":
        worst = next(name for name, each in others.items() if each.harm_proven)
        return (
            f"The dose {worst} harms this model: against {baseline} it scored "
            f"{_gain(others[worst], metric)}, a proven loss.{saving}"
        )
    bounds = {name: (each.on(metric)[1] or (-100, 100))[1] for name, each in others.items()}
    if verdict.pattern == "saturated":
        most = _number(max(bounds.values()))
        return f"A useful gain is ruled out: no dose adds more than {most} points.{saving}"
    best = max(others, key=lambda name: (others[name].gain_proven, bounds[name]))
    status = "a proven gain" if others[best].gain_proven else "which is not proven"
    if not others[best].gain_proven and verdict.ended != "stopped":
        status = "so a useful gain is neither shown nor ruled out"
    return f"Against {baseline}, {best} scored {_gain(others[best], metric)}, {status}.{saving}"


def _gain(versus: Comparison, metric: Metric) -> str:
    gain, interval = versus.on(metric)
    if gain is None or interval is None:
        return f"no {metric.upper()}, as no scenario ran whole"
    low, high = map(_number, interval)
    return f"{_number(gain)} {metric.upper()} points ({low} to {high}) on {versus.tasks} tasks"


def _outlook(verdict: Verdict) -> str:
    if verdict.ended == "stopped":
        return "The calibration did not finish."
    if not (more := verdict.more_scenarios):
        return ""
    scenarios = max(result.own.scenarios for result in verdict.doses.values())
    few = f"A verdict needs {MIN_SCENARIOS} scenarios or more. " * (scenarios < MIN_SCENARIOS)
    spend = f"{verdict.more_episodes:,} episodes"
    if verdict.more_cost:
        spend += f", ${verdict.more_cost:,.2f}"
    elif verdict.more_tokens:
        spend += f", {verdict.more_tokens:,} tokens"
    aim = "find out" if verdict.conclusive else "settle it"
    count = f"{more:,} more scenario{'s' * (more > 1)}"
    return f"{few}To {aim}, run about {count} ({spend})."
