"""Joins results that are kept apart from the logs to their runs, by run id or task id."""

from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from memdose_distill.readers.draft import Draft, Log
from memdose_distill.readers.options import ReadOptions, ReadReport
from memdose_distill.readers.outcome_rows import Row, read_rows
from memdose_distill.readers.verdicts import passes
from memdose_distill.run import Run
from memdose_dosing.errors import InputError


class Outcomes:
    def __init__(self, options: ReadOptions, report: ReadReport) -> None:
        path = Path(str(options.outcomes))
        self._threshold, self._report = options.threshold, report
        self._rows = read_rows(Log(str(path), path, report, options.strict), options)
        self._by_run: dict[str, list[Row]] = defaultdict(list)
        self._by_task: dict[str, list[Row]] = defaultdict(list)
        for row in self._rows:
            if row.run:
                self._by_run[row.run].append(row)
            if row.task:
                self._by_task[row.task].append(row)
        self._used: set[Row] = set()
        self._counts: Counter[str] = Counter()
        self._name = str(path)

    def join(self, run: Run, draft: Draft, log: Log) -> Run:
        rows = self._matching(run, draft, log)
        if not rows:
            self._counts["had no row"] += 1
            return run
        verdicts = {passes(row.value, self._threshold, self._report): row for row in rows}
        if True in verdicts and False in verdicts:
            raise InputError(
                f"{verdicts[True].where} passes task {run.task_id} and {verdicts[False].where} "
                "fails it. Add a run_id or trial to the rows and the runs, to say which is which."
            )
        if not self._used.isdisjoint(rows):  # right for one result a task, wrong for one a trial
            self._counts["took the same row as another run; add a run_id if they differ"] += 1
        self._used.update(rows)
        for success in (True, False):
            if row := verdicts.get(success):
                self._counts["had their own outcome overruled"] += run.success is (not success)
                return replace(run, success=success, score=row.score)
        return run

    def _matching(self, run: Run, draft: Draft, log: Log) -> list[Row]:
        names = [name for name in (run.id, draft.name, *draft.aliases) if name]

        def fitting(rows: list[Row]) -> list[Row]:
            return [
                row
                for row in rows
                if _agree(row.trial, draft.trial)
                and _agree(row.environment, run.environment)
                and _agree(row.model.rpartition("/")[2], run.model.rpartition("/")[2])
            ]

        for name in names:
            rows = [r for r in self._by_run.get(name, []) if _agree(r.task, draft.task_id)]
            if rows := fitting(rows):
                return rows
        for name in (run.task_id, *names, log.stem, log.path.name if log.path else ""):
            # A row that names another run of the same task says nothing about this one.
            rows = [r for r in self._by_task.get(name, []) if not (r.run and draft.name)]
            if rows := fitting(rows) or fitting(self._by_run.get(name, [])):
                return rows
        return []

    def close(self) -> None:
        left = [row for row in self._rows if row not in self._used]
        self._report.unmatched += [(row.where, row.run or row.task) for row in left]
        for what, runs in self._counts.items():
            if runs:
                self._report.note(f"{self._name}: {runs:,} of the runs {what}.")


def _agree(a: str, b: str) -> bool:
    return not a or not b or a == b
