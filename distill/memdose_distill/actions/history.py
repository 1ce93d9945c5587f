"""Comparing versions, and going back to one."""

from dataclasses import dataclass, replace

from memdose_distill.library import rolled_back, versions
from memdose_distill.library.runs import set_undone_aside
from memdose_distill.library.store import Store
from memdose_dosing.packs.diff import Change, diff_guidelines


@dataclass(frozen=True, slots=True, kw_only=True)
class RolledBack:
    version: int
    guidelines: int
    """Deliverable ones."""
    set_aside: int
    made_public: tuple[str, ...]


def diff_versions(store: Store, before: int, after: int) -> list[Change]:
    old, new = (
        [replace(guideline, source_tasks=()) for guideline in store.guidelines(version)]
        for version in (before, after)
    )
    return diff_guidelines(old, new)


def rollback(store: Store, version: int) -> RolledBack:
    """Restores `version` exactly, as a new one.

    Runs that came with an undone call to mine are set aside until they are given again. A
    guideline that the rollback takes out of delivery is retired if mining finds it again.
    """
    store.database.check()
    with store.database.writing() as connection:
        wanted, latest = versions.read_book(connection, version), versions.read_book(connection)
        made = versions.write_book(connection, latest, wanted, f"rollback to version {version}")
        set_aside = set_undone_aside(connection)
        rolled_back.note(connection, latest, wanted)
    delivered = [e for e in wanted.entries.values() if e.guideline and e.guideline.deliverable]
    private = {id for id, entry in latest.entries.items() if entry.decision.private}
    return RolledBack(
        version=made,
        guidelines=len(delivered),
        set_aside=set_aside,
        made_public=tuple(e.id for e in delivered if e.id in private and not e.decision.private),
    )
