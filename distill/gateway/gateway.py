"""The gateway: everything that memdose asks of a model goes through one of these."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypedDict, Unpack

from distill.gateway.bill import Bill
from distill.gateway.budget import Budget
from distill.gateway.caller import Caller
from distill.gateway.catalogue import cost_at_price, load_litellm
from distill.gateway.errors import ContextExceeded, JobStopped, ModelError
from distill.gateway.line import Line
from distill.gateway.patience import Patience
from distill.gateway.records import Reply, Request
from distill.gateway.room import Room, prompt_of
from distill.gateway.route import (
    check_address,
    context_window,
    keeps_own_temperature,
    open_endpoint,
)
from distill.gateway.settings import ModelSettings, Price
from distill.gateway.throttle import Throttle
from distill.gateway.whole import WholeReplies
from distill.progress import SILENT, Progress
from distill.usage import Usage
from dosing.errors import InputError, MemdoseError
from dosing.tokens import estimate_tokens

__all__ = ["Gateway", "Patience", "Reply", "open_gateway"]

LOCAL_TIMEOUT = 3600.0
"""Replaces the default for `local/` models: a long prompt takes minutes on a few cores."""

_CHECK = [{"role": "user", "content": "This is a check of the connection. Reply with OK."}]
_PING = [{"role": "user", "content": "Reply with OK."}]


class Options(TypedDict, total=False):
    temperature: float | None
    """0 if it is not given."""
    stop: Sequence[str] | None
    schema: Mapping[str, Any] | None
    """A JSON Schema. Not every server enforces one, so check the reply."""
    seed: int | None
    tools: Sequence[Mapping[str, Any]]
    """In OpenAI's form, whatever the provider."""
    extra: Mapping[str, Any] | None
    """More fields for the request's body."""


@dataclass(frozen=True, slots=True)
class _Connection:
    caller: Caller
    whole: WholeReplies


