"""The calibration rule alone, for a caller who runs the episodes one at a time."""

import logging
import math
from collections.abc import Callable, Iterable

from dosing.errors import InputError
from dosing.rule.results import Metric, Verdict
from dosing.rule.rounds import Rounds
from dosing.rule.scoreboard import Request
from dosing.rule.settings import DOSES, Rule
from dosing.rule.verdict import reach_verdict
from dosing.task import Outcome, Task

_log = logging.getLogger("memdose")


def choose_dose(
    tasks: Iterable[Task],
    run: Callable[[Task, str], Outcome],
    doses: Iterable[str] = DOSES,
    margin: float = 0.03,
    seed: int = 0,
    *,
    confidence: float = 0.85,
    metric: Metric = "tgc",
    trials: int = 1,
    grid: bool = False,
    retries: int = 2,
) -> Verdict:
    """The cheapest dose whose score is within `margin` of the best.

    `run(task, dose)` is called once for each episode. An exception from it is never scored: it is
    logged and the call is made again, up to `retries` times, and then it is raised. So for a crash
    or a time-out that is the dose's fault, return a failure. List doses of your own from the
    smallest: that order stands for their cost unless the outcomes show another.
    """
    names = (doses,) if isinstance(doses, str) else tuple(doses)
    rule = Rule(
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


def _run(run: Callable[[Task, str], Outcome], request: Request, retries: int) -> Outcome:
    try:
        return run(request.task, request.dose)
    except Exception as failure:
        if retries < 1:
            failure.add_note(f"Raised by {_call(request)}, which was not scored.")
            raise
        _log.warning("%s raised %r; trying again.", _call(request), failure)
    return _run(run, request, retries - 1)


def _checked(outcome: object, request: Request) -> Outcome:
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


def _call(request: Request) -> str:
    return f"run({request.task.id!r}, {request.dose!r})"
