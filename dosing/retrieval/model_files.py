"""A model's files in the Hugging Face cache, downloaded if need be, without ever waiting long.

The hub's own downloader retries a stalled transfer for a minute, and importing it takes longer than
a selection. This runs inside other people's agents, so it reads and writes that cache itself.
"""

import os
import time
from pathlib import Path

from dosing.atomic import write_atomically
from dosing.digest import digest
from dosing.errors import MemdoseError

_SILENCE = 3
"""Seconds without a byte after which the hub is given up."""
_PAUSE_MINUTES = 10
"""For so long after that, no process asks it again."""


class UnwritableCache(MemdoseError):
    pass


def model_file(model: str, name: str) -> Path:
    folder = _hub_cache() / f"models--{model.replace('/', '--')}"
    if (main := folder / "refs/main").is_file():
        cached = folder / "snapshots" / main.read_text().strip() / name
        if cached.is_file():
            return cached
    try:
        main.parent.mkdir(parents=True, exist_ok=True)
        commit, content = _download(model, name, folder)
        write_atomically(path := folder / "snapshots" / commit / name, content)
        write_atomically(main, commit.encode())
    except OSError as error:
        raise UnwritableCache(f"{folder.parent} cannot be written: {error.strerror}") from error
    return path


def _download(model: str, name: str, folder: Path) -> tuple[str, bytes]:
    import huggingface_hub as hub
    from huggingface_hub.utils import build_hf_headers

    url = hub.hf_hub_url(model, name)
    silent = folder / f".silent-{digest(url, length=8)}"
    if silent.exists() and time.time() - silent.stat().st_mtime < 60 * _PAUSE_MINUTES:
        raise MemdoseError(
            f"the hub did not answer, and is left alone for {_PAUSE_MINUTES} minutes"
        )
    started = time.monotonic()
    try:
        found = hub.get_hf_file_metadata(url, timeout=_SILENCE)
        reply = hub.get_session().get(url, headers=build_hf_headers(), timeout=_SILENCE)
        reply.raise_for_status()
    except Exception as failure:  # its HTTP library, and so its errors, change with its version
        if time.monotonic() - started >= _SILENCE:
            silent.touch()
        raise MemdoseError(str(failure) or type(failure).__name__) from failure
    return Path(found.commit_hash or "main").name, reply.content


def _hub_cache() -> Path:
    """As huggingface_hub finds it."""
    given = os.environ.get
    home = given("HF_HOME") or f"{given('XDG_CACHE_HOME') or '~/.cache'}/huggingface"
    cache = given("HF_HUB_CACHE") or given("HUGGINGFACE_HUB_CACHE") or f"{home}/hub"
    return Path(os.path.expandvars(cache)).expanduser()
