"""Before mining: take in what is new in followed logs, and bring recorded runs up to date."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from memdose_distill.actions.init import check_sources
from memdose_distill.actions.tally import counted
from memdose_distill.library import followed
from memdose_distill.library.database import LibraryUnwritable
from memdose_distill.library.recorded import recorded_ids, rewrite, unmined_ids, untrusted_ids
from memdose_distill.library.runs import StoredMarks, get_run
from memdose_distill.library.store import Store
from memdose_distill.readers.draft import Draft, Log
from memdose_distill.readers.options import ReadOptions, ReadReport
from memdose_distill.readers.outcomes import Outcomes
from memdose_distill.readers.read import read_runs
from memdose_distill.readers.sources import children, expand, is_log_name
from memdose_distill.readers.transcript import Transcript
from memdose_distill.records import Run
from memdose_distill.redaction.redact import Redactor
from memdose_dosing.digest import digest
from memdose_dosing.errors import InputError


def gather(store: Store, logs: Sequence[str] | None, how: ReadOptions, report: ReadReport) -> None:
    """`logs` is `None` when the caller reads logs of its own, and joins the outcomes to those."""
    store.database.check()
    follow_repositories(store)
    if how.redact or how.redact_personal:
        _redact_recorded(store, Redactor(how.redact, how.redact_personal), report)
    if logs is not None and how.trust_users:
        trust_recorded(store)
    if logs:
        follow(store, logs, replace(how, outcomes=None), report)
    if logs is not None and how.outcomes:
        _join_outcomes(store, how, report)


def trust_recorded(store: Store) -> None:
    """Take the user turns of the runs recorded so far as the owner's."""
    _revise(store, untrusted_ids(store.database), lambda run: replace(run, from_owner=True))


def follow_repositories(store: Store) -> None:
    """Holds back what `init` read and its files no longer say, unless the library is read-only."""
    with suppress(LibraryUnwritable):
        check_sources(store)


def follow(
    store: Store,
    logs: Sequence[str],
    how: ReadOptions,
    report: ReadReport,
    choose: Callable[[Iterable[Run]], Iterable[Run]] = iter,
    purpose: str = "",
) -> None:
    """Stores the runs of the files that are new, have changed, or are to be read in a new way.

    `purpose` names what `choose` does, so that a file is read again for another choice.
    """
    there = [log for log in logs if _exists(log)]
    for log in logs:
        if log not in there:
            report.note(f"There are no logs at {log}.")
    manner = digest(repr(replace(how, strict=False)), purpose)
    # Stamped before they are read: what is appended meanwhile is then new the next time.
    states = dict(_states(expand(there)))
    known = followed.unchanged(store.database, states, manner)
    marks = StoredMarks(lambda: store.database)
    runs = read_runs(there, replace(how, unchanged=known, may_be_empty=True), report, marks)
    if left_out := store.add_runs(choose(runs), redacted=True, given=True).forgotten:
        report.note(f"Left out: {counted(left_out, 'run')} that `memdose forget` removed.")
    settled = set(report.settled)  # any other has to be read each time, since it may rest on others
    manners = {file: manner if file in settled else "" for file in states.keys() - known}
    followed.mark_read(store.database, states, manners)


def count_unread(store: Store, logs: Sequence[str]) -> int:
    """The files among followed logs that are new or have changed."""
    states = dict(_states(expand([log for log in logs if _exists(log)])))
    return sum(map(is_log_name, states.keys() - followed.unchanged(store.database, states)))


def _exists(log: str) -> bool:
    try:
        return any(expand([log]))
    except InputError:  # the agent may not have run yet, or its logs were cleared away
        return False


def _states(paths: Iterable[Path | None]) -> Iterator[tuple[Path, str]]:
    for path in filter(None, paths):
        with suppress(OSError):  # reading reports it
            if path.is_dir():
                yield from _states(children(path))
            else:
                status = path.stat()
                yield path.resolve(), f"{status.st_size},{status.st_mtime_ns}"


def _redact_recorded(store: Store, redactor: Redactor, report: ReadReport) -> None:
    changed = _revise(store, recorded_ids(store.database), redactor.run)
    if mined := len(changed & store.book().sources.keys()) if changed else 0:
        report.note(
            f"Redacted after having been mined: {counted(mined, 'recorded run')}. Earlier versions "
            "may still quote them; `memdose forget` clears those too."
        )
    if changed:
        store.database.scrub()


def _join_outcomes(store: Store, how: ReadOptions, report: ReadReport) -> None:
    outcomes = Outcomes(how, report)
    log = Log(str(store.folder), None, report, how.strict)
    unmined = unmined_ids(store.database)
    judged = {}
    for run in store.runs():
        # Today's result for a task says nothing about a run of it that was judged and mined before.
        task = run.task_id if run.success is None or run.id in unmined else ""
        draft = Draft(transcript=Transcript(), task_id=run.task_id, name=run.id)
        joined = outcomes.join(replace(run, task_id=task), draft, log)
        if (joined.success, joined.score) != (run.success, run.score):
            judged[run.id] = joined.success, joined.score
    outcomes.close()
    _revise(store, judged, lambda r: replace(r, success=judged[r.id][0], score=judged[r.id][1]))


def _revise(store: Store, ids: Iterable[str], change: Callable[[Run], Run]) -> set[str]:
    """Returns the ids of the runs that it changed."""
    changed = set()
    for seen in store.runs(ids):
        if change(seen) != seen:
            with store.database.writing() as connection:
                if run := get_run(connection, seen.id):  # an agent may have recorded more since
                    rewrite(connection, run, change(run))
                    changed.add(run.id)
    return changed
