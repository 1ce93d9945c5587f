"""Sends one request through litellm in a form that the model accepts, and classifies failures."""

import json
import math
import os
import re
import threading
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from email.utils import mktime_tz, parsedate_tz
from typing import Any, Literal
from urllib.parse import urlsplit

from memdose_distill.llm.local import serve
from memdose_distill.llm.messages import (
    Reply,
    ReportedUsage,
    Request,
    clean_copy,
    parse_reply,
    parse_usage,
)
from memdose_distill.llm.models import ModelInfo, context_window, load_litellm
from memdose_distill.llm.settings import (
    CONNECT_TIMEOUT,
    MAX_ERROR_LENGTH,
    MIN_SECRET_LENGTH,
    ModelSettings,
)
from memdose_distill.progress import Progress
from memdose_distill.records import Usage
from memdose_dosing.errors import InputError

FailureKind = Literal["fatal", "rate_limited", "too_long", "rejected", "timeout", "transient"]
"""`fatal` is a wrong key or model name, or no credit. `rejected` is any other bad request."""


class RequestFailed(Exception):
    """One failed request. The message is one line, and contains no key."""

    def __init__(
        self,
        kind: FailureKind,
        message: str,
        status: int | None = None,
        retry_after: float = 0.0,
        reported: ReportedUsage | None = None,
    ) -> None:
        super().__init__(message)
        self.kind, self.status, self.retry_after = kind, status, retry_after
        self.reported = reported or ReportedUsage()
        """A provider may bill a response that holds no reply."""
        self.usage = Usage()
        """`reported` with its cost, which the client fills in."""


# How a provider's error message shows that it does not support an optional part of a request.
_UNSUPPORTED = {
    "max_tokens": r"use '?max_completion_tokens",
    "cache_control": r"cache_control",
    "reasoning_content": r"reasoning_content.*(unsupported|not permitted)",
    "maxItems": r"max_?(items|length)",
    "response_format": r"response.?format|schema|json_object|structured.output|grammar",
    "temperature": r"temperature",
    "stop": r"\bstop(\b|.?sequences)",
    "seed": r"seed\b",
}
_MESSAGE_KEYS = frozenset({"cache_control", "reasoning_content"})
_SCHEMA_BOUNDS = frozenset({"maxItems", "maxLength"})
# OpenAI sometimes sends this with status 400 when a model has thought up to its limit.
_OUT_OF_TOKENS = "Could not finish the message because max_tokens"


