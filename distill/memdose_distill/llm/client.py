"""The client through which memdose makes every call to a model.

A call goes down through these steps, and the methods below are in the same order:

    answer               checks the connection once, and asks again if a reply is cut off or empty
    _call                retries a failed request, and tells one bad request from an outage
    _attempt             waits for the rate limiter, and stops the job on a fatal error
    _send_within_budget  reserves the worst-case cost, then records the real one
    _send_with_deadline  waits for the response, and checks whether a silent provider is hung

A *probe* is a request so small and plain that it fails only if the provider is in trouble.
"""

import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from typing import Any, Self, TypedDict, Unpack

from memdose_distill.llm import local
from memdose_distill.llm.budget import Budget, CostTracker, cost_at_price
from memdose_distill.llm.concurrency import ProviderState, RateLimiter
from memdose_distill.llm.endpoint import Endpoint, RequestFailed
from memdose_distill.llm.errors import (
    BudgetExhausted,
    ContextExceeded,
    JobStopped,
    ModelError,
    NoAnswer,
    ProviderDown,
)
from memdose_distill.llm.messages import Messages, Reply, ReportedUsage, Request
from memdose_distill.llm.models import TokenLimits, context_window, needs_default_temperature
from memdose_distill.llm.settings import (
    ANSWERS_PER_UNANSWERED,
    DEADLINE_GRACE,
    MIN_UNANSWERED_TO_STOP,
    NOTICEABLE_WAIT,
    OVERDUE_FACTOR,
    POLL_INTERVAL,
    PROBE_TOKENS,
    PROBE_WAIT_DOUBLINGS,
    SECOND_TRY_GROWTH,
    WAIT_JITTER,
    ModelSettings,
    Price,
    RetryPolicy,
)
from memdose_distill.progress import SILENT, Progress
from memdose_distill.records import Usage
from memdose_dosing.errors import InputError, MemdoseError
from memdose_dosing.text import estimate_tokens

_CHECK = [{"role": "user", "content": "This is a check of the connection. Reply with OK."}]
_PROBE = Request(messages=[{"role": "user", "content": "Reply with OK."}], max_tokens=PROBE_TOKENS)


class RequestOptions(TypedDict, total=False):
    temperature: float | None
    """0 by default. `None` uses the provider's default."""
    stop: Sequence[str] | None
    schema: Mapping[str, Any] | None
    """A JSON Schema for the reply. Not every server enforces one, so check the reply."""
    seed: int | None
    tools: Sequence[Mapping[str, Any]]
    """In OpenAI's format, whatever the provider."""
    extra: Mapping[str, Any] | None
    """More fields for the request's body."""


