"""The sentence embedder: all-MiniLM-L6-v2 on ONNX Runtime, fetched once from the model hub."""

import functools
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from memdose_dosing.forks import LOADING
from memdose_dosing.retrieval.model_files import UnwritableCache, model_file
from memdose_dosing.retrieval.runtime import open_session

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
        self._session = open_session(weights)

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
    """The embedder, or None, with one warning, where it is turned off or cannot be had.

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
