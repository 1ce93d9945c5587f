"""What calls cost, and a cap on spending that holds however many calls are in flight."""

import math
import string
import threading
from dataclasses import replace
from functools import cached_property

from memdose_distill.llm.errors import BudgetExhausted
from memdose_distill.llm.messages import ReportedUsage, Request
from memdose_distill.llm.models import MILLION, ModelInfo, look_up_model
from memdose_distill.llm.settings import CACHE_WRITE_FACTOR, ModelSettings, Price
from memdose_distill.progress import Progress
from memdose_distill.records import Usage
from memdose_dosing.errors import InputError
from memdose_dosing.scope import wants_cache_marks
from memdose_dosing.text import estimate_tokens

_LETTERS = (string.ascii_letters + " ").encode()


class Budget:
    """A cap in US dollars. Each call reserves its worst case first, then settles for its cost.

    Several clients may share one. They use only `usd`, `reserve` and `settle`, so a proxy for a
    budget in another process needs only those.
    """

    def __init__(self, usd: float | None = None) -> None:
        if usd is not None and (math.isnan(usd) or usd < 0):
            raise InputError(f"A budget of {usd} is not valid. Give US dollars, 0 or more.")
        self.usd = usd
        self._spent = 0.0
        self._reservations: list[float] = []
        self._changed = threading.Condition()

    @property
    def spent(self) -> float:
        return self._spent

    def reserve(self, usd: float, wait: float = 0.0) -> bool:
        """Set `usd` aside, waiting up to `wait` seconds for calls in flight to settle.

        Returns:
            False if it does not fit yet. Ask again: those calls may cost less than they reserved.

        Raises:
            BudgetExhausted: It would not fit even if they cost nothing.
        """
        with self._changed:
            if not self._changed.wait_for(lambda: self._fits(usd), wait):
                return False
            self._reservations.append(usd)
            return True

    def settle(self, reserved: float, spent: float) -> None:
        """End a reservation of `reserved` dollars, and count the `spent` dollars that it cost."""
        with self._changed:
            self._reservations.remove(reserved)
            self.charge(spent)

    def charge(self, usd: float) -> None:
        """Count money that was spent without a reservation."""
        with self._changed:
            self._spent += usd
            self._changed.notify_all()

    def _fits(self, usd: float) -> bool:
        if self.usd is None:
            return True
        if self._spent + usd > self.usd:
            raise BudgetExhausted(
                f"The budget of ${self.usd:g} is reached: ${self._spent:.4f} is spent and the next "
                f"call could cost ${usd:.4f}. To continue from here, run the same command again, "
                "with a larger --budget if necessary."
            )
        return self._spent + sum(self._reservations) + usd <= self.usd


def cost_at_price(
    price: Price | None, input: int, output: int, cached: int, stored: int = 0
) -> Usage:
    """Price some tokens. Of `input`, `cached` were read from the prompt cache and `stored` written.

    Without a price, the cost is unknown (`None`), and not zero.
    """
    usage = Usage(input=input, cached=cached, output=output, stored=stored)
    if price is None:
        return replace(usage, cost=None, cost_uncached=None)
    uncached = (input * price.input + output * price.output) / MILLION
    saving = cached * (0.0 if price.cached is None else price.input - price.cached)
    surcharge = stored * (CACHE_WRITE_FACTOR - 1) * price.input
    return replace(usage, cost=uncached + (surcharge - saving) / MILLION, cost_uncached=uncached)


def cost_from_table(model: ModelInfo, input: int, output: int, cached: int, stored: int) -> Usage:
    """Like `cost_at_price`, for one call at litellm's prices, which depend on the prompt's size."""
    usage = cost_at_price(None, input, output, cached, stored)
    if model.price is None:
        return usage
    base = model.token_price("input_cost_per_token", input)
    uncached = input * base + output * model.token_price("output_cost_per_token", input)
    cost = (
        uncached
        + cached * (model.token_price("cache_read_input_token_cost", input, base) - base)
        + stored * (model.token_price("cache_creation_input_token_cost", input, base) - base)
    )
    return replace(usage, cost=cost, cost_uncached=uncached)


class CostTracker:
    """Adds up what one model's calls used, and says how much the next call could cost."""

    def __init__(self, settings: ModelSettings, progress: Progress) -> None:
        self.total = Usage()
        self._settings, self._progress = settings, progress
        self._highest_overrun = 0.0
        """The cost of the most expensive call that exceeded its own upper bound."""
        self._noted_estimates = False
        self._lock = threading.Lock()

    @cached_property
    def model(self) -> ModelInfo:
        """Looked up on first use, because loading litellm takes seconds."""
        return look_up_model(self._settings)

    @property
    def price(self) -> Price | None:
        return self._settings.price or self.model.price

    def worst_case(self, request: Request) -> float:
        """The dollars to reserve for a request."""
        return max(self._upper_bound(request), self._highest_overrun)

    def record(self, request: Request, reported: ReportedUsage, reply_text: str) -> Usage:
        """Add one billed response to the total, and return its usage."""
        input = reported.input or estimate_tokens(request.prompt_text())
        output = reported.output or estimate_tokens(reply_text)
        cached = min(reported.cache_reads, input)
        computed = self._cost(input, output, cached, min(reported.cache_writes, input - cached))
        usage = replace(self._with_best_known_cost(computed, reported), calls=1)
        with self._lock:
            self.total += usage
            if usage.cost and usage.cost > self._upper_bound(request):
                self._highest_overrun = max(self._highest_overrun, usage.cost)
            if (input, output) != (reported.input, reported.output) and not self._noted_estimates:
                self._noted_estimates = True
                self._progress.note(
                    f"{self._settings.name} does not report its tokens, so they and their cost "
                    "are estimates (characters / 4)."
                )
        return usage

    def _with_best_known_cost(self, usage: Usage, reported: ReportedUsage) -> Usage:
        """Prefer the provider's own figure, then the user's price, then litellm's figure."""
        cost = reported.provider_cost
        # litellm would price the user's own server by whatever model name it answers with.
        trust_litellm = self.model.price or self.model.provider == "azure"
        if cost is None and trust_litellm and reported.input and not self._settings.price:
            cost = reported.litellm_cost
        if cost is None:
            return usage
        uncached = None if usage.cached or usage.stored else cost
        if usage.cost and usage.cost_uncached:
            uncached = cost * (usage.cost_uncached / usage.cost)
        from_provider = int(reported.provider_cost is not None)
        return replace(usage, cost=cost, cost_uncached=uncached, reported=from_provider)

    def _upper_bound(self, request: Request) -> float:
        # Count one token for two letters, and one for every other byte. Words take a token for
        # about four letters, but digits and other scripts can take one for each byte.
        prompt = request.prompt_text().encode(errors="replace")
        input = (len(prompt) + len(prompt.translate(None, _LETTERS))) // 2
        writes_cache = wants_cache_marks(self._settings.name) or self.total.stored
        stored = input if writes_cache or not self._settings.price else 0
        return max(self._cost(input, request.max_tokens, 0, n).cost or 0.0 for n in (0, stored))

    def _cost(self, input: int, output: int, cached: int, stored: int) -> Usage:
        if self._settings.price:
            return cost_at_price(self._settings.price, input, output, cached, stored)
        return cost_from_table(self.model, input, output, cached, stored)
