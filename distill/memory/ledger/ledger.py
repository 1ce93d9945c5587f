"""`memdose.Ledger`: the harness adds each turn's messages, and asks what holds."""

import os
import threading
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from distill.memory.ledger.accounts import Accounts
from distill.memory.ledger.arrivals import Arrivals
from distill.memory.ledger.journal import Addition, Journal
from distill.memory.ledger.keeper import Place, Review, keep
from distill.memory.ledger.memo import Memo
from distill.memory.ledger.recall import Recall, recall
from dosing.errors import InputError
from dosing.retrieval.embed import load_embedder


class Ledger:
    """The decisions, constraints, findings and open questions of one run. Threads may share it.

    With a `path`, each `add` is on disk when it returns, and opening the path again goes on from
    there. `model` names a teacher, which labels what was said but cannot reword it.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        model: str | None = None,
        api_base: str | None = None,
    ) -> None:
        self._lock = threading.Lock()
        self._resources = ExitStack()
        self._unsaved = False
        self._review: Review | None = None
        self._journal = Journal(None if path is None else Path(path).expanduser())
        self._resources.callback(self._journal.close)
        if model:
            from distill.gateway.gateway import open_gateway
            from distill.gateway.settings import ModelSettings
            from distill.memory.teacher import Teacher

            gateway = self._resources.enter_context(open_gateway(ModelSettings(model, api_base)))
            self._review = Teacher(gateway).review
        self._forget()

    def add(self, messages: Sequence[Any]) -> int:
        """Takes the whole history or its newest messages. Returns how many entries are new."""
        if isinstance(messages, Mapping):
            messages = [messages]
        if not isinstance(messages, list | tuple):
            raise InputError('Give a list of messages, as in [{"role": "user", "content": "..."}].')
        with self._lock:
            try:
                with self._journal.writing():
                    self._catch_up()
                    added = self._add(messages)
            except BaseException:
                if self._unsaved:
                    self._forget()  # the next call reads again what the journal holds
                raise
            self._unsaved = False
            return added

    def recall(self, query: str, tokens: int = 300, *, history: bool | None = None) -> Recall:
        """What holds now on what `query` asks about, verbatim and within `tokens`.

        `history` adds what was superseded. By default that is done when the query asks for it.
        """
        if not isinstance(query, str):
            raise InputError("Give the query as text, such as the user's latest message.")
        if not isinstance(tokens, int) or tokens < 0:
            raise InputError(f"tokens is {tokens!r}. Give a whole number, such as 300.")
        with self._lock:
            self._catch_up()
            return recall(self._accounts, query, tokens, history)

    @property
    def entries(self) -> tuple[Memo, ...]:
        """Every entry in order, the superseded ones included."""
        with self._lock:
            self._catch_up()
            return tuple(posting.entry for posting in self._accounts.postings)

    def close(self) -> None:
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    def _add(self, messages: Sequence[Any]) -> int:
        before = len(self._accounts.postings)
        if arrivals := self._arrivals.new(messages):
            self._unsaved = True
            hashes = [hash for hash, _ in arrivals]
            steps = (step for _, steps in arrivals for step in steps)
            keep(steps, self._accounts, self._place, self._review)
            self._journal.append(Addition(hashes, self._accounts.postings[before:], self._place))
            self._arrivals.note(hashes)
            self._additions += 1
        self._arrivals.passed(messages)
        return len(self._accounts.postings) - before

    def _forget(self) -> None:
        self._accounts, self._arrivals = Accounts(load_embedder()), Arrivals()
        self._place, self._additions, self._unsaved = Place(), 0, False

    def _catch_up(self) -> None:
        """With what an earlier process wrote, or another one is writing."""
        for addition in self._journal.after(self._additions):
            for posting in addition.postings:
                self._accounts.post(posting)
            self._arrivals.note(addition.hashes)
            self._place = addition.place
            self._additions += 1
