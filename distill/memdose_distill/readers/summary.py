"""Counts over a stream of runs, and pass^k."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from math import comb

from memdose_distill.readers.scratch import scratch_database
from memdose_distill.records import Run

_HIGHEST_K = 16


@dataclass(frozen=True, slots=True)
class Summary:
    """What `memdose runs` prints."""

    runs: int
    tool_calls: int
    tool_errors: int
    successes: int
    failures: int
    held_out: int
    tasks: int
    unknown: int
    pass_k: dict[int, float]
    """The chance that k trials of a task all pass, for each k that every judged task reaches."""
    models: list[str]


def summarise(runs: Iterable[Run]) -> Summary:
    """Count runs, calls and outcomes, in constant memory."""
    schema = "create table run (id primary key, env, task, model, agent, calls, errors, ok, held)"
    with closing(scratch_database(schema)) as database:
        database.executemany(
            "insert or replace into run values (?,?,?,?,?,?,?,?,?)", map(_row, runs)
        )
        totals = "count(*), total(calls), total(errors), total(ok), total(not ok), total(held)"
        count, calls, errors, passed, failed, held = map(
            int, database.execute(f"select {totals} from run").fetchone()
        )
        (tasks,) = database.execute(
            "select count(*) from (select distinct env, task from run)"
        ).fetchone()
        # Trials of different models or agents are not trials of the same thing.
        trials = database.execute(
            "select n, passed, count(*) from (select count(*) as n, sum(ok) as passed from run "
            "where ok is not null group by env, task, model, agent) group by n, passed"
        ).fetchall()
        models = [
            name
            for (name,) in database.execute("select distinct model from run order by 1")
            if name
        ]
    unknown = count - passed - failed
    return Summary(
        count, calls, errors, passed, failed, held, tasks, unknown, _pass_k(trials), models
    )


def _row(run: Run) -> tuple[object, ...]:
    calls = [step.error for step in run.steps if step.kind == "call"]
    task = (run.environment, run.task_id, run.model, run.agent)
    return run.id, *task, len(calls), sum(calls), run.success, run.held_out


def _pass_k(trials: list[tuple[int, int, int]]) -> dict[int, float]:
    """tau-bench's unbiased estimate, from (trials, passes, tasks with those)."""
    tasks = sum(alike for _, _, alike in trials)
    highest = min(_HIGHEST_K, min((n for n, _, _ in trials), default=0))
    return {
        k: sum(alike * comb(passed, k) / comb(n, k) for n, passed, alike in trials) / tasks
        for k in range(1, highest + 1)
    }
