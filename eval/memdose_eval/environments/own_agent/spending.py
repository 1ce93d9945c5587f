"""Keeps an agent that makes its own model calls within the budget.

memdose sees what an episode cost only afterwards. So the first episode at each dose runs alone,
and each later one starts only if the budget has room for it and for all those in flight, each
counted at twice the dearest so far. No more run at once than have finished, so that one cheap
episode does not start many dear ones.
"""

import logging
import threading
from collections.abc import Callable

from distill.gateway.budget import Budget
from distill.gateway.errors import BudgetExhausted, JobStopped
from memdose_eval.episodes.environment import Attempt, EpisodeError

_HEADROOM = 2
_LEAST = 1e-9
"""Reserved while no cost is known, so that a budget that is used up starts nothing."""


class Spending:
    def __init__(self, budget: Budget | None) -> None:
        self._budget = budget or Budget()
        self._changed = threading.Condition()
        self._in_flight = self._finished = 0
        self._dearest = 0.0
        self._measured: set[str] = set()
        self._probing = False
        self._unknown = False

    def run(self, dose: str, episode: Callable[[], Attempt]) -> Attempt:
        reserved = self._admit(dose)
        cost: float | None = 0.0
        finished = False
        try:
            attempt = episode()
            cost, finished = attempt.usage.cost if attempt.usage else None, True
            return attempt
        except EpisodeError:
            cost = self._dearest  # it may have spent before it broke, and cannot say
            raise
        finally:
            with self._changed:
                self._budget.settle(reserved, cost or 0.0)
                self._unknown |= cost is None
                self._dearest = max(self._dearest, cost or 0.0)
                self._measured |= {dose} if finished else set()
                self._finished += finished
                self._in_flight -= 1
                self._probing = False
                self._report_excess()
                self._changed.notify_all()

    def _admit(self, dose: str) -> float:
        capped = self._budget.usd is not None
        with self._changed:
            while True:
                if capped and self._unknown:
                    raise JobStopped(
                        "--budget cannot be held, because the agent's cost is unknown. Have it "
                        "report `cost`, or `tokens` as {input, output} for a model with a known "
                        "price (see --price); or run without --budget."
                    )
                first = capped and dose not in self._measured
                reserved = max(_HEADROOM * self._dearest, _LEAST)
                early = capped and self._in_flight >= self._finished
                waits = self._in_flight and (first or self._probing or early)
                if not waits and self._reserve(reserved):
                    self._in_flight += 1
                    self._probing = first
                    return reserved
                self._changed.wait(1.0)  # others that share the budget do not notify us

    def _reserve(self, usd: float) -> bool:
        try:
            return self._budget.reserve(usd)
        except BudgetExhausted:
            raise BudgetExhausted(
                f"The budget of ${self._budget.usd:g} is reached: ${self._budget.spent:.4f} is "
                f"spent, and an episode needs room for ${usd:.4f} (twice the dearest so far). Run "
                "the same command again, with a larger --budget if need be, to go on from here."
            ) from None

    def _report_excess(self) -> None:
        cap, spent = self._budget.usd, self._budget.spent
        if cap is not None and spent > cap + _LEAST and not self._in_flight:
            logging.getLogger("memdose").warning(
                "The agent spent $%.4f, which is over the budget of $%g: it makes its own calls, "
                "and an episode's cost is known only when it has ended.",
                spent,
                cap,
            )
