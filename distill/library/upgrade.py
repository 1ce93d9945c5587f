"""Clean what an earlier release stored, once, when its library is first opened."""

import logging
from contextlib import suppress

from distill.library.database import LibraryUnwritable
from distill.library.redact import redact_records
from distill.library.store import Store
from distill.redaction.redact import Redactor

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