class Gateway:
    """Safe to use from many threads. Made by `open_gateway`."""

    def __init__(
        self, settings: ModelSettings, budget: Budget, progress: Progress, patience: Patience
    ) -> None:
        self.settings, self.budget = settings, budget
        self._progress, self._patience = progress, patience
        self._bill = Bill(settings, progress)
        self._connection: _Connection | MemdoseError | None = None
        self._checked = settings.is_local
        self._connecting, self._checking = threading.Lock(), threading.Lock()
        self._closed = threading.Event()
        self._servers = ExitStack()

    @property
    def concurrency(self) -> int:
        from distill.gateway.local import slots

        return slots() if self.settings.is_local else self.settings.concurrency

    @property
    def context_window(self) -> int | None:
        # Where the user gave it, litellm need not be loaded.
        return self.settings.context or context_window(self.settings, self._bill.listing)

    @property
    def keeps_own_temperature(self) -> bool:
        return keeps_own_temperature(self.settings, self._bill.listing)

    @property
    def price(self) -> Price | None:
        return self._bill.price

    @property
    def knows_cost(self) -> bool:
        return self.price is not None or self._bill.listing.reports_cost

    @property
    def bill(self) -> Usage:
        """The sum over every call that was billed."""
        return self._bill.total

    def priced(self, input: int, output: int, cached: int = 0) -> Usage:
        """What so many tokens would cost, for estimates. It counts no calls."""
        return cost_at_price(self.price, input, output, cached)

    def repriced(self, usage: Usage) -> Usage:
        """Saved usage at the user's price, unless the provider itself said what it cost."""
        if usage.cost is not None and (usage.reported or self.settings.price is None):
            return usage
        priced = cost_at_price(self.price, usage.input, usage.output, usage.cached, usage.stored)
        return replace(priced, calls=usage.calls)

    def prompt_room(self, max_tokens: int) -> int | None:
        """The tokens that a prompt may hold, beside an answer of this size and its thinking."""
        return self._room.for_prompt(max_tokens)

    def check(self) -> None:
        """One small request, once: a wrong key, name or argument stops the job before it spends."""
        caller = self._connect().caller
        with self._checking:
            if not self._checked:
                try:
                    caller.call(self._room.for_ping(self._request(_CHECK, 16, {})))
                except ModelError as error:
                    raise caller.stop(
                        f"failed a first small request ({error})", "Check it"
                    ) from None
                self._checked = True

    def complete(
        self, messages: Sequence[Mapping[str, Any]], *, max_tokens: int, **options: Unpack[Options]
    ) -> Reply:
        """One reply, as it came. `max_tokens` is for the answer: room to think is added.

        Raises `ModelError` if this call failed, and `JobStopped` if no other should be made.
        """
        caller = self._connect().caller
        return caller.call(self._room.give(self._request(messages, max_tokens, options)))

    def answer(
        self,
        messages: Sequence[Mapping[str, Any]],
        *,
        max_tokens: int,
        enough: Callable[[str], bool] | None = None,
        **options: Unpack[Options],
    ) -> Reply:
        """As `complete`, after the `check`, and a cut-off or empty reply is retried or raised.

        `enough` says whether the text of a cut-off reply will do. A local model that rambles on
        to its limit has no fault but its own, so that reply is returned.
        """
        self.check()
        return self._connect().whole.get(self._request(messages, max_tokens, options), enough)

    def note_bill(self) -> None:
        """Episodes' costs leave out the check, probes and episodes that were lost."""
        bill = self.bill
        if bill.cost:
            self._progress.note(
                f"In all, this command spent ${bill.cost:.4f} on {bill.calls:,} "
                f"call{'s' * (bill.calls > 1)} to {self.settings.name}."
            )

    def close(self) -> None:
        """Every thread in `complete` raises `JobStopped` at once, leaving its request behind."""
        self._closed.set()
        self._servers.close()

    @cached_property
    def _room(self) -> Room:
        return Room(self.settings, self._bill.listing, self.context_window)

    def _request(
        self, messages: Sequence[Mapping[str, Any]], max_tokens: int, options: Options
    ) -> Request:
        temperature, stop = options.get("temperature", 0.0), options.get("stop")
        request = Request(
            messages=[dict(message) for message in messages],
            max_tokens=max_tokens,
            temperature=None if temperature == 0 and self.keeps_own_temperature else temperature,
            stop=[stop] if isinstance(stop, str) else stop or (),
            schema=options.get("schema"),
            seed=options.get("seed"),
            tools=options.get("tools", ()),
            extra=options.get("extra") or {},
        )
        window = self.context_window if self._bill.listing.is_ollama else None
        if window and estimate_tokens(prompt_of(request)) > window:  # Ollama would cut it silently
            raise ContextExceeded(
                f"The prompt is too long for the {window:,} tokens of {self.settings.name}. "
                "Give a larger --context."
            )
        return request

    def _connect(self) -> _Connection:
        with self._connecting:
            if self._closed.is_set():
                raise JobStopped("The gateway is closed.")
            if self._connection is None:
                try:
                    caller = Caller(self._new_line(), self._room)
                    whole = WholeReplies(caller, self._room, self.settings, self._progress)
                    self._connection = _Connection(caller, whole)
                except MemdoseError as error:
                    self._connection = error  # so that each thread does not try again
            if isinstance(self._connection, MemdoseError):
                raise self._connection
            return self._connection

    def _new_line(self) -> Line:
        timeout, usual = self.settings.timeout, ModelSettings("").timeout
        if self.settings.is_local and timeout == usual:
            timeout = LOCAL_TIMEOUT
        load_litellm()  # here, so that its import does not count against a request's time
        endpoint = open_endpoint(self.settings, self._bill.listing, self._servers, self._progress)
        if self._closed.is_set():  # closed while a local model was loading
            self._servers.close()
        return Line(
            endpoint=endpoint,
            bill=self._bill,
            budget=self.budget,
            throttle=Throttle(self.concurrency, self._patience.first_wait),
            patience=self._patience,
            progress=self._progress,
            closed=self._closed,
            timeout=timeout,
            ping=self._room.for_ping(Request(messages=_PING, max_tokens=16)),
            stretches=timeout == usual,
            watches=timeout <= usual,  # a longer one says that the model is known to be slow
        )


@contextmanager
def open_gateway(
    settings: ModelSettings,
    budget: Budget | None = None,
    progress: Progress = SILENT,
    patience: Patience | None = None,
) -> Iterator[Gateway]:
    """The key is checked, and a local model started, only by the first call."""
    check_address(settings.api_base)
    gateway = Gateway(settings, budget or Budget(), progress, patience or Patience())
    if gateway.budget.usd is not None and not gateway.knows_cost:
        raise InputError(
            f"The price of {settings.name} is not known, so a budget cannot be kept. Give "
            "--price IN,OUT in US dollars for a million tokens, or leave out --budget."
        )
    try:
        yield gateway
    finally:
        gateway.close()
