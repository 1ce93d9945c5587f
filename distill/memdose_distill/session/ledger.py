"""`memdose.Ledger`: a harness adds each turn's messages, and recalls what was said earlier."""

import os
import threading
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from memdose_distill.session.entries import MemoryEntry
from memdose_distill.session.messages import Position, SeenMessages, add_steps
from memdose_distill.session.recall import Recall, recall
from memdose_distill.session.state import MemoryState
from memdose_distill.session.storage import Addition, LedgerFile
from memdose_dosing.errors import InputError
from memdose_dosing.retrieval.embedder import load_embedder

if TYPE_CHECKING:
    from memdose_distill.session.teacher import Teacher


class Ledger:
    """Keeps what was said in one run, word for word. Threads and processes may share it.

    Args:
        path: The file to open or create. Without one, the ledger lives in memory.
        model: A teacher, which labels entries and says which replace which. It cannot reword them.
        api_base: The address of the teacher's server.
    """

    _position: Position
    _additions: int
    _uncommitted: bool

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        model: str | None = None,
        api_base: str | None = None,
    ) -> None:
        self._lock = threading.Lock()
        self._resources = ExitStack()
        self._file = LedgerFile(None if path is None else Path(path).expanduser())
        self._resources.callback(self._file.close)
        self._teacher = self._open_teacher(model, api_base) if model else None
        self._reset()

    def add(self, messages: Sequence[Any]) -> int:
        """Store the messages that are new, and return the number of entries that they made.

        Args:
            messages: The whole history or only its newest messages, in any chat dialect.
        """
        if isinstance(messages, Mapping):
            messages = [messages]
        if not isinstance(messages, list | tuple):
            raise InputError('Give a list of messages, as in [{"role": "user", "content": "..."}].')
        with self._lock:
            try:
                with self._file.transaction():
                    self._read_new_additions()
                    added = self._add(messages)
            except BaseException:
                if self._uncommitted:
                    self._reset()  # the next call reads the file again
                raise
            self._uncommitted = False
            return added

    def recall(self, query: str, tokens: int = 300, *, history: bool | None = None) -> Recall:
        """Find what was said about a subject, with the later entries that may have changed it.

        Args:
            query: A question, or the user's latest message.
            tokens: The limit on the text. An entry is never cut to fit.
            history: False leaves out the entries that a teacher has marked as superseded.
        """
        if not isinstance(query, str):
            raise InputError("Give the query as text, such as the user's latest message.")
        if not isinstance(tokens, int) or tokens < 0:
            raise InputError(f"tokens is {tokens!r}. Give a whole number, such as 300.")
        with self._lock:
            self._read_new_additions()
            return recall(self._state, query, tokens, history is not False)

    @property
    def entries(self) -> tuple[MemoryEntry, ...]:
        """Every entry, in time order."""
        with self._lock:
            self._read_new_additions()
            return tuple(stored.entry for stored in self._state.stored)

    def close(self) -> None:
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    def _open_teacher(self, model: str, api_base: str | None) -> "Teacher":
        from memdose_distill.llm.client import LLMClient
        from memdose_distill.llm.settings import ModelSettings
        from memdose_distill.session.teacher import Teacher

        return Teacher(self._resources.enter_context(LLMClient(ModelSettings(model, api_base))))

    def _add(self, messages: Sequence[Any]) -> int:
        before = len(self._state.stored)
        if new := self._seen.new_in(messages):
            self._uncommitted = True
            hashes = [message.hash for message in new]
            steps = (step for message in new for step in message.steps)
            self._position = add_steps(self._state, steps, self._position, self._teacher)
            self._file.append(Addition(hashes, self._state.stored[before:], self._position))
            self._seen.add(hashes)
            self._additions += 1
        self._seen.remember_ends(messages)
        return len(self._state.stored) - before

    def _reset(self) -> None:
        self._state, self._seen = MemoryState(load_embedder()), SeenMessages()
        self._position, self._additions, self._uncommitted = Position(), 0, False

    def _read_new_additions(self) -> None:
        """Load what an earlier process, or another one, has written."""
        for addition in self._file.read_after(self._additions):
            for stored in addition.entries:
                self._state.insert(stored)
            self._seen.add(addition.hashes)
            self._position = addition.position
            self._additions += 1
