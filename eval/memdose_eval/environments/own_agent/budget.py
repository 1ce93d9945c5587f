"""Keep an agent that makes its own model calls within the budget.

memdose learns what an episode cost only afterwards. So the first episode at each dose runs alone.
A later one starts only if the budget has room for it and for all that are running, each counted at
a multiple of the most expensive so far. No more run at once than have finished, so that one cheap
episode does not start many expensive ones.
"""

import logging
import threading
from collections.abc import Callable

from memdose_distill.llm.budget import Budget
from memdose_distill.llm.errors import BudgetExhausted, JobStopped
from memdose_eval.episodes import limits
from memdose_eval.episodes.protocol import Attempt, EpisodeError

_MIN_RESERVATION = 1e-9
"""Reserved while no cost is known, so that a budget that is used up starts nothing."""


class EpisodeBudget:
    """Decides when an episode may start. Its methods may be called from any thread."""

    def __init__(self, budget: Budget | None) -> None:
        self._budget = budget or Budget()
        self._changed = threading.Condition()
        self._running = self._finished = 0
        self._highest_cost = 0.0
        self._measured_doses: set[str] = set()
        self._first_of_dose_running = False
        self._cost_unknown = False

    def run(self, dose: str, episode: Callable[[], Attempt]) -> Attempt:
        """Wait for room in the budget, run the episode, and charge its cost."""
        reserved = self._admit(dose)
        cost: float | None = 0.0
        finished = False
        try:
            attempt = episode()
            cost, finished = attempt.usage.cost if attempt.usage else None, True
            return attempt
        except EpisodeError:
            cost = self._highest_cost  # it may have spent before it failed, and cannot say
            raise
        finally:
            with self._changed:
                self._budget.settle(reserved, cost or 0.0)
                self._cost_unknown |= cost is None
                self._highest_cost = max(self._highest_cost, cost or 0.0)
                self._measured_doses |= {dose} if finished else set()
                self._finished += finished
                self._running -= 1
                self._first_of_dose_running = False
                self._warn_if_over()
                self._changed.notify_all()

    def _admit(self, dose: str) -> float:
        """Wait until an episode may start, and return the dollars reserved for it."""
        capped = self._budget.usd is not None
        with self._changed:
            while True:
                if capped and self._cost_unknown:
                    raise JobStopped(
                        "--budget cannot be held, because the agent's cost is unknown. Have it "
                        "report `cost`, or `tokens` as {input, output} for a model with a known "
                        "price (see --price); or run without --budget."
                    )
                first = capped and dose not in self._measured_doses
                reserved = max(limits.BUDGET_HEADROOM * self._highest_cost, _MIN_RESERVATION)
                at_limit = capped and self._running >= self._finished
                must_wait = self._running and (first or self._first_of_dose_running or at_limit)
                if not must_wait and self._reserve(reserved):
                    self._running += 1
                    self._first_of_dose_running = first
                    return reserved
                self._changed.wait(1.0)  # others that share the budget do not notify us

    def _reserve(self, usd: float) -> bool:
        try:
            return self._budget.reserve(usd)
        except BudgetExhausted:
            raise BudgetExhausted(
                f"The budget of ${self._budget.usd:g} is reached: ${self._budget.spent:.4f} is "
                f"spent, and an episode needs room for ${usd:.4f} ({limits.BUDGET_HEADROOM} times "
                "the most expensive so far). To go on from here, run the same command again, with "
                "a larger --budget if need be."
            ) from None

    def _warn_if_over(self) -> None:
        cap, spent = self._budget.usd, self._budget.spent
        if cap is not None and spent > cap + _MIN_RESERVATION and not self._running:
            logging.getLogger("memdose").warning(
                "The agent spent $%.4f, which is over the budget of $%g: it makes its own calls, "
                "and an episode's cost is known only when it has ended.",
                spent,
                cap,
            )
