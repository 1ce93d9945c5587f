"""What the hooks keep between events.

These are small files beside the library, so that a locked or damaged library cannot keep a
conversation or a fault from being noted. Where they cannot be written, they go to the user's cache.
"""

import json
import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from filelock import FileLock

from memdose.home import find_project
from memdose.integrations.coding_agents.agents import AGENTS, Agent, Event
from memdose.integrations.faults import Fault as Fault
from memdose.integrations.faults import append_fault, explain, read_faults
from memdose_dosing.repository import find_checkout
from memdose_dosing.storage import cache_dir, digest

log = logging.getLogger("memdose")

_DAY = 86_400
_KEPT_DAYS = 30
"""How long a conversation's file stays once its transcript is gone. Agents clear theirs by then."""


@dataclass(frozen=True, slots=True)
class Place:
    """Where an agent works: the folder in which it was started, and that project's library."""

    agent: Agent
    folder: Path
    library: Path

    @property
    def project(self) -> str:
        return project_name(self.folder)

    @property
    def scope(self) -> str:
        """The folder as a path below the project's name, for matching guidelines' projects."""
        checkout = find_checkout(self.folder)
        if not checkout:
            return str(self.folder)
        return str(checkout.name() / self.folder.resolve().relative_to(checkout.root))


def project_root(folder: Path) -> Path:
    """Return the main checkout of the folder's repository or, without git, its project's folder."""
    checkout = find_checkout(folder)
    return Path(checkout.main) if checkout else find_project(folder)


def project_name(folder: Path) -> str:
    """Return the name under which the runs made in a folder are stored."""
    checkout = find_checkout(folder)
    return checkout.name() if checkout else str(find_project(folder))


@dataclass(slots=True)
class Conversation:
    """What memdose remembers of one conversation, or of one sub-agent in it."""

    project: str = ""
    transcript: str = ""
    model: str = ""
    shown: list[str] = field(default_factory=list)
    """Ids of the guidelines that are in its context."""
    spent: int = 0
    """Tokens of advice, the core apart."""
    held: list[str] = field(default_factory=list)
    """Hashes of the calls that were held in this turn."""
    warning: list[str] = field(default_factory=list)
    """Ids of the guidelines in warnings that are on their way to the model."""
    warned: list[str] = field(default_factory=list)
    """Ids of the guidelines in warnings that the model has seen in this turn."""
    filters: dict[str, list[list[list[str]]]] | None = None
    """What `hook.needs_answer` tests a call with. See `checking.make_filters`."""
    stamp: list[int] = field(default_factory=list)
    """The state of the library from which the filters were made."""
    saved: bool = False


def private_folder(folder: Path) -> Path:
    """Make a folder in a library that other users and git leave alone, and return it."""
    if not folder.is_dir():
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
        (folder / ".gitignore").write_text("*\n")
    return folder


def _folders(library: Path, agent: Agent) -> Iterator[Path]:
    """Yield the folder of an agent's files, and then the one to use if that cannot be written."""
    yield library / agent.name
    yield cache_dir("hooks") / digest(str(library.resolve()), agent.name, length=16)


@contextmanager
def conversation(place: Place, event: Event) -> Iterator[Conversation]:
    """Load the event's conversation, and save it on leaving.

    The hooks of one conversation take turns, since parallel calls run theirs together. If it
    cannot be saved, that is logged, and its `saved` is false.
    """
    files = [folder / f"{event.context}.json" for folder in _folders(place.library, place.agent)]
    with ExitStack() as locked:
        for file in files:
            with suppress(OSError):  # saving fails too, and says why
                locked.enter_context(FileLock(private_folder(file.parent) / f"{file.stem}.lock"))
                break
        found = _load(files)
        found.project = place.project
        found.model = event.model or found.model
        if event.transcript.endswith(".jsonl"):
            found.transcript = str(place.folder / Path(event.transcript).expanduser())
        yield found
        found.saved = _save(found, files)


def _load(files: list[Path]) -> Conversation:
    existing = [file for file in files if file.is_file()]
    for file in sorted(existing, key=lambda file: file.stat().st_mtime_ns, reverse=True):
        with suppress(ValueError, TypeError):  # cut short by a kill: some advice may come again
            return Conversation(**json.loads(file.read_bytes()))
    return Conversation()


def _save(found: Conversation, files: list[Path]) -> bool:
    fields = {name: value for name, value in asdict(found).items() if name != "saved"}
    for file in files:
        try:
            (private_folder(file.parent) / file.name).write_text(json.dumps(fields))
            return True
        except OSError as error:
            log.warning("%s cannot be written: %s.", file.parent, error.strerror)
    return False


def conversations(place: Place) -> Iterator[Conversation]:
    """Yield the agent's conversations that have a transcript, and delete the files of old ones."""
    for folder in _folders(place.library, place.agent):
        for file in folder.glob("*.json"):
            found = _load([file])
            if found.transcript and Path(found.transcript).is_file():
                yield found
            elif file.stat().st_mtime < time.time() - _KEPT_DAYS * _DAY:
                file.unlink()
                file.with_suffix(".lock").unlink(missing_ok=True)


def log_fault(place: Place, event: str, failure: BaseException | str) -> None:
    """Note a fault for `memdose status`. `event` says what memdose was doing."""
    for folder in _folders(place.library, place.agent):
        with suppress(OSError):
            append_fault(private_folder(folder), place.agent.name, event, explain(failure))
            return


def recent_faults(library: Path, days: int = 7) -> list[Fault]:
    """List the faults of the hooks and the frameworks' adapters in the last days, oldest first."""
    folders = [folder for agent in AGENTS.values() for folder in _folders(library, agent)]
    faults = (fault for f in (*folders, library / "inbox") for fault in read_faults(f, days))
    return sorted(faults, key=lambda fault: fault.time)