class LLMClient:
    """Calls one model, with retries, rate limiting and a budget. Threads may share it.

        with LLMClient(ModelSettings("openai/gpt-4.1"), Budget(2)) as llm:
            reply = llm.answer([{"role": "user", "content": "Hello"}], max_tokens=100)

    The key is checked, and a local model is started, only at the first call.

    Args:
        settings: The model and how to reach it.
        budget: A cap on spending, which other clients may share. By default there is none.
        progress: Receives notes for the user.
        retry: How often and how long a failing provider is tried.
    """

    def __init__(
        self,
        settings: ModelSettings,
        budget: Budget | None = None,
        progress: Progress = SILENT,
        retry: RetryPolicy | None = None,
    ) -> None:
        self.settings, self.budget = settings, budget or Budget()
        self.concurrency = local.slots() if settings.is_local else settings.concurrency
        self._progress, self._retry = progress, retry or RetryPolicy()
        self._endpoint = Endpoint(settings, progress)
        self._costs = CostTracker(settings, progress)
        self._limiter = RateLimiter(self.concurrency, self._retry.first_wait)
        self._state = ProviderState()

        self._is_open, self._is_checked = False, settings.is_local
        self._open_error: MemdoseError | None = None
        self._accepts_schemas = self._second_try_has_helped = False
        self._answered = self._unanswered = 0
        self._noted_slow_server = self._noted_local_cut_off = False

        self._open_lock, self._check_lock = threading.Lock(), threading.Lock()
        self._probe_lock, self._hang_check_lock = threading.Lock(), threading.Lock()
        self._second_try_lock, self._count_lock = threading.Lock(), threading.Lock()

        if self.budget.usd is not None and not (self.price or self._costs.model.reports_cost):
            raise InputError(
                f"The price of {settings.name} is not known, so a budget cannot be kept. Give "
                "--price IN,OUT in US dollars for a million tokens, or leave out --budget."
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop a local model's server, and make every waiting call raise `JobStopped` at once."""
        self._state.closed.set()
        self._endpoint.close()

    # Facts and costs. None of these calls the model.

    @property
    def context_window(self) -> int | None:
        # If the user gave it, litellm need not be loaded.
        return self.settings.context or context_window(self.settings, self._costs.model)

    @property
    def needs_default_temperature(self) -> bool:
        return needs_default_temperature(self.settings, self._costs.model)

    @property
    def price(self) -> Price | None:
        return self._costs.price

    @property
    def usage(self) -> Usage:
        """The sum over every billed call so far."""
        return self._costs.total

    def max_prompt_tokens(self, answer_tokens: int) -> int | None:
        """The tokens left for a prompt beside this answer and its thinking, if that is known."""
        return self._limits.max_prompt_tokens(answer_tokens)

    def estimate_cost(self, input: int, output: int, cached: int = 0) -> Usage:
        """What these numbers of tokens would cost. The result counts no calls."""
        return cost_at_price(self.price, input, output, cached)

    def reprice(self, usage: Usage) -> Usage:
        """Price saved usage at the user's price, unless the provider itself reported its cost."""
        if usage.cost is not None and (usage.reported or self.settings.price is None):
            return usage
        priced = cost_at_price(self.price, usage.input, usage.output, usage.cached, usage.stored)
        return replace(priced, calls=usage.calls)

    def report_spending(self) -> None:
        """Tell the user the total, which includes probes and episodes that were not finished."""
        if (usage := self.usage).cost:
            self._progress.note(
                f"In all, this command spent ${usage.cost:.4f} on {usage.calls:,} "
                f"call{'s' * (usage.calls > 1)} to {self.settings.name}."
            )

    # Calls

    def complete(
        self, messages: Messages, *, max_tokens: int, **options: Unpack[RequestOptions]
    ) -> Reply:
        """Get one reply as it comes, even if it is cut off or empty. Most callers want `answer`."""
        self._open()
        return self._call(self._limits.apply(self._request(messages, max_tokens, options)))

    def answer(
        self,
        messages: Messages,
        *,
        max_tokens: int,
        enough: Callable[[str], bool] | None = None,
        **options: Unpack[RequestOptions],
    ) -> Reply:
        """Get a complete reply. One that is cut off or empty gets a second try with a higher limit.

        A local model's cut-off reply is returned, because small models write on to any limit.

        Args:
            messages: The chat history.
            max_tokens: The size of the answer. Tokens for thinking are added to it.
            enough: Says whether the text of a cut-off reply is usable as it is.

        Raises:
            ModelError: This call failed, but others may work.
            JobStopped: No further call should be made.
        """
        self.check_connection()
        request = self._request(messages, max_tokens, options)
        first = self._limits.apply(request)
        reply = self._call(first)
        if not self._is_usable(reply, request, enough):
            second = self._limits.apply(request, SECOND_TRY_GROWTH * first.max_tokens)
            # Second tries are expensive, so they run one at a time until one has helped.
            with nullcontext() if self._second_try_has_helped else self._second_try_lock:
                if not reply.is_cut_off or second.max_tokens > first.max_tokens:
                    reply = self._second_try(second, reply)
                if not self._is_usable(reply, request, enough):
                    raise self._no_answer(reply)
                self._second_try_has_helped = True
        with self._count_lock:
            self._answered += 1
        return reply

    @cached_property
    def _limits(self) -> TokenLimits:
        return TokenLimits(self.settings, self._costs.model)

    def _open(self) -> None:
        """Open the endpoint once. If that fails, every later call gets the same error."""
        with self._open_lock:
            if not (self._is_open or self._open_error or self._state.closed.is_set()):
                try:
                    self._endpoint.open(self._costs.model)
                    self._limits  # noqa: B018 - built under the lock, so that threads share one
                    self._is_open = True
                except MemdoseError as error:
                    self._open_error = error
            if self._state.closed.is_set():
                self._endpoint.close()  # A local server may have started since `close`.
                raise JobStopped("The job was stopped. Run the same command again to resume.")
            if self._open_error:
                raise self._open_error

    def check_connection(self) -> None:
        """Send one small request first, so that a wrong key, name or argument costs nothing."""
        self._open()
        with self._check_lock:
            if self._is_checked:
                return
            try:
                self._call(self._limits.apply_to_probe(self._request(_CHECK, PROBE_TOKENS, {})))
            except ModelError as error:
                raise self._stop(f"failed a first small request ({error})", "Check it") from None
            self._is_checked = True

    def _request(self, messages: Messages, max_tokens: int, options: RequestOptions) -> Request:
        temperature, stop = options.get("temperature", 0.0), options.get("stop")
        if temperature == 0 and self.needs_default_temperature:
            temperature = None
        request = Request(
            messages=[dict(message) for message in messages],
            max_tokens=max_tokens,
            temperature=temperature,
            stop=[stop] if isinstance(stop, str) else stop or (),
            schema=options.get("schema"),
            seed=options.get("seed"),
            tools=options.get("tools", ()),
            extra=options.get("extra") or {},
        )
        # Ollama would cut a long prompt without saying so.
        window = self.context_window if self._costs.model.is_ollama else None
        if window and estimate_tokens(request.prompt_text()) > window:
            raise ContextExceeded(
                f"The prompt is too long for the {window:,} tokens of {self.settings.name}. "
                "Give a larger --context."
            )
        return request

    def _stop(self, problem: str, advice: str) -> ProviderDown:
        """Stop the job, and return the error to raise."""
        return self._state.stop(
            f"{self._endpoint.label} {problem}. {advice}, then run the same command again."
        )

    # Replies that are cut off or empty

    def _is_usable(
        self, reply: Reply, request: Request, enough: Callable[[str], bool] | None
    ) -> bool:
        is_local = self.settings.is_local
        if reply.finish_reason == "content_filter":
            return False
        if not reply.is_cut_off:
            # After a tool's result, an empty reply is a way to end the turn.
            return is_local or not reply.is_empty or request.messages[-1].get("role") == "tool"
        if enough and not reply.tool_calls and enough(reply.text):
            return True
        if not is_local or reply.is_empty:
            return False
        if not self._noted_local_cut_off:
            self._noted_local_cut_off = True
            self._progress.note(
                f"{self.settings.name} kept writing up to its limit of {reply.limit:,} tokens. "
                "Small models often do, so the reply is used as it is. --reply-tokens allows more."
            )
        return True

    def _second_try(self, request: Request, first: Reply) -> Reply:
        if request.temperature == 0 and not self.settings.is_local:  # It can cause a loop.
            request = replace(request, temperature=None)
        if first.is_empty:  # A stop sequence may have ended the model's thinking.
            request = replace(request, stop=())
        reply = self._call(request)
        return replace(reply, usage=first.usage + reply.usage)

    def _no_answer(self, reply: Reply) -> MemdoseError:
        """The error for an unusable reply. If there are too many, it stops the job."""
        name = self.settings.name
        if reply.finish_reason == "content_filter":
            return NoAnswer(f"{name} declined to answer, or its content filter stopped the reply.")
        problem, advice = "gave an empty reply", "If it thinks first, give a larger --reply-tokens"
        if reply.is_cut_off:
            where = "before it began to answer" if reply.is_empty else "in mid-answer"
            problem = f"was cut off at {reply.limit:,} tokens, {where}"
            advice = (
                "Give a larger --reply-tokens if its context allows, or less thinking, as with "
                "--model-arg reasoning_effort=low"
            )
        # An answer that fills even our own generous limit is an accident, and is not counted.
        if reply.is_empty or self.settings.reply_tokens:
            with self._count_lock:
                self._unanswered += 1
                is_common = self._answered < ANSWERS_PER_UNANSWERED * self._unanswered
                if is_common and self._unanswered >= MIN_UNANSWERED_TO_STOP:
                    return self._stop(f"{problem}, in {self._unanswered} calls", advice)
        return NoAnswer(f"{name} {problem}. {advice}.")

    # Retries and outages

    def _call(self, request: Request) -> Reply:
        """Get a response to one request. Its usage includes any billed failed attempts."""
        failures: list[RequestFailed] = []
        try:
            reply = self._attempt_with_retries(request, failures)
        except RequestFailed as failure:
            self._wait_until_provider_answers(failure)
            reply = self._last_attempt(request, failure, failures)
        else:
            self._accepts_schemas |= request.schema is not None
        return replace(reply, usage=sum((failure.usage for failure in failures), reply.usage))

    def _attempt_with_retries(self, request: Request, failures: list[RequestFailed]) -> Reply:
        """Retry as the policy allows. Each failed attempt is appended to `failures`."""
        import tenacity

        def count(*kinds: str) -> int:
            seen = Counter[str](failure.kind for failure in failures)
            return sum(seen[kind] * (2 if kind == "timeout" else 1) for kind in kinds)

        def is_final(_: object) -> bool:
            return (
                failures[-1].kind == "rejected"
                or count("transient", "timeout") >= self._retry.max_attempts
                or count("rate_limited") >= self._retry.max_rate_limits
            )

        def pause(_: object) -> float:
            if failures[-1].kind == "rate_limited":
                return 0.0  # The rate limiter pauses all threads together.
            return self._backoff(failures[-1], count("transient", "timeout") - 1)

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(RequestFailed),
            stop=is_final,
            wait=pause,
            sleep=self._state.sleep,
            reraise=True,
        )
        return retrying(self._attempt_within_limits, request, failures)

    def _backoff(self, failure: RequestFailed, doublings: int) -> float:
        seconds = self._retry.first_wait * 2.0**doublings * random.uniform(1, 1 + WAIT_JITTER)
        return max(seconds, failure.retry_after)

    def _wait_until_provider_answers(self, cause: RequestFailed) -> None:
        """Send probes until any request is answered. Stop the job if none is."""
        started = time.monotonic()
        with self._probe_lock:
            while not self._state.answered_since(started):
                try:
                    self._attempt(self._limits.apply_to_probe(_PROBE))
                except RequestFailed as failure:
                    if failure.kind == "rate_limited":
                        continue  # `_attempt` stops the job if this goes on.
                    may_recover = failure.kind != "rejected" and self._state.answered_at is not None
                    if not may_recover or time.monotonic() - started >= self._retry.outage:
                        blame_args = self.settings.args and not may_recover
                        raise self._stop(
                            f"is failing every request ({cause})",
                            f"Check {'--model-arg and ' if blame_args else ''}the provider",
                        ) from None
                    self._state.sleep(self._backoff(failure, PROBE_WAIT_DOUBLINGS))

    def _last_attempt(
        self, request: Request, cause: RequestFailed, failures: list[RequestFailed]
    ) -> Reply:
        """Try once more now that the provider is known to answer, or raise `ModelError`."""
        try:
            if cause.kind != "rejected":  # An outage may have just ended.
                return self._attempt_within_limits(request, failures)
            if request.schema is not None and not self._accepts_schemas:
                # Some servers reject a schema without saying that the schema is the reason.
                reply = self._attempt_within_limits(replace(request, schema=None), failures)
                self._endpoint.drop("response_format")
                self._accepts_schemas = True
                return reply
        except RequestFailed as failure:
            cause = failure
        outcome = "refused the request" if cause.kind == "rejected" else "failed after retries"
        raise ModelError(f"{self.settings.name} {outcome}: {cause}.") from None

    def _attempt_within_limits(self, request: Request, failures: list[RequestFailed]) -> Reply:
        """Make an attempt, and lower the reply's token limit for as long as that is refused."""
        limit_was_rejected = False
        while True:
            try:
                reply = self._attempt(request)
                break
            except RequestFailed as failure:
                failures.append(failure)
                lowered = None
                if failure.kind == "rejected":
                    lowered = self._limits.lower_after_rejection(request, str(failure))
                    limit_was_rejected = True
                elif failure.kind == "too_long":
                    lowered = self._limits.lower_after_overflow(request, str(failure))
                    if lowered is None:
                        message = f"The prompt is too long for {self.settings.name}: {failure}."
                        raise ContextExceeded(message) from None
                if lowered is None:
                    raise
                request = lowered
        if limit_was_rejected:
            self._limits.max_output = reply.limit
        return reply

    # One attempt

    def _attempt(self, request: Request) -> Reply:
        """Send a request once the rate limit and the budget allow it.

        It raises `RequestFailed` only if another attempt, or another request, could work.
        """
        self._state.raise_if_stopped()
        while not self._limiter.acquire(POLL_INTERVAL):
            self._state.raise_if_stopped()
        started = time.monotonic()
        self._state.waiting_since = self._state.waiting_since or started
        try:
            reply = self._send_within_budget(request, self.settings.timeout_for(request.max_tokens))
            self._limiter.record_answer()
        except RequestFailed as failure:
            if failure.kind != "timeout":  # An error response shows that the server is not hung.
                self._state.waiting_since = None
            if failure.kind != "too_long":
                self._stop_if_fatal(failure)
                self._slow_down(failure)
            raise
        finally:
            self._limiter.release()
        self._state.record_answer(started)
        return reply

    def _stop_if_fatal(self, failure: RequestFailed) -> None:
        name = self.settings.name
        if failure.status == 401:
            raise self._stop(f"refused the key ({failure})", "Check the provider's key variable")
        if failure.status == 404:
            advice = "Check --model and --api-base"
            if self.settings.api_base and name.startswith("openai/"):
                advice = (
                    "The prefix openai/ is not sent: if the server's own name for the model is "
                    f"{name}, give --model hosted_vllm/{name}. "
                    "Otherwise check --model and --api-base"
                )
            raise self._stop(f"was not found ({failure})", advice)
        if failure.kind == "fatal":
            raise self._stop(f"refused the account ({failure})", "Check its credit")

    def _slow_down(self, failure: RequestFailed) -> None:
        """Follow `Retry-After` and rate limits, or stop the job if that would take too long."""
        seconds = failure.retry_after
        if seconds > self._retry.max_wait:
            raise self._stop(f"asks for a wait of {seconds:.0f} s ({failure})", "Wait that long")
        if seconds >= NOTICEABLE_WAIT and not self._limiter.is_paused:
            self._progress.note(f"Waiting {seconds:.0f} s, as {self.settings.name} asks.")
        if failure.kind == "rate_limited":
            limited_for = self._limiter.record_rate_limit(seconds)
            if limited_for > self._retry.max_rate_limited_time(self._state.answered_at is not None):
                raise self._stop(
                    f"has refused every request for {limited_for:.0f} s ({failure})",
                    "Check the account's rate limits",
                )

    def _send_within_budget(self, request: Request, timeout: float) -> Reply:
        request, reserved, budget_error = self._reserve(request)
        spent = 0.0
        try:
            self._state.raise_if_stopped()
            reply, reported = self._send_with_deadline(request, timeout)
            written = reply.text + "".join(call.name + call.raw for call in reply.tool_calls)
            usage = self._costs.record(request, reported, written)
            spent = usage.cost or 0.0
        except RequestFailed as failure:
            if failure.reported.input or failure.reported.output or failure.reported.provider_cost:
                failure.usage = self._costs.record(request, failure.reported, "")
                spent = failure.usage.cost or 0.0
            elif failure.kind == "timeout":
                spent = reserved  # The provider may still finish the request, and bill it.
            raise
        finally:
            self.budget.settle(reserved, spent)
        if usage.cost is None and self.budget.usd is not None:
            raise self._stop("reports no cost, so the budget cannot be kept", "Give --price IN,OUT")
        # Some servers report `stop` for a reply whose thinking used up the limit.
        if reply.is_empty and reported.output >= request.max_tokens:
            reply = replace(reply, finish_reason="length")
        if budget_error and reply.is_cut_off and not request.is_probe:
            raise budget_error
        return replace(reply, usage=usage, limit=request.max_tokens)

    def _reserve(self, request: Request) -> tuple[Request, float, BudgetExhausted | None]:
        """Reserve a request's worst-case cost, lowering its token limit if the budget is short.

        Returns the request to send, the dollars reserved, and, if the limit was lowered, the error
        to raise should the reply be cut off.
        """
        budget_error = None
        while True:
            self._state.raise_if_stopped()
            usd = 0.0 if self.budget.usd is None else self._costs.worst_case(request)
            try:
                if self.budget.reserve(usd, POLL_INTERVAL):
                    return request, usd, budget_error
            except BudgetExhausted as error:
                if not request.spare_tokens:
                    raise
                request, budget_error = request.halved(), budget_error or error

    def _send_with_deadline(self, request: Request, timeout: float) -> tuple[Reply, ReportedUsage]:
        """Send a request from another thread, so that this one can stop waiting for it.

        The HTTP client's time-out applies to each read, so a trickle of bytes never reaches it.
        """
        future: Future[tuple[Reply, ReportedUsage]] = Future()

        def send() -> None:
            try:
                future.set_result(self._endpoint.send(request, timeout))
            except Exception as error:  # noqa: BLE001 - raised again in the waiting thread
                future.set_exception(error)

        threading.Thread(target=send, daemon=True).start()
        started = time.monotonic()
        deadline = started + timeout + DEADLINE_GRACE
        while not wait([future], POLL_INTERVAL).done:
            if self._state.closed.is_set() or self._state.is_hung:
                self._state.raise_if_stopped()
            if time.monotonic() > deadline:
                raise RequestFailed("timeout", f"no reply in {timeout:g} s")
            if (
                not self.settings.is_known_slow
                and self._state.unchecked_silence(started) > self._retry.outage
                and self._hang_check_lock.acquire(blocking=False)
            ):
                threading.Thread(target=self._check_for_hang, daemon=True).start()
        return future.result()

    def _check_for_hang(self) -> None:
        """After a long silence, stop the job if the provider is hung and not merely slow."""
        state, retry, timeout = self._state, self._retry, self.settings.timeout
        started = time.monotonic()
        silence = started - (state.waiting_since or state.answered_at or started - retry.outage)
        expected = timeout if state.answered_at is None else OVERDUE_FACTOR * state.slowest_reply
        may_be_queued = silence <= min(expected, timeout)
        try:
            if not (may_be_queued and self._endpoint.lists_models(retry.model_list_timeout)):
                self._send_within_budget(self._limits.apply_to_probe(_PROBE), retry.probe_timeout)
            elif not self._noted_slow_server:
                self._noted_slow_server = True
                self._progress.note(
                    f"{self._endpoint.label} is up, but has not replied for {silence:.0f} s. "
                    f"Waiting, since it may be slow: --request-timeout is {timeout:g} s."
                )
        except RequestFailed as failure:
            if failure.kind == "timeout" and not state.answered_since(started):
                advice = "Check it (if it is only slow, give --request-timeout 600 or more)"
                self._stop("has stopped answering", advice)
                state.is_hung = True
        except JobStopped:
            pass  # The waiting threads find out for themselves.
        finally:
            state.hang_checked_at = time.monotonic()
            self._hang_check_lock.release()
