"""Decisions on several guidelines at once, and decisions that race with another writer."""

import pytest

from memdose_distill.library import decisions
from memdose_distill.library.explain import review_queue
from memdose_distill.library.importing import import_lessons
from memdose_distill.library.store import Store, VersionConflict
from memdose_distill.records import Lesson
from memdose_dosing.errors import InputError
from tests.support.library import about, take_in


@pytest.fixture
def waiting(store):
    """Two guidelines that conflict, and one that is in doubt."""
    take_in(store, "Always confirm before cancelling.", "Never confirm before cancelling.")
    import_lessons(store, [Lesson(text="Read every page.", origin="import:b", doubt="unclear")])
    return [about(store, word).id for word in ("Always", "Never", "Read")]


def test_approving_several_is_one_version(store, waiting):
    always, never, doubted = waiting
    assert sorted(review_queue(store)) == sorted(waiting)
    approved = decisions.approve_many(store, [always, doubted])
    assert [guideline.status for guideline in approved] == ["active", "active"]
    assert (store.version, review_queue(store)) == (3, [])
    assert store.log()[0].cause == f"approve {doubted}; prefer {always} to {never}"


def test_both_sides_of_a_conflict_cannot_be_approved(store, waiting):
    with pytest.raises(InputError, match="conflicts with"):
        decisions.approve_many(store, waiting[::-1])
    assert store.version == 2


def test_a_change_that_began_before_another_writers_is_not_written(store, waiting):
    before, draft = store.begin_change()
    draft.entries.clear()
    with Store.open(store.folder) as other:
        decisions.pin(other, waiting[2])
    with pytest.raises(VersionConflict):
        store.commit(before, draft, "too late")
    assert (store.version, about(store, "Read").pinned) == (3, True)
