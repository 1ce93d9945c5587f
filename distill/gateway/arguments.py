"""The parameters that a user sends with every request, read from `KEY=VALUE` and checked."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NoReturn

from dosing.errors import InputError

_HAS_A_FLAG = {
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
_OURS = {"messages", "tools", "response_format", "stream", "n", "logger_fn"}
_OURS |= {"max_retries", "num_retries", "fallbacks", "drop_params"}
_SECRET = re.compile(
    r'(api[-_]?key|access_key\w*|secret\w*|password|authorization|credentials|[-_]token)":', re.I
)


def read_args(pairs: Iterable[str]) -> dict[str, Any]:
    """A value is JSON, or else text. Of two with one key, the later holds."""
    args: dict[str, Any] = {}
    for pair in pairs:
        key, equals, text = (part.strip() for part in pair.partition("="))
        if not (equals and text and key.isidentifier()):
            raise InputError(f"--model-arg {key}: give KEY=VALUE, as in reasoning_effort=high.")
        args[key] = {"True": True, "False": False}.get(text, text)
        with suppress(ValueError):
            args[key] = json.loads(text, parse_constant=_not_json)
        if args[key] == text and text[0] in "{[":
            raise InputError(
                f"--model-arg {key}: the value is not valid JSON. Use double quotes inside single "
                f"""ones, as in '{key}={{"name": "value"}}'."""
            )
    return args


def check_args(args: Mapping[str, Any]) -> None:
    for key, value in args.items():
        if key in _HAS_A_FLAG:
            raise InputError(f"--model-arg {key}: use {_HAS_A_FLAG[key]} for that.")
        if key in _OURS:
            raise InputError(f"--model-arg {key}: memdose sets that itself. Leave it out.")
        try:
            written = json.dumps({key: value}, allow_nan=False)
        except (TypeError, ValueError):
            raise InputError(f"--model-arg {key}: the value must be a JSON value.") from None
        if _SECRET.search(written):
            raise InputError(
                f"--model-arg {key}: model arguments are written into the library and its packs, "
                "so they may hold no secret. Set the provider's key variable instead."
            )


def _not_json(constant: str) -> NoReturn:
    raise ValueError(constant)
