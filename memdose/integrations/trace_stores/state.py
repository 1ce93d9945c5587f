"""What the library keeps about one project of a trace store: ids, times and scores, and no key."""

import json
from collections.abc import Collection, Iterable, Mapping
from dataclasses import astuple, dataclass, replace

from memdose_distill.library.database import Database
from memdose_distill.library.runs import get_current_run, put_late_outcome, replace_run
from memdose_dosing.storage import digest

_AMONG = "IN (SELECT value FROM json_each(?2))"


@dataclass(frozen=True, slots=True)
class Position:
    """How far the pulls have come. Times are Unix seconds.

    They are those of the latest span that was fetched, and never the present time. So no span is
    missed after an outage of the exporter, or because this machine's clock is wrong.
    """

    options: str
    """A hash of the reading options. With others, everything is read again."""
    since: float
    traces_until: float
    scores_until: float


@dataclass(slots=True)
class Trace:
    """A trace, and the run that it is part of."""

    id: str
    root: str
    """The id of its root span, or "" if that has not come."""
    session: str
    """From `session_key`, or "" if it has none."""
    start: float
    run: str = ""


@dataclass(frozen=True, slots=True)
class ScoreOutcome:
    """What the score that was chosen as the outcome says about a trace, a span or a session."""

    time: float
    success: bool | None
    score: float | None


def session_key(session: str) -> str:
    """Hash a session's id, which may be an e-mail address or another name of a person."""
    return session and digest("session", session)


class PullState:
    """The library's rows for one project."""

    def __init__(self, database: Database, identity: Iterable[str]) -> None:
        self._database, self._source = database, digest(*identity)

    def position(self) -> Position | None:
        sql = "SELECT options, since, traces_until, scores_until FROM pulls WHERE source = ?"
        rows = self._database.rows(sql, (self._source,))
        return Position(*rows[0]) if rows else None

    def save_position(self, position: Position) -> None:
        with self._database.writing() as connection:
            row = (self._source, *astuple(position))
            connection.execute("INSERT OR REPLACE INTO pulls VALUES (?, ?, ?, ?, ?)", row)

    def traces_among(self, keys: Collection[str]) -> list[Trace]:
        """List the stored traces whose id, root or session is one of `keys`."""
        rows = self._database.rows(
            "SELECT id, root, session, start, run FROM pulled_traces"
            f" WHERE source = ?1 AND (id {_AMONG} OR root {_AMONG} OR session {_AMONG})",
            (self._source, json.dumps(list(filter(None, keys)))),
        )
        return [Trace(*row) for row in rows]

    def roots_since(self, start: float) -> dict[str, str]:
        """Map each stored trace that began at `start` or later to its root span."""
        sql = "SELECT id, root FROM pulled_traces WHERE source = ? AND start >= ?"
        return dict(self._database.rows(sql, (self._source, start)))

    def save_traces(self, traces: Collection[Trace]) -> set[str]:
        """Store traces, and give their runs the scores that came first.

        Returns:
            The ids of the runs whose outcome changed.
        """
        with self._database.writing() as connection:
            rows = ((self._source, *astuple(trace)) for trace in traces)
            sql = "INSERT OR REPLACE INTO pulled_traces VALUES (?, ?, ?, ?, ?, ?)"
            connection.executemany(sql, rows)
            return self._update_outcomes({trace.run for trace in traces})

    def save_verdicts(self, verdicts: Mapping[str, ScoreOutcome]) -> set[str]:
        """Store verdicts by subject, and return the ids of the runs whose outcome changed."""
        sql = (
            "INSERT INTO pulled_scores VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE"
            " SET time = ?3, success = ?4, score = ?5"
            " WHERE time < ?3 OR (time = ?3 AND (success IS NOT ?4 OR score IS NOT ?5))"
        )
        with self._database.writing() as connection:
            changed = [
                subject
                for subject, verdict in verdicts.items()
                if connection.execute(sql, (self._source, subject, *astuple(verdict))).rowcount
            ]
            return self._update_outcomes({trace.run for trace in self.traces_among(changed)})

    def clear_verdicts(self) -> None:
        """Drop the verdicts, and the outcomes that they gave. A person's labels stay."""
        with self._database.writing() as connection:
            rows = connection.execute(
                "SELECT subject FROM pulled_scores WHERE source = ?", (self._source,)
            )
            for id in {trace.run for trace in self.traces_among([key for (key,) in rows])}:
                if run := get_current_run(connection, id):
                    replace_run(connection, run, replace(run, success=None, score=None))
            connection.execute("DELETE FROM pulled_scores WHERE source = ?", (self._source,))

    def _update_outcomes(self, runs: Collection[str]) -> set[str]:
        """A run's outcome is its session's, or else that of its latest trace which has one."""
        sql = (
            "SELECT run, success, score FROM pulled_traces AS traces"
            " CROSS JOIN pulled_scores AS scores"
            " ON scores.source = ?1 AND subject IN (id, root, session)"
            f" WHERE traces.source = ?1 AND run {_AMONG}"
            " ORDER BY subject = session, start, subject = id"
        )
        changed = set()
        with self._database.writing() as connection:
            rows = connection.execute(sql, (self._source, json.dumps(list(runs))))
            last = {run: (success, score) for run, success, score in rows}
            for id, (success, score) in last.items():
                before = get_current_run(connection, id)
                put_late_outcome(connection, id, None if success is None else bool(success), score)
                if get_current_run(connection, id) != before:
                    changed.add(id)
        return changed
