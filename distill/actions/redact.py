"""Redacting a library again, with today's rules: its runs, its history and its file's bytes."""

import re
from dataclasses import dataclass
from functools import lru_cache

from distill.actions.tally import counted
from distill.library import versions
from distill.library.database import LibraryUnwritable
from distill.library.rewriting import empty_caches, replace_run, rewrite_records
from distill.library.runs import run_ids
from distill.library.store import Store
from distill.progress import SILENT, Progress
from distill.redaction.allowed import allowed_values
from distill.redaction.redact import Redactor, echoes_of
from dosing.errors import MemdoseError

_LABELS = ("id", "task_id", "scenario", "model", "agent", "environment", "project")


@dataclass(frozen=True, slots=True)
class Redacted:
    runs: int
    changed_runs: int
    changed_records: int
    """Lessons, guidelines of any version, episodes and saved replies."""
    guidelines: tuple[str, ...]
    """Those of the latest version whose words changed."""
    version: int


def redact(store: Store, redactor: Redactor, progress: Progress = SILENT) -> Redacted:
    store.database.check()
    with store.database.reading() as connection:
        ids = sorted(run_ids(connection))
    leaky, known = _leaks(store, ids, redactor, progress)
    reword = lru_cache(maxsize=4096)(lambda text: redactor.text(text, known))
    with store.database.writing() as connection:
        before = {g.id: (g.text, g.when) for g in store.guidelines()}
        renamed: dict[str, str] = {}
        for run in store.runs(leaky):
            clean = redactor.run(run)
            labels = ((getattr(run, name), getattr(clean, name)) for name in _LABELS)
            renamed |= {old: new for old, new in labels if old != new}
            store.drop_paid(run.id)
            replace_run(connection, run.id, clean)
        records = rewrite_records(connection, reword, renamed)
        empty_caches(connection)
        if leaky or records:
            book = versions.read_book(connection)
            versions.write_book(connection, book, book, f"redact {counted(len(leaky), 'run')}")
        reworded = tuple(g.id for g in store.guidelines() if (g.text, g.when) != before[g.id])
    try:
        store.database.scrub()
    except LibraryUnwritable as error:
        raise MemdoseError(
            f"The library is redacted, but traces may remain on disk: {error} "
            "To clear them, run `memdose redact` again."
        ) from error
    return Redacted(len(ids), len(leaky), records, reworded, store.version)


def _leaks(
    store: Store, ids: list[str], redactor: Redactor, progress: Progress
) -> tuple[list[str], re.Pattern[str] | None]:
    """The runs that hold secrets, and a pattern for those, which a lesson may quote bare."""
    leaky, secrets = [], set[str]()
    progress.start("Checking runs", len(ids))
    for run in store.runs(ids):
        if redactor.run(run) != run:
            leaky.append(run.id)
            secrets |= redactor.secrets_in(run) - allowed_values(run)
        progress.advance()
    known = echoes_of(secrets)
    return leaky, known and re.compile(known.pattern, re.IGNORECASE)
