"""What a model's calls used and cost, and the most that the next one could cost."""

import string
import threading
from dataclasses import replace
from functools import cached_property

from distill.gateway.catalogue import Listing, cost_as_listed, cost_at_price, look_up
from distill.gateway.records import Metered, Request
from distill.gateway.room import prompt_of
from distill.gateway.settings import ModelSettings, Price
from distill.progress import Progress
from distill.usage import Usage
from dosing.models import wants_cache_marks
from dosing.tokens import estimate_tokens

_LETTERS = (string.ascii_letters + " ").encode()


class Bill:
    def __init__(self, settings: ModelSettings, progress: Progress) -> None:
        self._settings, self._progress = settings, progress
        self.total = Usage()
        self._dearest_surprise = 0.0
        self._estimated = False
        self._lock = threading.Lock()

    @cached_property
    def listing(self) -> Listing:
        return look_up(self._settings)

    @property
    def price(self) -> Price | None:
        return self._settings.price or self.listing.price

    def worst_case(self, request: Request) -> float:
        """Raised to match if the provider has ever counted more than was thought possible."""
        return max(self._bound(request), self._dearest_surprise)

    def record(self, request: Request, metered: Metered, written_text: str) -> Usage:
        given = metered.input or estimate_tokens(prompt_of(request))
        written = metered.output or estimate_tokens(written_text)
        cached = min(metered.cached, given)
        counted = self._cost(given, written, cached, min(metered.stored, given - cached))
        usage = replace(self._as_billed(counted, metered), calls=1)
        with self._lock:
            self.total += usage
            if usage.cost and usage.cost > self._bound(request):
                self._dearest_surprise = max(self._dearest_surprise, usage.cost)
            if (given, written) != (metered.input, metered.output) and not self._estimated:
                self._estimated = True
                self._progress.note(
                    f"{self._settings.name} does not report its tokens, so they and their cost "
                    "are estimates (characters / 4)."
                )
        return usage

    def _as_billed(self, usage: Usage, metered: Metered) -> Usage:
        """The provider's own figure comes first, then the user's price, then litellm's."""
        cost = metered.reported_cost
        # litellm would price a server of one's own by whatever name it answers with.
        listed = self.listing.price or self.listing.provider == "azure"
        if cost is None and listed and metered.input and not self._settings.price:
            cost = metered.listed_cost
        if cost is None:
            return usage
        uncached = None if usage.cached or usage.stored else cost
        if usage.cost and usage.cost_uncached:
            uncached = cost * (usage.cost_uncached / usage.cost)
        reported = int(metered.reported_cost is not None)
        return replace(usage, cost=cost, cost_uncached=uncached, reported=reported)

    def _bound(self, request: Request) -> float:
        # Words take a token for about four letters; digits and other scripts, up to one a byte.
        data = prompt_of(request).encode(errors="replace")
        given = (len(data) + len(data.translate(None, _LETTERS))) // 2
        writes = wants_cache_marks(self._settings.name) or self.total.stored
        stored = given if writes or not self._settings.price else 0
        return max(self._cost(given, request.max_tokens, 0, n).cost or 0.0 for n in (0, stored))

    def _cost(self, given: int, written: int, cached: int, stored: int) -> Usage:
        if self._settings.price:
            return cost_at_price(self._settings.price, given, written, cached, stored)
        return cost_as_listed(self.listing, given, written, cached, stored)