class Endpoint:
    """The address of one model, and the parameters that it has been found not to support."""

    def __init__(self, settings: ModelSettings, progress: Progress) -> None:
        _check_url(settings.api_base)
        self._settings, self._progress = settings, progress
        self._api_base = settings.api_base
        self._user_args = dict(settings.args)
        self._route: dict[str, Any] = {}
        self._dropped: set[str] = set()
        self._forced: frozenset[str] = frozenset()
        self._local_server = ExitStack()
        self._lock = threading.Lock()

    @property
    def label(self) -> str:
        """The model's name and address, for messages."""
        name = self._settings.name
        return _hide_secrets(f"{name} at {self._api_base}") if self._api_base else name

    def open(self, model: ModelInfo) -> None:
        """Start a local model's server, or check that a hosted model's key is set."""
        settings = self._settings
        self._litellm = load_litellm()  # Now, so that no request's time-out includes the import.
        missing = [] if settings.is_local else _missing_keys(self._litellm, settings, model)
        if settings.is_local:
            server = serve(settings.name, settings.context, self._progress)
            self._api_base = self._local_server.enter_context(server).api_base
        elif missing and not settings.api_base:
            raise InputError(
                f"{settings.name} needs a key: set {' or '.join(missing)}. For a server of your "
                "own give --api-base, or use a local/ model, which needs none."
            )
        elif model.is_ollama:
            self._user_args["num_ctx"] = context_window(settings, model)
        elif ":11434" in (settings.api_base or ""):
            self._progress.note(
                "This looks like Ollama, whose OpenAI route cuts a long prompt without saying so. "
                "Name the model ollama_chat/<name>, with no /v1, so that its context can be set."
            )
        self._route = {"model": settings.name, "custom_llm_provider": model.provider}
        if self._api_base:
            self._route["api_base"] = self._api_base
        if missing or settings.is_local:
            self._route["api_key"] = "none"  # The HTTP client does not start without a key.
        if model.provider.startswith("bedrock"):
            self._dropped.add("maxItems")

    def close(self) -> None:
        self._local_server.close()

    def send(self, request: Request, timeout: float) -> tuple[Reply, ReportedUsage]:
        """Send a request, or raise `RequestFailed`.

        It is sent again only if the provider does not support one of its optional parameters.
        That parameter is then left out of all later requests too.
        """
        import httpx

        while True:
            parameters, recorder = self._parameters(request), _BodyRecorder()
            try:
                response = self._litellm.completion(
                    **self._route,
                    **clean_copy(parameters),  # litellm edits what it is given.
                    timeout=httpx.Timeout(timeout, connect=min(timeout, CONNECT_TIMEOUT)),
                    max_retries=0,
                    logger_fn=recorder,
                )
                break
            except Exception as error:  # noqa: BLE001 - litellm's errors share no base class
                failure = _failure_from(error, parse_usage(recorder.body))
                if _OUT_OF_TOKENS in str(failure):
                    return Reply("", "length", Usage()), ReportedUsage(output=request.max_tokens)
                if not (self._force_args(error, parameters) or self._drop_any(failure, parameters)):
                    raise failure from None
        body = response.model_dump(exclude_none=True, warnings=False)
        reported = parse_usage(body, response._hidden_params.get("response_cost"))
        reply = parse_reply(body, request.stop)
        if reply is None:
            raise RequestFailed("transient", "the reply holds no message", reported=reported)
        return reply, reported

    def lists_models(self, timeout: float) -> bool:
        """Whether the user's own server answers `/models`, which does not wait in its queue."""
        import httpx

        if not self._api_base:
            return False
        try:
            response = httpx.get(f"{self._api_base.rstrip('/')}/models", timeout=timeout)
        except httpx.HTTPError:
            return False
        return response.status_code in (200, 401)

    def drop(self, parameter: str) -> None:
        """Leave a parameter out of all later requests, and tell the user once."""
        with self._lock:
            if parameter in self._dropped:
                return
            self._dropped.add(parameter)
        if parameter != "max_tokens":  # That one is only renamed.
            self._progress.note(f"{self._settings.name} refuses '{parameter}', so it is left out.")

    def _parameters(self, request: Request) -> dict[str, Any]:
        dropped = frozenset(self._dropped)
        parameters: dict[str, Any] = {
            "messages": clean_copy(request.messages, without=dropped & _MESSAGE_KEYS),
            "max_tokens": request.max_tokens,
            "max_completion_tokens": request.max_tokens if "max_tokens" in dropped else None,
            "temperature": request.temperature,
            "stop": list(request.stop) or None,
            "seed": request.seed,
            "tools": list(request.tools) or None,
            "allowed_openai_params": sorted(self._forced) or None,
        }
        if request.schema:
            strict = request.schema.get("additionalProperties") is False
            schema = clean_copy(request.schema, _SCHEMA_BOUNDS if "maxItems" in dropped else ())
            parameters["response_format"] = {
                "type": "json_schema",
                "json_schema": {"name": "reply", "schema": schema, "strict": strict},
            }
        parameters = {k: v for k, v in parameters.items() if k not in dropped} | self._user_args
        if request.extra:
            parameters["extra_body"] = {**request.extra, **parameters.get("extra_body", {})}
        return {name: value for name, value in parameters.items() if value is not None}

    def _force_args(self, error: Exception, sent: Mapping[str, Any]) -> bool:
        """Make litellm pass on tools or user arguments that its table does not list for the model.

        Returns whether the next request will differ.
        """
        if type(error).__name__ != "UnsupportedParamsError":
            return False
        listed = re.search(r"parameters: (\[.*?\])", str(error))
        names = {n for n in (*self._user_args, "tools") if listed and f"'{n}'" in listed[1]}
        with self._lock:
            self._forced |= names
        return bool(names - set(sent.get("allowed_openai_params", ())))

    def _drop_any(self, failure: RequestFailed, sent: Mapping[str, Any]) -> bool:
        """Drop the optional parameter that a rejection names, if any. User arguments never go."""
        if failure.kind != "rejected":
            return False
        for parameter, pattern in _UNSUPPORTED.items():
            if parameter in _MESSAGE_KEYS | _SCHEMA_BOUNDS:
                part = sent.get("messages" if parameter in _MESSAGE_KEYS else "response_format")
                was_sent = f'"{parameter}":' in json.dumps(part)
            else:
                was_sent = parameter in sent and parameter not in self._user_args
            if was_sent and re.search(pattern, str(failure), re.IGNORECASE):
                self.drop(parameter)
                return True
        return False


