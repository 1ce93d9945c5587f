"""A pack in a running service: following its file, and dosing a provider's request body."""

import logging
import os
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from memdose_dosing.errors import InputError
from memdose_dosing.inject import cache_marks
from memdose_dosing.messages import message_slots
from memdose_dosing.pack import Pack, uses_format_2
from memdose_dosing.pack_file import read_pack
from memdose_dosing.records import Selection
from memdose_dosing.render import without_dose
from memdose_dosing.retrieval.embedder import LOADING
from memdose_dosing.scope import Project
from memdose_dosing.storage import digest

log = logging.getLogger("memdose")

_REMEMBERED_REQUESTS = 100_000
"""How many are remembered, at about 200 bytes each."""


class PackFile:
    """A pack file that is read again whenever it changes."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._loaded: tuple[object, Pack | InputError] | None = None

    def current(self) -> Pack:
        """Return the pack in the file, or raise `InputError` if it is missing or damaged."""
        status = self._path.stat() if self._path.is_file() else None
        stamp = status and (status.st_ino, status.st_mtime_ns, status.st_ctime_ns, status.st_size)
        with LOADING:
            if self._loaded is None or self._loaded[0] != stamp:
                try:
                    self._loaded = stamp, read_pack(self._path)
                except InputError as failure:
                    self._loaded = stamp, failure
            found = self._loaded[1]
        if isinstance(found, InputError):
            raise InputError(str(found))
        return found


class ConversationPacks:
    """Keeps each conversation on the pack that it began with.

    Another pack would rewrite messages that the model has seen. That loses the provider's cache,
    and Claude refuses a replayed thinking block after it. A request goes on with a conversation
    when it begins with an earlier request and the agent's reply.
    """

    def __init__(self) -> None:
        self._packs: OrderedDict[str, Pack] = OrderedDict()

    def pack_for(self, messages: Sequence[Any], newest: Callable[[], Pack]) -> Pack:
        key, answered = "", []
        for slot in message_slots(messages):
            if slot.role == "reply":
                answered.append(key)
            # A system prompt may hold the time, and a client may mark or reshape its blocks.
            if slot.role != "system" and (words := "".join(without_dose(slot.text).split())):
                key = digest(key, words)
        with LOADING:
            earlier = (self._packs[k] for k in reversed(answered) if k in self._packs)
            pack = self._packs[key] = next(earlier, None) or newest()
            self._packs.move_to_end(key)
            if len(self._packs) > _REMEMBERED_REQUESTS:
                self._packs.popitem(last=False)
        return pack


class FollowedPack(Pack):
    """The newest valid pack in a file. A conversation stays on the one that it began with."""

    def __init__(self, path: Path) -> None:
        self._file, self._conversations = PackFile(path.absolute()), ConversationPacks()
        self._last, self._last_error = self._file.current(), ""

    def __getattr__(self, name: str) -> Any:
        if name == "_file":  # an empty instance, as `copy` makes one
            raise AttributeError(name)
        return getattr(self.newest(), name)

    def newest(self) -> Pack:
        try:
            self._last, self._last_error = self._file.current(), ""
        except InputError as failure:
            if self._last_error != str(failure):
                log.warning("The last valid pack stays in use. %s", failure)
            self._last_error = str(failure)
        return self._last

    def pack_for(self, messages: Sequence[Any]) -> Pack:
        return self._conversations.pack_for(messages, self.newest)

    def select(self, *arguments: Any, **options: Any) -> Selection:
        return self.newest().select(*arguments, **options)

    def assign(self, *arguments: Any, **options: Any) -> str:
        return self.newest().assign(*arguments, **options)

    def check(self, messages: Sequence[Any], *arguments: Any, **options: Any) -> str | None:
        return self.pack_for(messages).check(messages, *arguments, **options)

    def apply(self, messages: Sequence[Any], *arguments: Any, **options: Any) -> list[Any]:
        return self.pack_for(messages).apply(messages, *arguments, **options)


def load_pack(path: str | os.PathLike[str], *, follow: bool = False) -> Pack:
    """Read a pack that `memdose export` wrote.

    Args:
        path: The pack's file.
        follow: Let each new export to that file take effect without a restart.

    Raises:
        InputError: The file is missing, damaged, altered, or from a newer memdose.
    """
    return FollowedPack(Path(path)) if follow else read_pack(path)


def conversation(request: Mapping[str, Any]) -> list[Any]:
    """Return the messages of a Chat Completions, Anthropic Messages or Responses request."""
    turns = request.get("messages" if "messages" in request else "input") or []
    return [{"role": "user", "content": turns}] if isinstance(turns, str) else list(turns)


def dose_request(
    pack: Pack,
    request: Mapping[str, Any],
    model: str | None,
    served_by: str | None,
    dose: str | None = None,
    project: Project | None = None,
) -> dict[str, Any]:
    """Return the fields to replace in a Chat Completions, Anthropic Messages or Responses request.

    Args:
        pack: The guidelines and prescriptions.
        request: The request's body, which is not changed.
        model: The name that finds the prescription.
        served_by: The model that decides about cache marks. With None, no mark is added.
        dose: A dose to use in place of the prescription.
        project: The project that the agent works in.
    """
    turns, prompt = ("messages", "system") if "messages" in request else ("input", "instructions")
    pack, messages = pack.newest(), conversation(request)
    resolved = pack.resolve(model, dose, project=project, warn=True)
    # An agent that sends no tools may describe them in its prompt. And a dose of format 1 was
    # measured whole, so it stays whole.
    is_newer = resolved.dose.by_turn or resolved.examples
    if request.get("tools") and (is_newer or any(map(uses_format_2, pack.guidelines))):
        resolved = pack.resolve(model, dose, tools=request["tools"], project=project)
    system = [{"role": "system", "content": request[prompt]}] if request.get(prompt) else []
    if not any(slot.role == "user" for slot in message_slots(messages)):
        # The server holds the conversation's start, and with it the core, unless that stood in
        # the instructions, which are sent again.
        if not resolved.dose.by_turn and not system:
            return {}
        if not system:
            resolved = replace(resolved, fixed=replace(resolved.fixed, core_text=""))
    dosed = pack.inject(
        resolved,
        [*system, *messages],
        served_by if turns == "messages" else None,  # `instructions` must stay a string
        other_marks=cache_marks([request.get("tools"), request]),
    )
    return {turns: dosed[len(system) :]} | ({prompt: dosed[0]["content"]} if system else {})
