"""What the adapters for agent frameworks share: dosing, checking and recording one run.

An adapter turns its framework's events into calls on a `LiveRun`, inside `Adapter.shield`, so that
no fault of memdose's reaches the agent.
"""

import logging
import os
import threading
import time
import uuid
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any, Generic, TypedDict, TypeVar

from memdose.home import library_folder
from memdose.integrations.faults import append_fault, explain
from memdose.integrations.live_run import History, Message, RunWriter
from memdose.integrations.recording import Recording
from memdose_distill.library.inbox import Entry, inbox_folder
from memdose_distill.library.store import Store
from memdose_dosing.dose import Dose, held_out, valid_share
from memdose_dosing.errors import InputError
from memdose_dosing.pack import Pack
from memdose_dosing.scope import Project
from memdose_dosing.serving import FollowedPack, conversation, dose_request
from memdose_dosing.trial import PackTrial

log = logging.getLogger("memdose")

PackSource = Pack | PackTrial | str | os.PathLike[str] | None
"""A pack, the path of one to follow, or a trial that divides conversations between two."""
T = TypeVar("T")

MAX_REMEMBERED = 2_000
"""Runs in progress that an adapter keeps in memory. One that raises may never say that it is over.
A run that is dropped too early starts again from its framework's history."""
ENTRIES_BETWEEN_STORING = 500
"""After this many entries, a thread empties the inbox, so that it stays small between commands."""
SECONDS_BETWEEN_REPEATS = 3600
"""A fault that goes on is reported again after this long, and not at every call."""


class Settings(TypedDict, total=False):
    """The keyword arguments of each framework's `Memdose`."""

    library: str | os.PathLike[str] | None
    """Where runs are recorded. By default, the library that the commands find."""
    record: bool
    """False doses and checks, and records nothing."""
    model: str | None
    """Whose prescription applies. By default, the framework's name for the model."""
    dose: str | None
    """A dose in place of the prescription, such as `curated:recall=turn,checks=on`."""
    holdout: float
    """The share of conversations that get no dose, so that `status` can show the live gain."""
    project: Project | None
    """The project that the agent works in."""


class Recent(Generic[T]):
    """The values that were put in most recently, by key. Threads may share it."""

    def __init__(self) -> None:
        self._values: OrderedDict[object, T] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: object) -> T | None:
        return self._values.get(key)

    def put(self, key: object, value: T) -> None:
        with self._lock:
            self._values[key] = value
            self._values.move_to_end(key)
            if len(self._values) > MAX_REMEMBERED:
                self._values.popitem(last=False)

    def pop(self, key: object) -> T | None:
        with self._lock:
            return self._values.pop(key, None)


class Adapter:
    """The settings, the pack and the library that all runs of one `Memdose` share."""

    def __init__(
        self,
        framework: str,
        pack: PackSource,
        *,
        library: str | os.PathLike[str] | None = None,
        record: bool = True,
        model: str | None = None,
        dose: str | None = None,
        holdout: float = 0.0,
        project: Project | None = None,
    ) -> None:
        self.holdout = valid_share(holdout)
        self.model, self.project = model, project
        self.dose = Dose.parse(dose).name if dose else None
        self._framework, self._library, self._record = framework, library, record
        self._pack = Path(pack).absolute() if isinstance(pack, str | os.PathLike) else pack
        self.compares = bool(holdout) or isinstance(pack, PackTrial)
        """Runs are recorded with their dose and pack, for the live comparison."""
        self._assigned: Recent[tuple[Pack, str]] = Recent()
        self._reported: Recent[float] = Recent()
        self._entries = count(1)

    def start(
        self, conversation_id: object, opening: Sequence[Message], *, subagent: bool = False
    ) -> "LiveRun":
        """Begin to follow a run.

        Args:
            conversation_id: The id to record under, which also decides the holdout.
            opening: The history with which the agent was started.
            subagent: The agent runs inside a tool of that conversation. It is recorded as a run
                of its own, whose id begins with the conversation's.
        """
        writer = None
        if self._record:
            with self.shield("a step was not recorded"):
                own = f"{conversation_id}/{uuid.uuid4().hex[:8]}" if subagent else conversation_id
                writer = RunWriter(self._recording(), own, subagent=subagent)
        return LiveRun(self, conversation_id, History(opening), writer, subagent=subagent)

    @contextmanager
    def shield(self, consequence: str) -> Iterator[None]:
        """Report any exception to the log and to `status`, and let the agent go on."""
        try:
            yield
        except Exception as failure:  # noqa: BLE001 (the agent's work matters more than ours)
            if self._log(consequence, failure):
                with suppress(Exception):  # the fault may be that there is nowhere to write
                    recording = self._recording()
                    message = recording.redactor().text(explain(failure))
                    folder = inbox_folder(recording.library)  # no library is made for a fault
                    append_fault(folder, self._framework, consequence, message)

    def pack_for(self, conversation_id: object, messages: Sequence[Any]) -> tuple[Pack, str] | None:
        """Return a conversation's pack, which is the one it began with, and the label to record."""
        if isinstance(self._pack, PackTrial):
            key = str(conversation_id)
            assigned = self._assigned.get(key) or self._pack.assign(conversation_id)
            self._assigned.put(key, assigned)
            return assigned
        if isinstance(path := self._pack, Path):
            if not path.exists():  # as before the first export, so it is no fault
                self._log("calls go through undosed", InputError(f"There is no pack at {path}."))
                return None
            self._pack = FollowedPack(path)
        if not isinstance(self._pack, Pack):
            return None
        pack = self._pack.pack_for(messages)
        return pack, pack.fingerprint

    def note_written(self, entry: Entry) -> None:
        """Empty the inbox now and then, and at once if a secret has to be taken out of it."""
        if next(self._entries) % ENTRIES_BETWEEN_STORING == 0 or entry.corrections:
            threading.Thread(target=self._store_inbox, name="memdose").start()

    def _store_inbox(self) -> None:
        with self.shield("recorded runs stay in the inbox"):
            Store.open(self._recording().library).close()  # it waits for no other writer

    def _recording(self) -> Recording:
        plain = Recording(library_folder(self._library).absolute(), self._framework)
        own = getattr(self._library, "_recording", plain)  # a `Library` may be told to hide more
        return replace(own, source=self._framework)

    def _log(self, consequence: str, failure: Exception) -> bool:
        """Log a failure, unless it was logged lately. Say whether it was logged now."""
        text, now = f"{consequence}: {explain(failure)}", time.monotonic()
        last = self._reported.get(text)
        if last is not None and now - last < SECONDS_BETWEEN_REPEATS:
            return False
        self._reported.put(text, now)
        log.error("memdose: %s", text)
        return True


