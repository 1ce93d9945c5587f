"""Model names, which litellm writes with a provider prefix and providers' own clients without."""

from collections.abc import Sequence

from memdose_dosing.portable import without_home
from memdose_dosing.prescription import Prescription


def same_model(a: str, b: str) -> bool:
    """Whether one name is the other, or the other behind a prefix such as `openai/`.

    Two different prefixes are two models: `azure/chat` and `ollama/chat` need not be alike.
    """
    # A local model is named by its path, which a pack holds without the home folder.
    short, long = sorted((without_home(name).strip().casefold() for name in (a, b)), key=len)
    return bool(short) and (long == short or long.endswith("/" + short))


def prescription_for(
    prescriptions: Sequence[Prescription], model: str | None
) -> Prescription | None:
    """The one under this very name, else the only one that it can mean."""
    matches = [p for p in prescriptions if model and same_model(p.model, model)]
    matches = [p for p in matches if p.model == model] or matches
    return matches[0] if len(matches) == 1 else None


def wants_cache_marks(model: str | None) -> bool:
    """Claude caches only what is marked. Others cache unasked, and some refuse the mark."""
    provider, _, name = (model or "").casefold().partition("/")
    if provider in ("openai", "hosted_vllm", "ollama", "ollama_chat", "local"):
        return False
    return provider == "anthropic" or "claude" in provider + name
