"""One attempt at a request: it waits for its turn and its money, and ends when the job does."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass, field, replace
from functools import partial

from distill.gateway.bill import Bill
from distill.gateway.budget import Budget
from distill.gateway.endpoint import Endpoint
from distill.gateway.errors import BudgetExhausted, JobStopped, ProviderDown
from distill.gateway.faults import Fault
from distill.gateway.patience import Patience
from distill.gateway.records import Metered, Reply, Request
from distill.gateway.room import halved
from distill.gateway.throttle import Throttle
from distill.progress import Progress

TICK = 0.2
"""Seconds between looks at whether the job has been stopped."""
_WORTH_A_NOTE = 10.0
_OVERDUE = 10
"""Times the slowest reply so far. A longer silence is not put down to a queue."""
_TOKENS_A_SECOND = 60
"""A reply with room for more than this pace fits into the usual time-out gets longer."""


@dataclass(kw_only=True)
class Line:
    """What all the threads that call one model share."""

    endpoint: Endpoint
    bill: Bill
    budget: Budget
    throttle: Throttle
    patience: Patience
    progress: Progress
    closed: threading.Event
    timeout: float
    ping: Request
    """A request so small and plain that only a provider in trouble fails it."""
    stretches: bool
    """Whether the time-out is the usual one, which a long reply may exceed."""
    watches: bool
    """Whether to look into a long silence, rather than wait for the time-out."""

    answered_at: float | None = None
    _down: str = ""
    _hung: bool = False
    _slowest: float = 0.0
    _unanswered_since: float | None = None
    _said_slow: bool = False
    _watched_at: float = 0.0
    _watching: threading.Lock = field(default_factory=threading.Lock)

    def attempt(self, request: Request) -> Reply:
        """Raises `Fault` only where another attempt, or another request, could work."""
        self._until(lambda: self.throttle.enter(TICK))
        started = time.monotonic()
        self._unanswered_since = self._unanswered_since or started
        needed = request.max_tokens / _TOKENS_A_SECOND if self.stretches else 0.0
        try:
            reply = self._paid(request, max(self.timeout, needed))
        except Fault as fault:
            if fault.cause != "timeout":  # a refusal is no silence
                self._unanswered_since = None
            self._heed(fault)
            raise
        else:
            self.throttle.answered()
        finally:
            self.throttle.leave()
        self.answered_at, self._unanswered_since = time.monotonic(), None
        self._slowest = max(self._slowest, self.answered_at - started)
        return reply

    def answered_since(self, moment: float) -> bool:
        return self.answered_at is not None and self.answered_at >= moment

    def sleep(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            self._check()
            self.closed.wait(min(TICK, left))

    def stop(self, what: str, advice: str = "Check the provider") -> ProviderDown:
        """No request starts after this. Those in flight are paid for, and may finish."""
        self._down = self._down or (
            f"{self.endpoint.label} {what}. {advice}, then run the same command again."
        )
        return ProviderDown(self._down)

    def _heed(self, fault: Fault) -> None:
        asked = fault.retry_after or 0.0
        if fault.cause == "context":
            return
        if fault.status == 401:
            raise self.stop(f"refused the key ({fault})", "Check the provider's key variable")
        if fault.status == 404:
            raise self.stop(f"was not found ({fault})", self._naming_advice())
        if fault.cause == "fatal":
            raise self.stop(f"refused the account ({fault})", "Check its credit")
        if asked > self.patience.longest_wait:
            raise self.stop(f"asks for a wait of {asked:.0f} s ({fault})", "Wait that long")
        if asked >= _WORTH_A_NOTE and not self.throttle.paused:
            self.progress.note(f"Waiting {asked:.0f} s, as {self.endpoint.name} asks.")
        if fault.cause == "limited":
            # Once anything has worked, wait long enough for a limit by the minute to lapse.
            allowed = self.patience.outage * (4 / 3 if self.answered_at is None else 3)
            if (refused := self.throttle.limited(asked)) > allowed:
                raise self.stop(
                    f"has refused every request for {refused:.0f} s ({fault})",
                    "Check the account's rate limits",
                )

    def _naming_advice(self) -> str:
        name = self.endpoint.name
        if self.endpoint.api_base and name.startswith("openai/"):
            return (
                f"The prefix openai/ is not sent: if the server's own name for the model is {name}"
                f", give --model hosted_vllm/{name}. Otherwise check --model and --api-base"
            )
        return "Check --model and --api-base"

    def _paid(self, wanted: Request, timeout: float) -> Reply:
        request, reserved, short = self._reserve(wanted)
        spent = 0.0
        try:
            self._check()
            reply, metered = self._await(request, timeout)
            written = reply.text + "".join(call.name + call.raw for call in reply.tool_calls)
            usage = self.bill.record(request, metered, written)
            spent = usage.cost or 0.0
        except Fault as fault:
            if fault.metered.input or fault.metered.output or fault.metered.reported_cost:
                fault.usage = self.bill.record(request, fault.metered, "")
                spent = fault.usage.cost or 0.0
            elif fault.cause == "timeout":
                spent = reserved  # the provider may finish it, and bill it
            raise
        finally:
            self.budget.settle(reserved, spent)
        if usage.cost is None and self.budget.usd is not None:
            raise self.stop("reports no cost, so the budget cannot be kept", "Give --price IN,OUT")
        # Some servers say `stop` for a reply that thinking has filled.
        if reply.is_empty and metered.output >= request.max_tokens:
            reply = replace(reply, finish_reason="length")
        if short and reply.finish_reason == "length" and not wanted.is_probe:
            raise short
        return replace(reply, usage=usage, limit=request.max_tokens)

    def _reserve(self, request: Request) -> tuple[Request, float, BudgetExhausted | None]:
        """Near the budget's end, a reply gets the room that is left to pay for."""
        short = None
        while True:
            worst = 0.0 if self.budget.usd is None else self.bill.worst_case(request)
            try:
                self._until(partial(self.budget.reserve, worst, TICK))
            except BudgetExhausted as error:
                if not request.spare:
                    raise
                request, short = halved(request), short or error
            else:
                return request, worst, short

    def _await(self, request: Request, timeout: float) -> tuple[Reply, Metered]:
        """The request runs in a thread of its own, so that the caller can walk away from it."""
        future: Future[tuple[Reply, Metered]] = Future()

        def send() -> None:
            try:
                future.set_result(self.endpoint.send(request, timeout))
            except Exception as error:  # noqa: BLE001 - raised again in the caller's thread
                future.set_exception(error)

        threading.Thread(target=send, daemon=True).start()
        started = time.monotonic()
        while not wait([future], TICK).done:
            if self.closed.is_set() or self._hung:
                self._check()
            now = time.monotonic()
            # The client's own limit is for each read, which a trickle of bytes never reaches.
            if now - started > timeout + 5:
                raise Fault("timeout", f"no reply in {timeout:g} s")
            waiting_since = self._unanswered_since or started  # a retry does not end the silence
            quiet = now - max(waiting_since, self.answered_at or 0.0, self._watched_at)
            if self.watches and quiet > self.patience.outage and self._watching.acquire(False):
                threading.Thread(target=self._watch, daemon=True).start()
        return future.result()

    def _watch(self) -> None:
        """After a long silence, find out whether the provider is slow or hung."""
        asked_at, outage = time.monotonic(), self.patience.outage
        silence = asked_at - (self._unanswered_since or self.answered_at or asked_at - outage)
        usual = self.timeout if self.answered_at is None else _OVERDUE * self._slowest
        try:
            if silence > min(usual, self.timeout) or not self.endpoint.lists_models(outage / 10):
                self._paid(self.ping, 0.6 * outage)  # a minute in all, less the start-up
            elif not self._said_slow:
                self._said_slow = True
                self.progress.note(
                    f"{self.endpoint.label} is up, but has not replied for {silence:.0f} s. "
                    f"Waiting, since it may be slow: --request-timeout is {self.timeout:g} s."
                )
        except Fault as fault:
            if fault.cause == "timeout" and not self.answered_since(asked_at):
                self.stop(
                    "has stopped answering",
                    "Check it (if it is only slow, give --request-timeout 600 or more)",
                )
                self._hung = True
        except JobStopped:
            pass  # the waiting callers meet the same stop themselves
        finally:
            self._watched_at = time.monotonic()
            self._watching.release()

    def _until(self, ready: Callable[[], bool]) -> None:
        self._check()
        while not ready():
            self._check()

    def _check(self) -> None:
        if self._down:
            raise ProviderDown(self._down)
        if self.closed.is_set():
            raise JobStopped("The job was stopped. Run the same command again to resume.")
