"""Where a library stands, and what to run next."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from memdose_distill.actions.gather import count_unread, follow_repositories
from memdose_distill.actions.pack import pack_library
from memdose_distill.actions.tally import tally
from memdose_distill.library.database import Database
from memdose_distill.library.recorded import dosed_runs, unmined_ids
from memdose_distill.library.store import Store
from memdose_eval.experiments.live import Live, compare_live, current

_WAIT = 3.0  # seconds, for a program that has locked the whole file


@dataclass(frozen=True, slots=True, kw_only=True)
class Status:
    version: int = 0
    runs: int = 0
    unmined: int = 0
    held_out: int = 0
    unread_logs: int = 0
    """Files among the followed logs that are new or have changed."""
    guidelines: int = 0
    """Deliverable ones."""
    core: int = 0
    to_review: int = 0
    doses: Mapping[str, str] = field(default_factory=dict)
    """What is prescribed, by model."""
    stale: Sequence[str] = ()
    """Models whose prescription was measured on other guidelines."""
    live: Mapping[str, Live] = field(default_factory=dict)


def read_status(library: Path, logs: Sequence[str]) -> Status:
    with Store(library, Database(library, create=False, wait=_WAIT)) as store:
        store.database.check()
        follow_repositories(store)
        book, minable = store.snapshot(), store.minable()
        counts, pack = tally(book, book), pack_library(store, embedder=None)
        held_out = store.count_held_out()
        return Status(
            version=book.version,
            runs=len(minable) + held_out,
            unmined=len(unmined_ids(store.database) & minable.keys()),
            held_out=held_out,
            unread_logs=count_unread(store, logs),
            guidelines=counts.guidelines,
            core=len(pack.resolve(None, "curated").core),
            to_review=counts.to_review,
            doses={p.model: p.dose for p in pack.prescriptions},
            stale=[p.model for p in pack.prescriptions if p.stale],
            live=current(compare_live(dosed_runs(store.database))),
        )


def next_step(status: Status, hooked: bool) -> tuple[str | None, str]:
    """The command, if one is needed, and why."""
    if status.unmined or status.unread_logs:
        return "memdose mine", "learns from what is new"
    if status.to_review:
        return "memdose review", "settles the guidelines that are held back until you decide"
    if status.stale:
        command = f"memdose calibrate --model {shlex.quote(status.stale[0])}"
        return command, "measures the dose again, on today's guidelines"
    if hooked:
        return None, "Claude Code is advised, and learned from, as you work"
    if not status.guidelines:
        return "memdose mine PATH", "learns from logs; or run `memdose install claude-code`"
    if not status.doses:
        return "memdose export", "ships them; `memdose calibrate` first measures if they help"
    return "memdose export", "ships the guidelines with their calibrated doses"
