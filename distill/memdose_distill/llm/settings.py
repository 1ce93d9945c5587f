"""The user's settings for a model, and every threshold of this package. Times are in seconds."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NoReturn

from memdose_dosing.errors import InputError

# Time-outs

DEFAULT_TIMEOUT = 300.0
"""For one request. It leaves time for a reply with the usual amount of thinking."""
LOCAL_TIMEOUT = 3600.0
"""The default for `local/` models, because a long prompt takes minutes on a few cores."""
SLOWEST_TOKENS_PER_SECOND = 60
"""The default time-out grows if a reply of the allowed length would miss it at this speed."""
DEADLINE_GRACE = 5.0
"""Added to a request's time-out for our own work, such as litellm's imports on first use."""
CONNECT_TIMEOUT = 8.0
"""A server that is up accepts a connection well within this, however busy its model is."""
POLL_INTERVAL = 0.2
"""How often a waiting thread checks whether the job has stopped. Ctrl-C then feels immediate."""
NOTICEABLE_WAIT = 10.0
"""The user is told of a `Retry-After` this long, so that the job does not look frozen."""
OVERDUE_FACTOR = 10
"""A silence this many times longer than the slowest reply so far is not explained by a queue."""

# Retries and rate limits (see also `RetryPolicy`)

RECOVERY_ROUNDS = 3
"""Rounds of answers after a 429 before concurrency rises again, so that it does not oscillate."""
WAIT_JITTER = 0.25
"""A wait before a retry is longer by up to this share, so that threads do not retry together."""
PROBE_WAIT_DOUBLINGS = 2
"""Probes of a failing provider are 2 s apart: the first wait, doubled this many times."""
MAX_PAUSE_DOUBLINGS = 4
"""The pause after a 429 stops growing at 8 s, so that work resumes soon after a limit resets."""

# Token limits

THINKING_TOKENS = 16_000
"""Added to a reply's limit for a model that may think, since thinking counts against the limit."""
MIN_THINKING_TOKENS = 1024
"""Claude refuses a smaller thinking budget."""
MAX_THINKING_SHARE = 0.25
"""The part of the context window that is kept free for thinking. The prompt needs the rest."""
MIN_STATED_LIMIT = 1000
"""A smaller number in a provider's error message is probably a status code, not a token limit."""
PROBE_TOKENS = 16
"""The answer to a probe or a connection check. OpenAI's Responses API refuses a lower limit."""
CHARACTERS_PER_TOKEN = 3
"""For fitting a reply beside a prompt. Prose has about four, so this errs towards fitting."""
LOCAL_CONTEXT = 8192
"""The default context window of a `local/` model. Memory use grows with it."""
OLLAMA_CONTEXT = 32_768
"""Sent to Ollama if --context is not given. Its own default can be as low as 4,096."""

# Replies that are cut off, empty or malformed

SECOND_TRY_GROWTH = 4
"""The second try's limit, as a multiple of the first. There is no third, so the step is large."""
MIN_UNANSWERED_TO_STOP = 3
"""Fewer calls without an answer may be accidents, and do not stop the job."""
ANSWERS_PER_UNANSWERED = 10
"""With fewer answers than this for each call without one, the settings are wrong for the model."""
JSON_TEMPERATURES = (0.0, 0.4, 0.8)
"""One for each try at a JSON reply. At temperature 0, a model would only repeat a bad reply."""
MAX_FAILED_JOBS = 2
"""Work that a model could not answer in this many jobs, with all its tries, is not sent again."""
MAX_ADVICE_LENGTH = 320
"""Characters in advice that a model writes: one or two sentences."""
MAX_CONDITION_LENGTH = 140
"""Characters in the condition under which that advice applies: one clause."""

# Error messages from providers

MAX_ERROR_LENGTH = 300
"""Characters that are shown. The cause comes first, and the rest may be a whole HTML page."""
MIN_SECRET_LENGTH = 6
"""A shorter value of a variable such as `*_KEY` is not blanked out: it could be any word."""

# Costs and local models

CACHE_WRITE_FACTOR = 1.25
"""The price of writing a token to the prompt cache, over the input price (Anthropic, OpenAI)."""
MAX_LOCAL_THREADS = 8
"""Beyond this, llama.cpp is limited by memory speed and not by cores."""
MIN_PARAMETERS_FOR_4_BITS = 1_000_000_000
"""Four bits cost a smaller model too much accuracy, and eight make a larger one slow on a CPU."""


@dataclass(frozen=True, slots=True)
class RetryPolicy:
    """How often and how long a failing provider is tried."""

    max_attempts: int = 4
    """For a 5xx, a broken connection or a malformed body. A time-out is slow, and counts as two."""
    max_rate_limits: int = 10
    """How often one request may be answered with 429."""
    first_wait: float = 0.5
    """The wait after the first failure. It doubles with each further one."""
    max_wait: float = 300.0
    """A longer `Retry-After` stops the job, which can be resumed later."""
    outage: float = 30.0
    """How long a provider may be silent, or keep failing after it has worked."""

    @property
    def model_list_timeout(self) -> float:
        """For `/models` after a silence. A server answers that at once, even with a full queue."""
        return self.outage / 10

    @property
    def probe_timeout(self) -> float:
        """For the probe after a silence, so that a hung provider stops the job within a minute."""
        return self.outage * 0.6

    def max_rate_limited_time(self, has_answered: bool) -> float:
        """How long every request may get a 429. After an answer, a per-minute limit can reset."""
        return self.outage * (3 if has_answered else 4 / 3)


