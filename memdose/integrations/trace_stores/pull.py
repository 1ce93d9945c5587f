"""Fetch what is new in a trace store, and store it as runs with their outcomes."""

import json
import math
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from importlib import import_module
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from memdose.integrations.trace_stores.protocol import (
    FIRST_PULL,
    LATE_SCORES,
    LATE_SPANS,
    LONGEST_TRACE,
    WINDOW,
    FetchedSpan,
    TraceStore,
)
from memdose.integrations.trace_stores.state import (
    Position,
    PullState,
    ScoreOutcome,
    Trace,
    session_key,
)
from memdose_distill.library.runs import put_run
from memdose_distill.library.store import WRITE_BATCH, Store
from memdose_distill.readers.build_run import build_run
from memdose_distill.readers.options import ReadOptions, ReadReport
from memdose_distill.readers.outcomes import parse_outcome, passes
from memdose_distill.readers.read import LogWalker
from memdose_distill.readers.scratch import Scratch
from memdose_distill.records import Run
from memdose_distill.redaction.redact import Redactor
from memdose_dosing.dialects.fields import BadRecord, label
from memdose_dosing.errors import InputError, missing_extra
from memdose_dosing.storage import digest

STORES = {"phoenix": "Phoenix", "langfuse": "Langfuse", "langsmith": "LangSmith"}
"""The class in each store's module."""
LABELS = {"memdose_dose": "dose", "memdose_pack": "pack"}
"""The keys of a span's metadata that bring a run into the live comparison, and the run's fields."""


@dataclass(slots=True)
class Pulled:
    """What one pull changed. The sets hold the ids of runs."""

    new: set[str] = field(default_factory=set)
    grown: set[str] = field(default_factory=set)
    """They were stored before, and have changed: a conversation went on, for example."""
    scored: set[str] = field(default_factory=set)
    """They got an outcome, or another one."""
    forgotten: set[str] = field(default_factory=set)
    unfinished: set[str] = field(default_factory=set)
    """The ids of the traces that are still running, which a later pull will take."""


def connect(name: str, url: str | None = None, project: str | None = None) -> TraceStore:
    """Make the client for one of `STORES`. Keys come from the store's own environment variables."""
    if name != "phoenix" and not find_spec(name):
        raise missing_extra(name, f"Pulling from {STORES[name]}")
    source: TraceStore = getattr(import_module(f"{__package__}.{name}"), STORES[name])(url, project)
    return source


def pull(
    store: Store,
    source: TraceStore,
    how: ReadOptions,
    report: ReadReport,
    since: float | None = None,
    again: bool = False,
) -> Pulled:
    """Store the traces and scores that are new. After a failure, call it again to resume.

    Args:
        store: The library.
        source: The trace store.
        how: `how.score` names the score that is the outcome.
        report: Gets the traces that were skipped, and notes for the user.
        since: The Unix time to begin at. It matters only for the first pull, or to go further back.
        again: Fetch all that began at `since` or later, even if it was fetched before.
    """
    if how.threshold is not None and not math.isfinite(how.threshold):
        raise InputError("--threshold must be a number, such as 0.5.")
    store.database.check()
    now, state = time.time(), PullState(store.database, source.identity)
    position = _resume(state, how, since, again, now)
    job = _Job(store, source, state, how, report, now)
    report.progress.start("Fetching spans")
    start = max(position.since, position.traces_until - LATE_SPANS.total_seconds())
    while start < now:
        end = min(start + WINDOW.total_seconds(), now)
        if latest := job.fetch_traces(start, end):
            position = replace(position, traces_until=max(position.traces_until, latest))
            state.save_position(position)
        start = end
    job.fetch_scores(position.scores_until - LATE_SPANS.total_seconds())
    if state.position():
        state.save_position(replace(position, scores_until=position.traces_until))
    for what, (number, where) in report.doubts.items():
        report.notes.append(f"{what}: {number:,} (first in {where}).")
    report.doubts.clear()
    job.pulled.grown -= job.pulled.new
    return job.pulled


def _resume(
    state: PullState, how: ReadOptions, since: float | None, again: bool, now: float
) -> Position:
    """Go on from the last pull, unless this one goes further back or reads with other options."""
    last, options = state.position(), digest(repr(replace(how, strict=False)))
    if since is None:
        since = last.since if last else now - FIRST_PULL.total_seconds()
    if last and last.options == options and since >= last.since:
        return replace(last, traces_until=since, scores_until=since) if again else last
    if how.score:
        state.clear_verdicts()  # they may be those of another score
    return Position(options, since, since, since)


