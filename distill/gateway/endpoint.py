"""One request through litellm, with no retries, in the form that this model accepts."""

import json
import re
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from distill.gateway.catalogue import load_litellm
from distill.gateway.faults import Fault, fault_from, without_secrets
from distill.gateway.reading import clean_copy, meter_in, reply_in
from distill.gateway.records import Metered, Reply, Request
from distill.progress import Progress
from distill.usage import Usage

CONNECT_SECONDS = 8.0

# How a refusal of each optional part of a request shows in a provider's message.
_REFUSALS = {
    "max_tokens": r"use '?max_completion_tokens",
    "cache_control": r"cache_control",
    "reasoning_content": r"reasoning_content.*(unsupported|not permitted)",
    "maxItems": r"max_?(items|length)",
    "response_format": r"response.?format|schema|json_object|structured.output|grammar",
    "temperature": r"temperature",
    "stop": r"\bstop(\b|.?sequences)",
    "seed": r"seed\b",
}
_IN_MESSAGES = frozenset({"cache_control", "reasoning_content"})
_BOUNDS = frozenset({"maxItems", "maxLength"})
# OpenAI sometimes answers so, with a 400, when a model has thought up to its limit.
_UNFINISHED = "Could not finish the message because max_tokens"


class Endpoint:
    def __init__(
        self,
        name: str,
        provider: str,
        api_base: str | None,
        keyless: bool,
        progress: Progress,
        args: Mapping[str, Any],
    ) -> None:
        """`args` go with every request, and are never left out."""
        self.name, self.api_base, self.args = name, api_base, args
        self._route: dict[str, Any] = {"model": name, "custom_llm_provider": provider}
        if api_base:
            self._route["api_base"] = api_base
        if keyless:
            self._route["api_key"] = "none"  # the client will not start without one
        self._progress = progress
        self._refused: set[str] = {"maxItems"} if provider.startswith("bedrock") else set()
        self._insisted: frozenset[str] = frozenset()
        self._lock = threading.Lock()

    @property
    def label(self) -> str:
        return without_secrets(f"{self.name} at {self.api_base}") if self.api_base else self.name

    def send(self, request: Request, timeout: float) -> tuple[Reply, Metered]:
        """Raises `Fault`. A parameter that is refused is left out, now and from now on."""
        import httpx

        litellm = load_litellm()
        limits = httpx.Timeout(timeout, connect=min(timeout, CONNECT_SECONDS))
        while True:
            parameters, received = self._parameters(request), _Received()
            try:
                response = litellm.completion(
                    **self._route,
                    **clean_copy(parameters),
                    timeout=limits,
                    max_retries=0,
                    logger_fn=received,
                )
            except Exception as error:  # noqa: BLE001 - litellm's errors share no base class
                fault = fault_from(error)
                fault.metered = meter_in(received.body)
                if _UNFINISHED in str(fault):
                    return Reply("", "length", Usage()), Metered(output=request.max_tokens)
                if not (self._insist(error, parameters) or self._drop_refused(fault, parameters)):
                    raise fault from None
            else:
                return _read(response, request)

    def lists_models(self, timeout: float) -> bool:
        """A sign of life from a server of the user's own, where a ping might wait in a queue."""
        import httpx

        if not self.api_base:
            return False
        try:
            response = httpx.get(f"{self.api_base.rstrip('/')}/models", timeout=timeout)
        except httpx.HTTPError:
            return False
        return response.status_code in (200, 401)

    def drop(self, parameter: str) -> None:
        with self._lock:
            if parameter in self._refused:
                return
            self._refused.add(parameter)
        if parameter != "max_tokens":  # that one is only renamed
            self._progress.note(f"{self.name} refuses '{parameter}', so it is left out.")

    def _parameters(self, request: Request) -> dict[str, Any]:
        refused = frozenset(self._refused)
        parameters: dict[str, Any] = {
            "messages": clean_copy(request.messages, without=refused & _IN_MESSAGES),
            "max_tokens": request.max_tokens,
            "max_completion_tokens": request.max_tokens if "max_tokens" in refused else None,
            "temperature": request.temperature,
            "stop": list(request.stop) or None,
            "seed": request.seed,
            "tools": list(request.tools) or None,
            "allowed_openai_params": sorted(self._insisted) or None,
        }
        if request.schema:
            closed = request.schema.get("additionalProperties") is False
            schema = (
                clean_copy(request.schema, _BOUNDS) if "maxItems" in refused else request.schema
            )
            parameters["response_format"] = {
                "type": "json_schema",
                "json_schema": {"name": "reply", "schema": schema, "strict": closed},
            }
        parameters = {k: v for k, v in parameters.items() if k not in refused} | dict(self.args)
        if request.extra:
            parameters["extra_body"] = {**request.extra, **parameters.get("extra_body", {})}
        return {name: value for name, value in parameters.items() if value is not None}

    def _insist(self, error: Exception, sent: Mapping[str, Any]) -> bool:
        """litellm refuses what its table does not list for a model. The provider knows better."""
        if type(error).__name__ != "UnsupportedParamsError":
            return False
        listed = re.search(r"parameters: (\[.*?\])", str(error))
        names = {name for name in (*self.args, "tools") if listed and f"'{name}'" in listed[1]}
        with self._lock:
            self._insisted |= names
        return bool(names - set(sent.get("allowed_openai_params", ())))

    def _drop_refused(self, fault: Fault, sent: Mapping[str, Any]) -> bool:
        if fault.cause != "rejected":
            return False
        for parameter, sign in _REFUSALS.items():
            if parameter in _IN_MESSAGES | _BOUNDS:
                part = sent.get("messages" if parameter in _IN_MESSAGES else "response_format")
                was_sent = f'"{parameter}":' in json.dumps(part)
            else:
                was_sent = parameter in sent and parameter not in self.args
            if was_sent and re.search(sign, str(fault), re.IGNORECASE):
                self.drop(parameter)
                return True
        return False


class _Received:
    """Keeps the response's body: one that litellm cannot read may still have been billed."""

    body: Any = None

    def __call__(self, details: Mapping[str, Any]) -> None:
        body = details.get("original_response")
        with suppress(ValueError):
            self.body = json.loads(body) if isinstance(body, str) else body or self.body


def _read(response: Any, request: Request) -> tuple[Reply, Metered]:
    body = response.model_dump(exclude_none=True, warnings=False)
    metered = meter_in(body, response._hidden_params.get("response_cost"))
    reply = reply_in(body, request.stop)
    if reply is None:
        fault = Fault("transient", "the reply holds no message")
        fault.metered = metered
        raise fault
    return reply, metered