@dataclass(frozen=True, slots=True)
class Price:
    """US dollars for a million tokens."""

    input: float
    output: float
    cached: float | None = None
    """`None` if cached tokens cost as much as other input."""


@dataclass(frozen=True, slots=True)
class ModelSettings:
    """Which model to call and how, as the user gave it. See docs/reference/configuration.md."""

    name: str
    api_base: str | None = None
    price: Price | None = None
    """Overrides litellm's table."""
    context: int | None = None
    """The context window in tokens. Overrides litellm's table."""
    concurrency: int = 8
    timeout: float = DEFAULT_TIMEOUT
    args: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """Sent with every request, such as `reasoning_effort`."""
    reply_tokens: int | None = None
    """The most tokens in a reply, thinking included. With `None`, the client chooses."""

    def __post_init__(self) -> None:
        for key, value in self.args.items():
            _check_model_arg(key, value)
        if self.reply_tokens is not None and self.reply_tokens < 1:
            raise InputError(f"--reply-tokens {self.reply_tokens}: give 1 or more.")

    @property
    def key_parts(self) -> tuple[object, ...]:
        """The settings, other than the name, that belong in the key of saved, paid work.

        It is empty by default, so that keys saved by earlier releases still match. The reply limit
        counts only for a local model, because no other model's cut-off reply is ever used.
        """
        limit = [self.reply_tokens] if self.is_local and self.reply_tokens else []
        return (*([dict(self.args)] if self.args else []), *limit)

    @property
    def is_local(self) -> bool:
        return self.name.startswith("local/")

    @property
    def is_known_slow(self) -> bool:
        """Whether a long silence is normal for this model, and so is no sign of a hang."""
        return self.timeout_for(0) > DEFAULT_TIMEOUT

    def timeout_for(self, max_tokens: int) -> float:
        """The time allowed for a request whose reply may have `max_tokens` tokens."""
        if self.timeout != DEFAULT_TIMEOUT:
            return self.timeout
        if self.is_local:
            return LOCAL_TIMEOUT
        return max(DEFAULT_TIMEOUT, max_tokens / SLOWEST_TOKENS_PER_SECOND)


_FLAG_FOR_ARG = {
    "max_tokens": "--reply-tokens",
    "max_completion_tokens": "--reply-tokens",
    "max_output_tokens": "--reply-tokens",
    "num_predict": "--reply-tokens",
    "num_ctx": "--context",
    "model": "--model",
    "custom_llm_provider": "--model",
    "api_base": "--api-base",
    "base_url": "--api-base",
    "timeout": "--request-timeout",
}
_RESERVED_ARGS = {"messages", "tools", "response_format", "stream", "n", "logger_fn"}
_RESERVED_ARGS |= {"max_retries", "num_retries", "fallbacks", "drop_params"}
_SECRET_JSON_KEY = re.compile(
    r'(api[-_]?key|access_key\w*|secret\w*|password|authorization|credentials|[-_]token)":', re.I
)


def parse_model_args(pairs: Iterable[str]) -> dict[str, Any]:
    """Parse `--model-arg KEY=VALUE` flags. A value is JSON, or else text. A later flag wins."""
    args: dict[str, Any] = {}
    for pair in pairs:
        key, equals, text = (part.strip() for part in pair.partition("="))
        if not (equals and text and key.isidentifier()):
            raise InputError(f"--model-arg {key}: give KEY=VALUE, as in reasoning_effort=high.")
        args[key] = {"True": True, "False": False}.get(text, text)
        with suppress(ValueError):
            args[key] = json.loads(text, parse_constant=_reject_nan_and_infinity)
        if args[key] == text and text[0] in "{[":
            raise InputError(
                f"--model-arg {key}: the value is not valid JSON. Use double quotes inside single "
                f"""ones, as in '{key}={{"name": "value"}}'."""
            )
    return args


def _reject_nan_and_infinity(constant: str) -> NoReturn:
    raise ValueError(constant)


def _check_model_arg(key: str, value: Any) -> None:
    if key in _FLAG_FOR_ARG:
        raise InputError(f"--model-arg {key}: use {_FLAG_FOR_ARG[key]} for that.")
    if key in _RESERVED_ARGS:
        raise InputError(f"--model-arg {key}: memdose sets that itself. Leave it out.")
    try:
        as_json = json.dumps({key: value}, allow_nan=False)
    except (TypeError, ValueError):
        raise InputError(f"--model-arg {key}: the value must be a JSON value.") from None
    if _SECRET_JSON_KEY.search(as_json):
        raise InputError(
            f"--model-arg {key}: model arguments are written into the library and its packs, "
            "so they may hold no secret. Set the provider's key variable instead."
        )
