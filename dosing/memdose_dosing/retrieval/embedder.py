"""The sentence embedder: all-MiniLM-L6-v2 on ONNX Runtime, downloaded once from the model hub."""

import functools
import logging
import os
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from memdose_dosing.errors import MemdoseError
from memdose_dosing.storage import cache_dir, digest

LOADING = threading.RLock()
"""Held while anything is loaded on first use. A fork waits for it, because the child has only the
thread that forked: a lock that another thread held would stay held there for ever."""

if hasattr(os, "register_at_fork"):  # not on Windows
    os.register_at_fork(
        before=LOADING.acquire, after_in_parent=LOADING.release, after_in_child=LOADING.release
    )


MODEL = "Xenova/all-MiniLM-L6-v2"
_FILES = ("tokenizer.json", "onnx/model.onnx")
_WIDTH = 384
_MAX_TOKENS = 256
_MAX_CHARACTERS = 16 * _MAX_TOKENS  # spares tokenizing a huge text only to drop most of it

Rows = NDArray[np.float32]

log = logging.getLogger("memdose")


class Embedder(Protocol):
    """A text's vector has length 1, and does not depend on the texts embedded with it."""

    @property
    def name(self) -> str: ...

    def embed(self, texts: Sequence[str]) -> Rows: ...


class _MiniLM:
    name = MODEL

    def __init__(self, tokenizer: Path, weights: Path) -> None:
        from tokenizers import Tokenizer

        self._tokenizer = Tokenizer.from_file(str(tokenizer))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(_MAX_TOKENS)
        self._session = _open_session(weights)

    def embed(self, texts: Sequence[str]) -> Rows:
        # One at a time: padding to a batch's longest text changes the last bits, and so a pack's
        # bytes, and on one thread a batch is no faster.
        rows = {text: self._embed_one(text) for text in dict.fromkeys(texts)}
        return np.array([rows[text] for text in texts], dtype=np.float32).reshape(-1, _WIDTH)

    def _embed_one(self, text: str) -> Rows:
        # The tokenizer refuses the lone surrogates that cut-off logs contain.
        text = text[:_MAX_CHARACTERS].encode(errors="replace").decode()
        ids = np.array([self._tokenizer.encode(text).ids], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": ids * 0}
        mean: Rows = self._session.run(None, inputs)[0][0].mean(axis=0)
        return mean / np.linalg.norm(mean)


def load_embedder() -> Embedder | None:
    """Return the embedder, or None with one warning if it is turned off or cannot be loaded.

    `MEMDOSE_EMBEDDER` is `none`, or a folder that holds a copy of the model's files.
    """
    with LOADING:
        return _load(os.environ.get("MEMDOSE_EMBEDDER", ""))


@functools.cache
def _load(setting: str) -> Embedder | None:
    if setting.lower() == "none":
        log.warning("MEMDOSE_EMBEDDER=none: guidelines are matched on words alone.")
        return None
    try:
        folder = Path(setting).expanduser()
        return _MiniLM(*(folder / name if setting else model_file(MODEL, name) for name in _FILES))
    except Exception as failure:  # noqa: BLE001 (the hub and the runtime share no error type)
        log.warning(
            "The embedding model %s cannot be loaded (%s), so guidelines are matched on words "
            "alone. %s, or set MEMDOSE_EMBEDDER to a folder that holds its %s.",
            setting or MODEL,
            str(failure).partition("\n")[0][:160] or type(failure).__name__,
            "Set HF_HOME to a folder that can be written"
            if isinstance(failure, UnwritableCache)
            else "Go online once",
            " and ".join(_FILES),
        )
        return None


_HUB_TIMEOUT = 3
"""Seconds to wait for the hub's first answer. Its own downloader would retry for minutes."""
_HUB_PAUSE_MINUTES = 10
"""After a timeout no process asks again for this long, or every hook would wait in turn."""


class UnwritableCache(MemdoseError):
    """The Hugging Face cache cannot be written."""


def model_file(model: str, name: str) -> Path:
    """Return a model's file from the Hugging Face cache, and download it if it is not there."""
    from huggingface_hub.constants import HF_HUB_CACHE

    # Importing the hub's own look-up takes longer than a selection.
    folder = Path(HF_HUB_CACHE, f"models--{model.replace('/', '--')}")
    if (main := folder / "refs/main").is_file():
        cached = folder / "snapshots" / main.read_text().strip() / name
        if cached.is_file():
            return cached
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UnwritableCache(f"{folder.parent} cannot be written: {error.strerror}") from error
    return _download(model, name, folder)


def _download(model: str, name: str, folder: Path) -> Path:
    import httpx
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url

    url = hf_hub_url(model, name)
    timed_out = folder / f".timeout-{digest(url, length=8)}"
    if timed_out.exists() and time.time() - timed_out.stat().st_mtime < 60 * _HUB_PAUSE_MINUTES:
        raise MemdoseError(f"the hub timed out in the last {_HUB_PAUSE_MINUTES} minutes")
    try:
        get_hf_file_metadata(url, timeout=_HUB_TIMEOUT)
        return Path(hf_hub_download(model, name))
    except httpx.TimeoutException as failure:
        timed_out.touch()
        raise MemdoseError("the hub timed out") from failure


_OPTIMISED_FILE = "model.onnx"


def _open_session(weights: Path) -> Any:
    """Open an optimised copy of the model, which is five times as fast and gives the same bits.

    The first call makes that copy in memdose's cache, if it can.
    """
    # Read at import. Telemetry goes online, and hangs a forked worker as it exits.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    status = weights.stat()
    key = digest(onnxruntime.__version__, status.st_size, status.st_mtime_ns, length=16)
    copy, levels = cache_dir("embedder") / key, onnxruntime.GraphOptimizationLevel
    # The runtime's errors share no type, and without the copy all is as well, if slower.
    with suppress(Exception):
        if not copy.exists():
            _save_optimised(weights, copy, _options(levels.ORT_ENABLE_EXTENDED))
        return _session(copy / _OPTIMISED_FILE, _options(levels.ORT_DISABLE_ALL))
    return _session(weights, _options(levels.ORT_ENABLE_ALL))


def _save_optimised(weights: Path, copy: Path, options: Any) -> None:
    copy.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=copy.parent) as scratch:
        (draft := Path(scratch, "copy")).mkdir()
        options.optimized_model_filepath = str(draft / _OPTIMISED_FILE)
        # Weights in a file of their own are mapped, and not parsed.
        setting = "session.optimized_model_external_initializers_file_name"
        options.add_session_config_entry(setting, "weights")
        _session(weights, options)
        draft.rename(copy)


def _options(level: Any) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = level
    # This often runs beside a local model.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    # These two take locks, which a fork during another thread's call would leave held.
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    return options


def _session(model: Path, options: Any) -> Any:
    import onnxruntime

    return onnxruntime.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])
