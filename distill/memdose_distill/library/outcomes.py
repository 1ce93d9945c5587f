"""Outcomes that come apart from their runs: a person's labels, and outcomes that arrive late.

A run's stored outcome is the first of these that exists:

1. a person's label;
2. an outcome that came alone, such as from another machine, before or after its run;
3. the outcome in the run's log, or the one that was recorded with it.

The first two are kept in the table `outcomes`, so reading the log again does not undo them.
A run with none of the three may have an estimate: see `judging`.
"""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from memdose_distill.library.browse import find_run
from memdose_distill.library.history import counted
from memdose_distill.library.runs import get_current_run, put_label, put_late_outcome
from memdose_distill.library.store import Store
from memdose_distill.records import Run
from memdose_dosing.errors import InputError

if TYPE_CHECKING:
    from memdose_distill.readers.options import ReadReport


def label(store: Store, id: str, success: bool | None) -> Run:
    """Record a person's verdict on a run. The guidelines change at the next mining.

    Args:
        id: The run's id, or the start of it.
        success: `None` removes the label, and gives the run its own outcome back.

    Returns:
        The run as it is now stored.
    """
    with store.database.writing() as connection:
        run = get_current_run(connection, find_run(store, id).id)
        if not run:
            raise InputError(f"The run {id} is no longer stored.")
        return put_label(connection, run, success)


def labelled_ids(store: Store) -> set[str]:
    """Return the ids of the runs that a person has labelled."""
    return {id for (id,) in store.database.rows("SELECT run FROM outcomes WHERE origin = 'label'")}


def waiting_outcomes(store: Store) -> list[tuple[str, bool | None, float | None]]:
    """List the outcomes whose runs are not stored here: the run's id, its success and its score."""
    rows = store.database.rows(
        "SELECT run, success, score FROM outcomes"
        " WHERE origin = 'late' AND run NOT IN (SELECT id FROM runs) ORDER BY run"
    )
    return [(id, None if success is None else bool(success), score) for id, success, score in rows]


def with_late_outcomes(store: Store, runs: Iterable[Run], report: "ReadReport") -> Iterator[Run]:
    """Yield the runs that are being read, then store the outcomes that their files held alone.

    Args:
        report: The report of the reading that gives `runs`.
    """
    read = set()
    for run in runs:
        read.add(run.id)
        yield run
    if not report.late_outcomes:
        return
    with store.database.writing() as connection:
        waiting = [
            late
            for late in report.late_outcomes
            if not put_late_outcome(connection, late.run_id, late.success, late.score)
            and late.run_id not in read
        ]
    if waiting:
        report.note(
            f"Kept until the runs arrive: {counted(len(waiting), 'outcome')} with no stored run. "
            f"The first is for {waiting[0].run_id}, at {waiting[0].where}."
        )
    report.late_outcomes.clear()