class LiveRun:
    """One run in progress. Threads may share it, as parallel calls do.

    Each step is written as soon as it is complete. The calls of one response are written together,
    when the last has ended, so that they stay in the model's order.
    """

    def __init__(
        self,
        adapter: Adapter,
        conversation_id: object,
        history: History,
        writer: RunWriter | None,
        *,
        subagent: bool,
    ) -> None:
        self.conversation_id, self.history = conversation_id, history
        self.labels: dict[str, Any] = {"project": adapter.project}
        """The other fields of the recorded run, as a plain run names them."""
        self._adapter, self._writer, self._subagent = adapter, writer, subagent
        self._assigned: tuple[Pack, str] | None = None
        self._tools: Any = None
        self._saved = 0
        self._lock = threading.Lock()

    def dosed(
        self, request: Mapping[str, Any], model: str | None, *, mark_cache: bool = False
    ) -> dict[str, Any]:
        """Return a request, in a provider's shape, with its dose.

        Args:
            request: The messages, the system prompt and the tools. It is not changed.
            model: The framework's name for the model.
            mark_cache: Add a cache mark, if the model's provider needs one.
        """
        model = self._adapter.model or model
        system = request.get("system") or request.get("instructions")
        self.labels |= {"model": model, "system": system}
        self._tools = request.get("tools") or None
        with self._adapter.shield("calls go through undosed"):
            # A summary hides how the conversation began, so the run's own pack comes first.
            newest = self._adapter.pack_for(self.conversation_id, conversation(request))
            self._assigned = self._assigned or newest
            if self._assigned:
                pack, label = self._assigned
                dose, served_by = self._dose(pack, model), model if mark_cache else None
                changes = dose_request(pack, request, model, served_by, dose, self._adapter.project)
                if self._adapter.compares and not self._subagent:  # a conversation counts once
                    self.labels |= {"dose": dose, "pack": label}
                return {**request, **changes}
        return dict(request)

    def check_call(self, id: str, name: str, arguments: Any) -> str | None:
        """Return the warning to give the model in place of running a call, or None."""
        return self._check({"id": id, "name": name, "arguments": arguments})

    def check_reply(self) -> str | None:
        """Return the warning to give the model in place of ending its turn, or None."""
        return self._check(None)

    def add_input(self, messages: Sequence[Message]) -> None:
        """Add what is new among all the messages that follow the model's latest response."""
        with self._lock:
            waited = bool(self.history.waiting)
            self.history.add_input(messages)
            if waited and not self.history.waiting:
                self._save()

    def add_response(self, messages: Sequence[Message], tokens: int = 0) -> None:
        """Add a response of the model, and the tokens that it took."""
        with self._lock:
            self.history.cancel_waiting()
            self._save(tokens, coming=messages)
            self.history.add_response(messages)
            if not self.history.waiting:
                self._save()

    def add_result(self, message: Message, *, raised: bool = False) -> None:
        """Add a call's result. `raised` says that the framework may try the call again."""
        with self._lock:
            self.history.add_result(message, raised=raised)
            if not self.history.waiting:
                self._save()

    def finish(self) -> None:
        """Write all that is left. Calls that have no result are left out."""
        with self._lock:
            self.history.cancel_waiting()
            self._save()

    def _save(self, tokens: int = 0, coming: Sequence[Message] = ()) -> None:
        new, self._saved = self.history.messages[self._saved :], len(self.history.messages)
        if self._writer:
            with self._adapter.shield("a step was not recorded"):
                if entry := self._writer.write(new, self.labels, tokens, coming):
                    self._adapter.note_written(entry)

    def _check(self, call: Mapping[str, Any] | None) -> str | None:
        adapter, messages = self._adapter, list(self.history.messages)
        with adapter.shield("calls go through unchecked"):
            # A run that goes on in a new process meets a call before any request to the model.
            if assigned := self._assigned or adapter.pack_for(self.conversation_id, messages):
                pack = assigned[0]
                model = adapter.model or self.labels.get("model")
                dose = self._dose(pack, model)
                return pack.check(
                    messages, call, model, dose, tools=self._tools, project=adapter.project
                )
        return None

    def _dose(self, pack: Pack, model: str | None) -> str | None:
        adapter = self._adapter
        if not adapter.compares:
            return adapter.dose
        if held_out(self.conversation_id, adapter.holdout):
            return "none"
        return adapter.dose or pack.assign(self.conversation_id, model, holdout=0)
