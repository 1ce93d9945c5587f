"""What comes before mining: store what is new in followed logs, and update recorded runs."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from memdose_distill.library.history import counted
from memdose_distill.library.importing import follow_repositories
from memdose_distill.library.inbox import take_in
from memdose_distill.library.outcomes import with_late_outcomes
from memdose_distill.library.runs import (
    StoredMarks,
    get_run,
    recorded_ids,
    replace_run,
    unmined_ids,
    untrusted_ids,
)
from memdose_distill.library.store import Store
from memdose_distill.readers.files import LogFile, children, expand, is_log_name
from memdose_distill.readers.options import ReadOptions, ReadReport
from memdose_distill.readers.outcomes import Outcomes
from memdose_distill.readers.protocol import RunDraft
from memdose_distill.readers.read import read_runs
from memdose_distill.records import Run
from memdose_distill.redaction.redact import Redactor
from memdose_dosing.dialects.transcript import Transcript
from memdose_dosing.errors import InputError
from memdose_dosing.storage import digest


def gather(store: Store, logs: Sequence[str] | None, how: ReadOptions, report: ReadReport) -> None:
    """Bring the stored runs up to date, so that they are ready to be mined.

    Args:
        logs: The paths to follow. `None` means that the caller reads logs of its own, and that
            the outcomes and the trust in `how` are for those logs alone.
    """
    store.database.check()
    take_in(store.database, wait=True)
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
    _update_runs(store, untrusted_ids(store.database), lambda run: replace(run, from_owner=True))


def follow(
    store: Store,
    logs: Sequence[str],
    how: ReadOptions,
    report: ReadReport,
    choose: Callable[[Iterable[Run]], Iterable[Run]] = iter,
    purpose: str = "",
) -> None:
    """Store the runs of the log files that are new, have changed, or are read with new options.

    Args:
        choose: Filters or relabels the runs before they are stored.
        purpose: Names what `choose` does, so that a file is read again for another purpose.
    """
    existing = [log for log in logs if _exists(log)]
    for log in logs:
        if log not in existing:
            report.note(f"There are no logs at {log}.")
    options = digest(repr(replace(how, strict=False)), purpose)
    # The files are measured before they are read, so what is appended meanwhile is new next time.
    states = dict(_states(expand(existing)))
    known = _already_read(store, states, options)
    marks = StoredMarks(lambda: store.database)
    runs = read_runs(existing, replace(how, unchanged=known, may_be_empty=True), report, marks)
    runs = with_late_outcomes(store, choose(runs), report)
    if left_out := store.add_runs(runs, redacted=True, given=True).forgotten:
        report.note(f"Left out: {counted(left_out, 'run')} that `memdose forget` removed.")
    settled = set(report.settled)  # any other file may depend on others, and is read every time
    read_with = {file: options if file in settled else "" for file in states.keys() - known}
    with store.database.writing() as connection:
        rows = ((_file_key(file), f"{states[file]} {used}") for file, used in read_with.items())
        connection.executemany("INSERT OR REPLACE INTO logs_read VALUES (?, ?)", rows)


def count_unread(store: Store, logs: Sequence[str]) -> int:
    """Count the files among followed logs that are new or have changed."""
    states = dict(_states(expand([log for log in logs if _exists(log)])))
    return sum(map(is_log_name, states.keys() - _already_read(store, states)))


def _already_read(store: Store, states: Mapping[Path, str], options: str = "") -> frozenset[Path]:
    """Return the files that were read in their present state and, if given, with these options."""
    known = dict(store.database.rows("SELECT file, stamp FROM logs_read"))
    return frozenset(
        file
        for file, state in states.items()
        if known.get(_file_key(file), "").startswith(f"{state} {options}")
    )


def _file_key(file: Path) -> str:
    return digest(str(file))  # a library may be shared, and a path can name a person


def _exists(log: str) -> bool:
    try:
        return any(expand([log]))
    except InputError:  # the agent may not have run yet, or its logs were cleared away
        return False


def _states(paths: Iterable[Path | None]) -> Iterator[tuple[Path, str]]:
    """Yield each file under the paths, with its size and its time of last change."""
    for path in filter(None, paths):
        with suppress(OSError):  # reading reports it
            if path.is_dir():
                yield from _states(children(path))
            else:
                status = path.stat()
                yield path.resolve(), f"{status.st_size},{status.st_mtime_ns}"


def _redact_recorded(store: Store, redactor: Redactor, report: ReadReport) -> None:
    changed = _update_runs(store, recorded_ids(store.database), redactor.run)
    if mined := len(changed & store.snapshot().sources.keys()) if changed else 0:
        report.note(
            f"Redacted after they were mined: {counted(mined, 'recorded run')}. Earlier versions "
            "may still quote them; `memdose forget` clears those too."
        )
    if changed:
        store.database.scrub()


def _join_outcomes(store: Store, how: ReadOptions, report: ReadReport) -> None:
    outcomes = Outcomes(how, report)
    log = LogFile(str(store.folder), None, report, how.strict)
    unmined = unmined_ids(store.database)
    judged = {}
    for run in store.runs():
        # A task's new result does not apply to an earlier run that has an outcome and was mined.
        task = run.task_id if run.success is None or run.id in unmined else ""
        draft = RunDraft(transcript=Transcript(), task_id=run.task_id, name=run.id)
        joined = outcomes.join(replace(run, task_id=task), draft, log)
        if (joined.success, joined.score) != (run.success, run.score):
            judged[run.id] = joined.success, joined.score
    outcomes.close()
    _update_runs(
        store, judged, lambda r: replace(r, success=judged[r.id][0], score=judged[r.id][1])
    )


def _update_runs(store: Store, ids: Iterable[str], change: Callable[[Run], Run]) -> set[str]:
    """Replace each run with `change(run)`, and return the ids of those that changed."""
    changed = set()
    for seen in store.runs(ids):
        if change(seen) != seen:
            with store.database.writing() as connection:
                if run := get_run(connection, seen.id):  # an agent may have recorded more since
                    replace_run(connection, run, change(run))
                    changed.add(run.id)
    return changed
