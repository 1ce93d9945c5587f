"""A verdict in plain words, for the terminal and the report."""

from dosing.rule.results import Comparison, Interval, Metric, Verdict
from dosing.rule.schedule import FEWEST_SCENARIOS
from memdose_eval.calibration.confirmation import Confirmation


def sentence(verdict: Verdict) -> str:
    if verdict.conclusive:
        return f"Ship {verdict.dose}. {_finding(verdict)}"
    return f"Inconclusive: ship {verdict.dose} for now. {_finding(verdict)} {_outlook(verdict)}"


def confirmation_sentence(confirmation: Confirmation, metric: Metric) -> str:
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
    if value is None:
        return "-"
    shown, *bounds = (_number(x, style) for x in (value, *(interval or ())))
    return f"{shown} ({' to '.join(bounds)})" if bounds else shown


def _number(value: float, style: str = "+.1f") -> str:
    """A bound's side of zero says what is proven. So zero has no sign, and nothing rounds to it."""
    if float(shown := format(value, style)):
        return shown
    small = round(value, 4)
    return format(small, style.partition(".")[0] + ".1g") if small else shown.lstrip("+-")


def _finding(verdict: Verdict) -> str:
    baseline, versus = verdict.baseline, verdict.doses[verdict.dose].versus
    others = {name: r.versus for name, r in verdict.doses.items() if r.versus and not r.same_as}
    if not others:
        return "No other dose showed anything different, so there was nothing to compare."
    if versus and verdict.pattern in ("headroom", "selective"):
        proof = "a proven gain" if verdict.gain_proven else "which is not proven"
        return f"Against {baseline} it scored {_gain(versus, verdict.metric)}, {proof}."
    saving = f" It costs less to run than {baseline}." if versus else ""
    if verdict.pattern == "floor":
        return f"The model solved almost nothing at any dose.{saving}"
    if verdict.pattern == "harmed":
        worst = min(others, key=lambda name: others[name].gain)
        proven = others[worst].harm_proven
        harm, proof = ("harm", "a proven loss") if proven else ("may harm", "which is not proven")
        return (
            f"Guidelines {harm} this model: against {baseline}, {worst} scored "
            f"{_gain(others[worst], verdict.metric)}, {proof}.{saving}"
        )
    return f"No dose showed a gain over {baseline} that is likely to hold.{saving}"


def _gain(versus: Comparison, metric: Metric) -> str:
    gain, interval = versus.on(metric)
    if gain is None or interval is None:
        return f"no {metric.upper()}, as no scenario ran whole"
    low, high = map(_number, interval)
    return f"{_number(gain)} {metric.upper()} points ({low} to {high}) on {versus.tasks} tasks"


def _outlook(verdict: Verdict) -> str:
    more = verdict.more_scenarios
    if more:
        scenarios = max(result.own.scenarios for result in verdict.doses.values())
        few = f"A verdict needs {FEWEST_SCENARIOS} scenarios or more. " * (
            scenarios < FEWEST_SCENARIOS
        )
        return f"{few}About {more} more scenario{'s' * (more > 1)} would settle it."
    if verdict.ended == "stopped":
        return "The calibration did not finish."
    return "The doses differ by about the margin, so more scenarios might never settle it."
