"""From a user's settings to the way that one model is reached, and what is peculiar to it."""

import re
from contextlib import ExitStack
from urllib.parse import urlsplit

from distill.gateway.catalogue import Listing, missing_keys
from distill.gateway.endpoint import Endpoint
from distill.gateway.settings import ModelSettings
from distill.progress import Progress
from dosing.errors import InputError

OLLAMA_CONTEXT = 32_768
"""Asked for where --context is not given. Ollama's own default can be as low as 4,096."""


def context_window(settings: ModelSettings, listing: Listing) -> int | None:
    if settings.context:
        return settings.context
    if settings.is_local:
        from distill.gateway.local import DEFAULT_CONTEXT

        return DEFAULT_CONTEXT
    window = listing.row.get("max_input_tokens")
    if listing.is_ollama:
        return min(int(window or OLLAMA_CONTEXT), OLLAMA_CONTEXT)
    return int(window) if window else None


def keeps_own_temperature(settings: ModelSettings, listing: Listing) -> bool:
    """Gemini 3 loops at 0, and models that are told to think mostly refuse it."""
    thinks = settings.args.get("reasoning_effort", "none") != "none" or any(
        settings.args.get(name) not in (None, False, {"type": "disabled"})
        for name in ("thinking", "reasoning", "think")
    )
    fixed = listing.row.get("supports_sampling_params") is False
    return thinks or fixed or bool(re.search(r"gemini-([3-9]|[\w-]+-latest)", settings.name))


def open_endpoint(
    settings: ModelSettings, listing: Listing, servers: ExitStack, progress: Progress
) -> Endpoint:
    """A local model's server is started, and lives until `servers` is closed."""
    args = dict(settings.args)
    if settings.is_local:
        from distill.gateway.local import serve

        server = servers.enter_context(serve(settings.name, settings.context, progress))
        return Endpoint(settings.name, "openai", server.api_base, True, progress, args)
    missing = missing_keys(settings, listing)
    if missing and not settings.api_base:
        raise InputError(
            f"{settings.name} needs a key: set {' or '.join(missing)}. For a server of your "
            "own give --api-base, or use a local/ model, which needs none."
        )
    if listing.is_ollama:
        args["num_ctx"] = context_window(settings, listing)
    elif ":11434" in (settings.api_base or ""):
        progress.note(
            "This looks like Ollama, whose OpenAI route cuts a long prompt without saying so. "
            "Name the model ollama_chat/<name>, with no /v1, so that its context can be set."
        )
    keyless = bool(missing)
    return Endpoint(settings.name, listing.provider, settings.api_base, keyless, progress, args)


def check_address(api_base: str | None) -> None:
    if api_base is None:
        return
    try:
        parts = urlsplit(api_base)
        usable = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise InputError("--api-base is not a URL. Give one like http://localhost:8000/v1.")
