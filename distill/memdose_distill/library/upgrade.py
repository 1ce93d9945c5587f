"""Clean what an earlier release stored, once, when its library is first opened."""

import logging
import sqlite3
from contextlib import suppress
from dataclasses import replace

from memdose_distill.grounding.ground import screen
from memdose_distill.library import versions
from memdose_distill.library.caches import StoredCorpus
from memdose_distill.library.database import LibraryUnwritable
from memdose_distill.library.redact import redact_records
from memdose_distill.library.runs import run_digest
from memdose_distill.library.schema import encode
from memdose_distill.library.store import Store
from memdose_distill.merge.consolidate import consolidate, drop_lessons
from memdose_distill.merge.derive import derive
from memdose_distill.merge.records import Decision
from memdose_distill.miners.people.mine import ORIGIN, PeopleMiner
from memdose_distill.progress import SILENT
from memdose_distill.readers.identity import was_from_owner
from memdose_distill.redaction.redact import Redactor

log = logging.getLogger("memdose")


def upgrade(store: Store) -> None:
    """Redact the library again, and withdraw the rules that were not plainly its owner's.

    It is one transaction, so an upgrade that is interrupted starts again at the next opening.
    """
    with store.database.writing() as connection:
        if not connection.execute("DELETE FROM upgrade_due").rowcount:
            return  # another process did it while this one waited
        before = store.version
        redact_records(store, Redactor())
        _mark_owners_runs(connection, store)
        _relearn_peoples_rules(connection, store)
        causes = [entry.cause for entry in reversed(store.log()) if entry.version > before]
    # A reader in another process keeps the log from being emptied. SQLite removes the log when
    # the last connection closes.
    with suppress(LibraryUnwritable):
        store.database.scrub()
    if causes and not store.database.is_copy:
        log.warning(
            "Upgraded the library in %s: %s. Export your packs and reports again.",
            store.folder,
            "; ".join(causes),
        )


def _mark_owners_runs(connection: sqlite3.Connection, store: Store) -> None:
    """Set `Run.from_owner`, which earlier releases lacked. The runs still count as mined."""
    given = dict(connection.execute("SELECT id, digest FROM runs WHERE given"))
    for run in filter(was_from_owner, store.runs(given)):
        marked = replace(run, from_owner=True)
        digest = run_digest(marked)
        connection.execute("UPDATE transcripts SET body = ? WHERE id = ?", (encode(marked), run.id))
        connection.execute("UPDATE runs SET digest = ? WHERE id = ?", (digest, run.id))
        connection.execute(
            "UPDATE sources SET body = replace(body, ?, ?) WHERE id = ?",
            (given[run.id], digest, run.id),
        )


def _relearn_peoples_rules(connection: sqlite3.Connection, store: Store) -> None:
    """Replace the rules that were taken from user turns with those that are found today.

    A guideline on which a person has decided keeps its lessons, and so stays as they left it.
    """
    before = versions.read_snapshot(connection)
    outdated = {
        id
        for entry in before.entries.values()
        for id in entry.lessons
        if before.lessons[id].origin == ORIGIN and not _person_decided(entry.decision)
    }
    if not outdated:
        return
    draft = before.copy()
    found = PeopleMiner().mine(StoredCorpus(store, draft.sources), SILENT)
    # New lessons go in first, so that a rule which is found again keeps its id.
    consolidate(draft, map(screen, found.lessons), lambda: None)
    drop_lessons(draft, outdated)
    derive(draft)
    withdrawn = len(before.entries.keys() - draft.entries.keys())
    cause = f"withdraw rules that the public stated, or that were not meant to stand ({withdrawn})"
    versions.write_version(connection, before, draft, cause)


def _person_decided(decision: Decision) -> bool:
    kept = decision.pinned or decision.edit or decision.approved
    return bool(kept or decision.retired or decision.private)
