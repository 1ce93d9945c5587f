"""The gateway: everything that memdose asks of a model goes through one of these."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any
from urllib.parse import urlsplit

from distill.gateway.bill import Bill
from distill.gateway.budget import Budget
from distill.gateway.caller import Caller
from distill.gateway.catalogue import cost_at_price, load_litellm, missing_keys
from distill.gateway.endpoint import Endpoint, Request
from distill.gateway.errors import JobStopped
from distill.gateway.line import Line, Reply
from distill.gateway.patience import Patience
from distill.gateway.settings import ModelSettings, Price
from distill.gateway.throttle import Throttle
from distill.progress import SILENT, Progress
from distill.usage import Usage
from dosing.errors import InputError, MemdoseError

__all__ = ["Gateway", "Patience", "Reply", "open_gateway"]

THINKING_TOKENS = 8000
"""Reasoning counts against `max_tokens`, so a model that reasons gets this much more."""

LOCAL_TIMEOUT = 3600.0
"""Replaces the default for `local/` models: a long prompt takes minutes on a few cores."""


class Gateway:
    """Safe to use from many threads. Made by `open_gateway`."""

    def __init__(
        self, settings: ModelSettings, budget: Budget, progress: Progress, patience: Patience
    ) -> None:
        self.settings, self.budget = settings, budget
        self._progress, self._patience = progress, patience
        self._bill = Bill(settings, progress)
        self._caller: Caller | MemdoseError | None = None
        self._connecting = threading.Lock()
        self._closed = threading.Event()
        self._servers = ExitStack()

    @property
    def concurrency(self) -> int:
        from distill.gateway.local import slots

        return slots() if self.settings.is_local else self.settings.concurrency

    @property
    def context_window(self) -> int | None:
        if self.settings.context:
            return self.settings.context
        if self.settings.is_local:
            from distill.gateway.local import DEFAULT_CONTEXT

            return DEFAULT_CONTEXT
        window = self._bill.listing.row.get("max_input_tokens")
        return int(window) if window else None

    @property
    def price(self) -> Price | None:
        return self._bill.price

    @property
    def bill(self) -> Usage:
        """The sum over every call that was answered."""
        return self._bill.total

    def priced(self, input: int, output: int, cached: int = 0) -> Usage:
        """What so many tokens would cost, for estimates. It counts no calls."""
        return cost_at_price(self.price, input, output, cached)

    def complete(
        self,
        messages: Sequence[Mapping[str, Any]],
        *,
        max_tokens: int,
        temperature: float | None = 0.0,
        stop: Sequence[str] | None = None,
        schema: Mapping[str, Any] | None = None,
        seed: int | None = None,
    ) -> Reply:
        """Raises `ModelError` if this call failed, and `JobStopped` if no other should be made.

        `schema` is a JSON Schema. Not every server enforces one, so check the reply.
        """
        caller = self._connect()
        request = Request(
            messages=[dict(message) for message in messages],
            max_tokens=self._with_room_to_think(max_tokens),
            temperature=temperature,
            stop=[stop] if isinstance(stop, str) else stop or (),
            schema=schema,
            seed=seed,
        )
        return caller.call(request)

    def close(self) -> None:
        """Every thread in `complete` raises `JobStopped` at once, leaving its request behind."""
        self._closed.set()
        self._servers.close()

    def _with_room_to_think(self, max_tokens: int) -> int:
        row = self._bill.listing.row
        if row.get("supports_reasoning") and "claude" not in self.settings.name:
            max_tokens += THINKING_TOKENS  # Claude reasons only when asked to
        return min(max_tokens, row.get("max_output_tokens") or max_tokens)

    def _connect(self) -> Caller:
        with self._connecting:
            if self._closed.is_set():
                raise JobStopped("The gateway is closed.")
            if self._caller is None:
                try:
                    self._caller = self._new_caller()
                except MemdoseError as error:
                    self._caller = error  # so that each thread does not try again
            if isinstance(self._caller, MemdoseError):
                raise self._caller
            return self._caller

    def _new_caller(self) -> Caller:
        timeout, usual = self.settings.timeout, ModelSettings("").timeout
        if self.settings.is_local and timeout == usual:
            timeout = LOCAL_TIMEOUT
        load_litellm()  # here, so that its import does not count against a request's time
        ping = [{"role": "user", "content": "Reply with OK."}]
        line = Line(
            endpoint=self._endpoint(),
            bill=self._bill,
            budget=self.budget,
            throttle=Throttle(self.concurrency, self._patience.first_wait),
            patience=self._patience,
            progress=self._progress,
            closed=self._closed,
            timeout=timeout,
            ping=Request(messages=ping, max_tokens=self._with_room_to_think(16)),
            watches=timeout <= usual,  # a longer one says that the model is known to be slow
        )
        return Caller(line)

    def _endpoint(self) -> Endpoint:
        settings, listing = self.settings, self._bill.listing
        if settings.is_local:
            from distill.gateway.local import serve

            server = self._servers.enter_context(
                serve(settings.name, settings.context, self._progress)
            )
            if self._closed.is_set():  # closed while the model was loading
                self._servers.close()
            return Endpoint(settings.name, "openai", server.api_base, True, self._progress)
        missing = missing_keys(settings, listing)
        if missing and not settings.api_base:
            raise InputError(
                f"{settings.name} needs a key: set {' or '.join(missing)}. For a server of your "
                "own give --api-base, or use a local/ model, which needs none."
            )
        return Endpoint(
            settings.name, listing.provider, settings.api_base, bool(missing), self._progress
        )


@contextmanager
def open_gateway(
    settings: ModelSettings,
    budget: Budget | None = None,
    progress: Progress = SILENT,
    patience: Patience | None = None,
) -> Iterator[Gateway]:
    """The key is checked, and a local model started, only by the first `complete`."""
    _check_address(settings.api_base)
    gateway = Gateway(settings, budget or Budget(), progress, patience or Patience())
    if gateway.budget.usd is not None and gateway.price is None:
        raise InputError(
            f"The price of {settings.name} is not known, so a budget cannot be kept. Give "
            "--price IN,OUT in US dollars for a million tokens, or leave out --budget."
        )
    try:
        yield gateway
    finally:
        gateway.close()


def _check_address(api_base: str | None) -> None:
    if api_base is None:
        return
    try:
        parts = urlsplit(api_base)
        usable = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise InputError("--api-base is not a URL. Give one like http://localhost:8000/v1.")