class _BodyRecorder:
    """A litellm logger that keeps the raw body, for the usage in one that litellm cannot parse."""

    body: Any = None

    def __call__(self, details: Mapping[str, Any]) -> None:
        body = details.get("original_response")
        with suppress(ValueError):
            self.body = json.loads(body) if isinstance(body, str) else body or self.body


def _check_url(api_base: str | None) -> None:
    if api_base is None:
        return
    try:
        parts = urlsplit(api_base)
        is_valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise InputError("--api-base is not a URL. Give one like http://localhost:8000/v1.")


# These providers also sign in through files or roles, or need no key at all.
_KEY_IS_OPTIONAL = ("bedrock", "sagemaker", "vertex_ai", "ollama", "azure")
# The name of a key's variable starts with the provider's name, unless it is listed here.
_KEY_PREFIXES = {"gemini": ("GEMINI", "GOOGLE")}


def _missing_keys(litellm: Any, settings: ModelSettings, model: ModelInfo) -> list[str]:
    """The environment variables that the provider needs, and that are unset or empty."""
    if model.provider.startswith(_KEY_IS_OPTIONAL):
        return []
    name = settings.name.removeprefix(f"{model.provider}/")
    found = litellm.validate_environment(f"{model.provider}/{name}")
    if not found["keys_in_environment"]:
        return list(found["missing_keys"])
    # litellm accepts an empty variable, which is what CI sets for a missing secret.
    company = model.provider.removeprefix("text-completion-").partition("_")[0]
    keys = {
        variable: value.strip()
        for variable, value in os.environ.items()
        if variable.startswith(_KEY_PREFIXES.get(company, company.upper()))
        and variable.endswith(("_API_KEY", "_TOKEN"))
    }
    return [] if any(keys.values()) else sorted(keys)


_TOO_LONG = re.compile(
    r"context[ _](length|window|size)|prompt is too long|maximum prompt length"
    r"|context limit|input token count.*exceeds|input is too long",
    re.IGNORECASE,
)
_NO_CREDIT = re.compile(r"insufficient_quota|credit balance|insufficient (balance|credits)", re.I)
_PREFIXES = re.compile(r"^(litellm\.\w+: |\w+Error: |\w+Exception\w* ?[-:] ?|Error code: \d+ - )+")
_SECRET_VARIABLE = re.compile(r"KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)
_SECRET_VALUE = re.compile(
    r"\bsk-[\w*.-]{6,}|(?<=Bearer )\S+|(?<=key=)[^\s&]+|(?<=://)[^/\s]+(?=@)"
)


def _failure_from(error: Exception, reported: ReportedUsage) -> RequestFailed:
    status = getattr(error, "status_code", None)
    status = status if isinstance(status, int) else None
    text = str(error).partition("Traceback (most recent")[0]
    kind = _classify(type(error).__name__, status, f"{text} {getattr(error, 'body', '')}")
    message = _PREFIXES.sub("", " ".join(_hide_secrets(text).split()))
    message = message[:MAX_ERROR_LENGTH].rstrip(". ") or "no reason given"
    return RequestFailed(kind, message, status, _retry_after(error), reported)


def _classify(error_class: str, status: int | None, text: str) -> FailureKind:
    if status in (401, 402, 404) or _NO_CREDIT.search(text):
        return "fatal"
    if status == 429:
        # A request that is larger than the allowance for a minute never passes, however late.
        return "too_long" if "request too large" in text.lower() else "rate_limited"
    if error_class == "ContextWindowExceededError" or status == 413 or _TOO_LONG.search(text):
        return "too_long"
    if error_class == "Timeout" or status == 408:
        return "timeout"
    return "rejected" if status in (400, 403, 405, 415, 422) else "transient"


def _retry_after(error: Exception) -> float:
    """The seconds in the `Retry-After` header (a number or a date), or 0 without a valid one."""
    headers = getattr(error, "litellm_response_headers", None) or getattr(
        getattr(error, "response", None), "headers", {}
    )
    value = {name.lower(): str(value) for name, value in headers.items()}.get("retry-after", "")
    try:
        seconds = float(value)
    except ValueError:
        date = parsedate_tz(value)
        seconds = mktime_tz(date) - time.time() if date else 0.0
    return max(0.0, seconds) if math.isfinite(seconds) else 0.0


def _hide_secrets(text: str) -> str:
    """Blank out keys. Providers quote a wrong key back, and error messages are stored."""
    for name, value in os.environ.items():
        if len(value.strip()) >= MIN_SECRET_LENGTH and _SECRET_VARIABLE.search(name):
            text = text.replace(value.strip(), "[key]")
    return _SECRET_VALUE.sub("[key]", text)
