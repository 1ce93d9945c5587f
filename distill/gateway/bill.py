"""What a model's calls used and cost, and the most that the next one could cost."""

import json
import string
import threading
from dataclasses import replace
from functools import cached_property

from distill.gateway.catalogue import Listing, cost_as_listed, cost_at_price, look_up
from distill.gateway.endpoint import Answer, Request
from distill.gateway.settings import ModelSettings, Price
from distill.progress import Progress
from distill.usage import Usage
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

    def record(self, request: Request, answer: Answer) -> Usage:
        given = answer.input or estimate_tokens(_prompt(request))
        written = answer.output or estimate_tokens(answer.text)
        cached = min(answer.cached, given)
        usage = replace(self._cost(given, written, cached, answer.stored), calls=1)
        with self._lock:
            self.total += usage
            if usage.cost and usage.cost > self._bound(request):
                self._dearest_surprise = max(self._dearest_surprise, usage.cost)
            if (given, written) != (answer.input, answer.output) and not self._estimated:
                self._estimated = True
                self._progress.note(
                    f"{self._settings.name} does not report its tokens, so they and their cost "
                    "are estimates (characters / 4)."
                )
        return usage

    def _bound(self, request: Request) -> float:
        # Words take a token for about four letters; digits and other scripts, up to one a byte.
        data = _prompt(request).encode(errors="replace")
        given = (len(data) + len(data.translate(None, _LETTERS))) // 2
        return max(
            self._cost(given, request.max_tokens, 0, stored).cost or 0.0 for stored in (0, given)
        )

    def _cost(self, given: int, written: int, cached: int, stored: int) -> Usage:
        if self._settings.price:
            return cost_at_price(self._settings.price, given, written, cached)
        return cost_as_listed(self.listing, given, written, cached, stored)


def _prompt(request: Request) -> str:
    return json.dumps([request.messages, request.schema or ""], ensure_ascii=False)
