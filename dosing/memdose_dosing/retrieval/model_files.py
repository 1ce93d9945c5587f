"""A model's files in the Hugging Face cache, downloaded if need be, without ever waiting long.

The hub's own downloader retries a stalled transfer for a minute, and importing it takes longer than
a selection. This runs inside other people's agents, so it reads and writes that cache itself.
"""

import os
import time
from pathlib import Path

from memdose_dosing.atomic import write_atomically
from memdose_dosing.digest import digest
from memdose_dosing.errors import MemdoseError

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
    import httpx
    from huggingface_hub import constants, get_token, hf_hub_url

    if constants.HF_HUB_OFFLINE:
        raise MemdoseError("it is not in the cache, and HF_HUB_OFFLINE is set")
    url = hf_hub_url(model, name)
    silent = folder / f".silent-{digest(url, length=8)}"
    if silent.exists() and time.time() - silent.stat().st_mtime < 60 * _PAUSE_MINUTES:
        raise MemdoseError(f"the hub was silent, and is left alone for {_PAUSE_MINUTES} minutes")
    headers = {"Authorization": f"Bearer {token}"} if (token := get_token()) else {}
    with httpx.Client(headers=headers, timeout=_SILENCE, follow_redirects=True) as client:
        try:
            head = client.head(url).raise_for_status()
            commit = max(step.headers.get("x-repo-commit", "") for step in (*head.history, head))
            if not commit.isalnum():  # such as a network's sign-in page, which must not be cached
                raise MemdoseError(f"{constants.ENDPOINT} does not answer as a model hub does")
            return commit, client.get(url).raise_for_status().content
        except httpx.TimeoutException as failure:
            silent.touch()
            raise MemdoseError(f"the hub was silent for {_SILENCE} s") from failure


def _hub_cache() -> Path:
    """As huggingface_hub finds it."""
    given = os.environ.get
    home = given("HF_HOME") or f"{given('XDG_CACHE_HOME') or '~/.cache'}/huggingface"
    cache = given("HF_HUB_CACHE") or given("HUGGINGFACE_HUB_CACHE") or f"{home}/hub"
    return Path(os.path.expandvars(cache)).expanduser()
