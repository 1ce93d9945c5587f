"""A pack file that a running service follows as it is exported again."""

import logging
import os
from collections import OrderedDict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from memdose_dosing.delivery.places import places
from memdose_dosing.digest import digest
from memdose_dosing.errors import InputError
from memdose_dosing.forks import LOADING
from memdose_dosing.packs import file
from memdose_dosing.packs.contents import Contents
from memdose_dosing.packs.pack import Pack, contents
from memdose_dosing.render import without_dose

log = logging.getLogger("memdose")

_REQUESTS = 100_000
"""How many are remembered, at about 200 bytes each."""


class PackFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._loaded: tuple[object, Pack | InputError] | None = None

    def current(self) -> Pack:
        """Raises `InputError` for as long as the file is missing or damaged."""
        status = self._path.stat() if self._path.is_file() else None
        stamp = status and (status.st_ino, status.st_mtime_ns, status.st_ctime_ns, status.st_size)
        with LOADING:
            if self._loaded is None or self._loaded[0] != stamp:
                try:
                    self._loaded = stamp, file.load_pack(self._path)
                except InputError as failure:
                    self._loaded = stamp, failure
            found = self._loaded[1]
        if isinstance(found, InputError):
            raise InputError(str(found))
        return found


class Pins:
    """Keeps each conversation on the pack that it began with.

    Another pack would rewrite messages that the model has seen. That loses the provider's cache,
    and Claude refuses a replayed thinking block after it. A request goes on with a conversation
    when it begins with an earlier request and the agent's reply.
    """

    def __init__(self) -> None:
        self._packs: OrderedDict[str, Pack] = OrderedDict()

    def pack_for(self, messages: Sequence[Any], newest: Callable[[], Pack]) -> Pack:
        key, answered = "", []
        for place in places(messages):
            if place.role == "reply":
                answered.append(key)
            # A system prompt may hold the time, and a client may mark or reshape its blocks.
            if place.role != "system" and (words := "".join(without_dose(place.text).split())):
                key = digest(key, words)
        with LOADING:
            earlier = (self._packs[k] for k in reversed(answered) if k in self._packs)
            pack = self._packs[key] = next(earlier, None) or newest()
            self._packs.move_to_end(key)
            if len(self._packs) > _REQUESTS:
                self._packs.popitem(last=False)
        return pack


class FollowedPack(Pack):
    """The newest sound pack in a file. `apply` keeps a conversation on the one it began with."""

    def __init__(self, path: Path) -> None:
        self._file, self._pins = PackFile(path.absolute()), Pins()
        self._last, self._complaint = self._file.current(), ""

    @property
    def _contents(self) -> Contents:  # type: ignore[override]
        return contents(self.newest())

    def newest(self) -> Pack:
        try:
            self._last, self._complaint = self._file.current(), ""
        except InputError as failure:
            if self._complaint != str(failure):
                log.warning("The last sound pack stays in use. %s", failure)
            self._complaint = str(failure)
        return self._last

    def pack_for(self, messages: Sequence[Any]) -> Pack:
        return self._pins.pack_for(messages, self.newest)

    def apply(self, messages: Sequence[Any], *arguments: Any, **options: Any) -> list[Any]:
        return self.pack_for(messages).apply(messages, *arguments, **options)


def load_pack(path: str | os.PathLike[str], *, follow: bool = False) -> Pack:
    """Read a pack. One that is damaged, altered or from a newer memdose is refused.

    With `follow`, each new export to that file takes effect without a restart.
    """
    return FollowedPack(Path(path)) if follow else file.load_pack(path)