class _Job:
    """One pull."""

    def __init__(
        self,
        store: Store,
        source: TraceStore,
        state: PullState,
        how: ReadOptions,
        report: ReadReport,
        now: float,
    ) -> None:
        self._store, self._source, self._state = store, source, state
        self._how, self._report, self._now = replace(how, format=source.format), report, now
        self._redactor = Redactor(how.redact, how.redact_personal)
        self.pulled = Pulled()

    def fetch_traces(self, start: float, end: float) -> float | None:
        """Store the conversations that have a span in a window, and return the latest's time."""
        with TemporaryDirectory(prefix="memdose-pull-") as folder:
            spool = _Spool(Path(folder) / "spans.jsonl", self._report)
            spool.add(self._source.spans_between(start, end))
            if not spool.traces:
                return None
            latest = spool.latest
            # A trace with no root may have begun before the window. Its root names its session.
            cut = [trace.id for trace in spool.traces.values() if not trace.root]
            spool.add(self._source.spans_of(cut, start - WINDOW.total_seconds()))
            keys = {key for trace in spool.traces.values() for key in (trace.id, trace.session)}
            known = self._state.traces_among(keys)
            if others := [trace for trace in known if trace.id not in spool.traces]:
                earliest = min(trace.start for trace in others) - 1  # servers round their times
                spool.add(self._source.spans_of([trace.id for trace in others], earliest))
            recent = self._now - LONGEST_TRACE.total_seconds()
            running = {t.id for t in spool.traces.values() if not t.root and t.start > recent}
            self.pulled.unfinished |= running
            runs = self._read(spool, running, {trace.id: trace.run for trace in known})
            while batch := list(islice(runs, WRITE_BATCH)):
                self._save(batch)
        return latest

    def fetch_scores(self, since: float) -> None:
        """Store the scores with the chosen name. Without one, tell the user which there are."""
        roots = self._state.roots_since(since - LATE_SCORES.total_seconds())
        verdicts: dict[str, ScoreOutcome] = {}
        names = set()
        for score in self._source.scores(since, roots):
            names.add(score.name)
            if score.name != self._how.score:
                continue
            try:
                value = parse_outcome(score.value)
            except BadRecord as failure:
                if self._how.strict:
                    raise InputError(f"{self._source.label}: {failure}.") from None
                self._report.note(f"A score was left out: {failure}.")
                continue
            subject = session_key(score.subject) if score.of_session else score.subject
            earlier = verdicts.get(subject)
            if value is not None and not (earlier and earlier.time >= score.time):
                success = passes(value, self._how.threshold, self._report)
                number = None if isinstance(value, bool) else value
                verdicts[subject] = ScoreOutcome(score.time, success, number)
        self.pulled.scored |= self._state.save_verdicts(verdicts)
        listed = ", ".join(sorted(names)[:20])
        if names and not self._how.score:
            self._report.note(f"No score is the outcome yet ({listed}). Pick one with --score.")
        elif names and self._how.score not in names:
            self._report.note(f"--score {self._how.score}: the scores found are only {listed}.")
        elif self._how.score and self.pulled.new and not self.pulled.scored:
            self._report.note(
                f"--score {self._how.score}: no new trace has it yet, nor has its root span or its "
                "session. Scores of other spans are not outcomes."
            )

    def _read(
        self, spool: "_Spool", running: set[str], run_of: dict[str, str]
    ) -> Iterator[tuple[Run, list[Trace]]]:
        """Yield each redacted run with its traces. A run keeps the id that it was stored under."""
        if running == spool.traces.keys():
            return
        file, skipped = str(spool.without(running)), len(self._report.skipped)
        with closing(Scratch()) as scratch:
            for found in LogWalker(self._how, self._report, scratch).drafts([file]):
                draft = found.draft
                names = dict.fromkeys((draft.name, *draft.aliases))
                ids = [name for name in names if name in spool.traces]
                where = f"{self._source.label}, trace {draft.name}"
                try:
                    run = build_run(draft, where, self._how, self._report)
                except BadRecord as failure:
                    found.log.skip(where, str(failure))
                    continue
                labels = {k: v for id in reversed(ids) for k, v in spool.labels.get(id, {}).items()}
                id = next((run_of[id] for id in ids if id in run_of), run.id)
                run = self._redactor.run(replace(run, id=id, **labels))
                yield run, [replace(spool.traces[id], run=run.id) for id in ids]
        self._report.skipped[skipped:] = [  # the temporary file means nothing to the user
            (self._source.label if where.startswith(file) else where, why)
            for where, why in self._report.skipped[skipped:]
        ]

    def _save(self, batch: list[tuple[Run, list[Trace]]]) -> None:
        pulled = self.pulled
        results = {"new": pulled.new, "updated": pulled.grown, "forgotten": pulled.forgotten}
        with self._store.database.writing() as connection:
            for run, _ in batch:
                # They count as recorded, not as read from a log: a rollback would set those
                # aside until their log is mined again, and these have none.
                results.get(put_run(connection, run, given=False), set()).add(run.id)
            pulled.scored |= self._state.save_traces([t for _, traces in batch for t in traces])


class _Spool:
    """The spans of one window, in a file, since a day's spans may not fit in memory."""

    def __init__(self, path: Path, report: ReadReport) -> None:
        self._path, self._report = path, report
        self._trace_of_line: list[str] = []
        self._seen: set[tuple[str, str]] = set()
        self.traces: dict[str, Trace] = {}
        self.labels: dict[str, dict[str, Any]] = {}
        self.latest = 0.0

    def add(self, spans: Iterable[FetchedSpan]) -> None:
        with self._path.open("a", encoding="utf-8") as file:
            for span in spans:
                if (span.trace, span.id) in self._seen:
                    continue
                self._seen.add((span.trace, span.id))
                self._trace_of_line.append(span.trace)
                file.write(json.dumps(span.record) + "\n")
                trace = self.traces.setdefault(span.trace, Trace(span.trace, "", "", span.start))
                trace.start = min(trace.start, span.start)
                trace.session = trace.session or session_key(span.session)
                trace.root = span.id if span.ends_trace else trace.root
                self.latest = max(self.latest, span.start)
                for key in LABELS.keys() & span.metadata.keys():
                    self.labels.setdefault(span.trace, {})[LABELS[key]] = label(span.metadata[key])
                self._report.progress.advance()

    def without(self, traces: set[str]) -> Path:
        """Return a file with the spans of all other traces."""
        if not traces:
            return self._path
        copy = self._path.with_name("finished.jsonl")
        with self._path.open("rb") as lines, copy.open("wb") as file:
            pairs = zip(lines, self._trace_of_line, strict=True)
            file.writelines(line for line, trace in pairs if trace not in traces)
        return copy
