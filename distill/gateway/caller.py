"""Gets one request answered: retries it, and tells a bad request from a dead provider."""

import random
import threading
import time
from dataclasses import replace

from distill.gateway.errors import ContextExceeded, ModelError, ProviderDown
from distill.gateway.faults import Fault
from distill.gateway.line import Line
from distill.gateway.records import Reply, Request
from distill.gateway.room import Room
from distill.usage import Usage


class Caller:
    def __init__(self, line: Line, room: Room) -> None:
        self._line, self._room = line, room
        self._schema_taken = False
        self._probing = threading.Lock()

    def call(self, request: Request) -> Reply:
        lost: list[Usage] = []
        reply = self._call(request, lost)
        return replace(reply, usage=sum(lost, reply.usage))

    def stop(self, what: str, advice: str) -> ProviderDown:
        return self._line.stop(what, advice)

    def _call(self, request: Request, lost: list[Usage]) -> Reply:
        try:
            reply = self._retrying(request, lost)
        except Fault as fault:
            self._confirm_alive(fault)
            if fault.cause != "rejected":
                return self._last_attempt(request, lost)  # an outage may have just ended
            if request.schema is None or self._schema_taken:
                raise self._failed(fault) from None
            # Some servers refuse a schema without saying that it is the schema they mind.
            reply = self._last_attempt(replace(request, schema=None), lost)
            self._line.endpoint.drop("response_format")
        self._schema_taken |= request.schema is not None
        return reply

    def _retrying(self, request: Request, lost: list[Usage]) -> Reply:
        patience = self._line.patience
        failures = limits = 0
        while True:
            try:
                return self._attempt(request, lost)
            except Fault as fault:
                if fault.cause == "limited":  # the throttle does the waiting, for every thread
                    limits += 1
                    if limits >= patience.rate_limits:
                        raise
                    continue
                failures += 2 if fault.cause == "timeout" else 1
                if fault.cause == "rejected" or failures >= patience.attempts:
                    raise
                self._back_off(fault, failures - 1)

    def _last_attempt(self, request: Request, lost: list[Usage]) -> Reply:
        try:
            return self._attempt(request, lost)
        except Fault as fault:
            raise self._failed(fault) from None

    def _attempt(self, request: Request, lost: list[Usage]) -> Reply:
        """A limit on the reply that is refused is lowered, as far as the answer's own size."""
        try:
            return self._line.attempt(request)
        except Fault as fault:
            lost.append(fault.usage)
            if smaller := self._room.after(fault, request):
                reply = self._attempt(smaller, lost)
                self._room.learn(fault, reply.limit)
                return reply
            if fault.cause == "context":
                name = self._line.endpoint.name
                raise ContextExceeded(f"The prompt is too long for {name}: {fault}.") from None
            raise

    def _confirm_alive(self, fault: Fault) -> None:
        """Return once anything is answered, be it only the ping. Otherwise stop the job."""
        line, asked_at = self._line, time.monotonic()
        with self._probing:
            while not line.answered_since(asked_at):
                try:
                    line.attempt(line.ping)
                except Fault as again:
                    if again.cause == "limited":
                        continue  # the line stops the job if this goes on
                    may_pass = again.cause != "rejected" and line.answered_at is not None
                    if not may_pass or time.monotonic() - asked_at >= line.patience.outage:
                        blamed = "--model-arg and " * (bool(line.endpoint.args) and not may_pass)
                        what = f"is failing every request ({fault})"
                        raise line.stop(what, f"Check {blamed}the provider") from None
                    self._back_off(again, 2)

    def _back_off(self, fault: Fault, doublings: int) -> None:
        wait = self._line.patience.first_wait * 2**doublings * random.uniform(1, 1.25)
        self._line.sleep(max(wait, fault.retry_after or 0.0))

    def _failed(self, fault: Fault) -> ModelError:
        how = "refused the request" if fault.cause == "rejected" else "failed after retries"
        return ModelError(f"{self._line.endpoint.name} {how}: {fault}.")
