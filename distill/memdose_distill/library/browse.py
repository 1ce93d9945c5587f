"""Finding things in a library: guidelines by filter, runs by id, and pages of runs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from memdose_distill.library.history import counted
from memdose_distill.library.runs import get_current_run, get_run, is_forgotten
from memdose_distill.library.schema import OUTCOME, TIME
from memdose_distill.library.store import IS_CURRENT, Store, resolve_id
from memdose_distill.records import Run
from memdose_dosing.errors import InputError
from memdose_dosing.records import Guideline, Scope
from memdose_dosing.scope import in_scope
from memdose_dosing.text import clip

_TASK_LENGTH = 300
"""Characters of a task in a listing: enough to recognise it, and a page stays small."""
_OUTCOMES = {"pass": True, "fail": False, "unknown": None}
_SEARCHED = "id || ' ' || json_extract(body, '$.task_id') || ' ' || json_extract(body, '$.task')"
_OUTGROWN = f"SELECT id FROM outgrown CROSS JOIN runs USING (id) WHERE NOT ({IS_CURRENT})"


@dataclass(frozen=True, slots=True, kw_only=True)
class Filter:
    """Which guidelines to list. A guideline has to pass each field that is set."""

    everything: bool = False
    """List undeliverable ones too. Naming a status has the same effect."""
    statuses: tuple[str, ...] = ()
    kinds: tuple[str, ...] = ()
    """Worked examples are listed only if their kind is named."""
    tools: tuple[str, ...] = ()
    scope: Scope = field(default_factory=Scope)
    min_confidence: float = 0.0
    words: tuple[str, ...] = ()
    stale: bool = False

    def allows(self, guideline: Guideline) -> bool:
        text = f"{guideline.when} {guideline.text}".casefold()
        return (
            (guideline.status in self.statuses if self.statuses else self._shown(guideline))
            and (guideline.kind in self.kinds if self.kinds else not guideline.is_example)
            and (not self.tools or any(_is_about(guideline, tool, text) for tool in self.tools))
            and in_scope(guideline, self.scope)
            and guideline.confidence >= self.min_confidence
            and all(word in text for words in self.words for word in words.casefold().split())
            and (not self.stale or bool(guideline.stale))
        )

    def _shown(self, guideline: Guideline) -> bool:
        held = self.stale and guideline.status == "candidate"
        return self.everything or guideline.deliverable or held


def _is_about(guideline: Guideline, tool: str, text: str) -> bool:
    """Match `send` to `apis.mail.send`. An imported guideline names its tools only in its text."""
    if not guideline.tools:
        return re.search(rf"(?<!\w){re.escape(tool.casefold())}(?!\w)", text) is not None
    return any(f".{tool}.".casefold() in f".{name}.".casefold() for name in guideline.tools)


@dataclass(frozen=True, slots=True, kw_only=True)
class RunSummary:
    """One line of a listing of runs."""

    id: str
    task_id: str
    scenario: str
    task: str
    """Shortened to one line."""
    model: str
    time: str
    split: str
    success: bool | None
    estimate: bool | None
    steps: int
    errors: int


@dataclass(frozen=True, slots=True)
class RunPage:
    """A part of a listing of runs."""

    runs: tuple[RunSummary, ...]
    total: int
    """How many runs the whole listing has."""


def list_runs(
    store: Store, offset: int = 0, limit: int = 50, outcome: str | None = None, text: str = ""
) -> RunPage:
    """List one page of runs, the newest first. Runs with no time come last, by id.

    Without `text`, it reads an index and the page's own transcripts. With it, it reads them all.

    Args:
        offset: How many runs to skip.
        limit: The most runs on the page.
        outcome: List only the runs with this outcome: `pass`, `fail` or `unknown`.
        text: List only the runs that have this in their id, their task or their task's id.
    """
    if limit < 1:
        raise InputError(f"A page holds at least one run, and the limit is {limit}.")
    if outcome is not None and outcome not in _OUTCOMES:
        raise InputError(f"An outcome is pass, fail or unknown, and not {outcome!r}.")
    conditions = [f"id NOT IN ({_OUTGROWN})"]
    values: list[object] = []
    if outcome:
        conditions.append(f"{OUTCOME} IS ?")
        values.append(_OUTCOMES[outcome])
    if text:
        conditions.append(f"instr(lower({_SEARCHED}), lower(?))")
        values.append(text)
    chosen = f"FROM transcripts WHERE {' AND '.join(conditions)}"
    with store.database.reading():
        sql = f"SELECT id {chosen} ORDER BY {TIME} DESC, id LIMIT ? OFFSET ?"
        ids = [id for (id,) in store.database.rows(sql, (*values, limit, offset))]
        total = store.database.value(f"SELECT count(*) {chosen}", values)
        return RunPage(tuple(map(_summary, store.runs(ids))), total)


def summarise_runs(store: Store, ids: Sequence[str], offset: int, limit: int) -> RunPage:
    """List one page of the runs with these ids, in their order."""
    return RunPage(tuple(map(_summary, store.runs(ids[offset : offset + limit]))), len(ids))


def _summary(run: Run) -> RunSummary:
    return RunSummary(
        id=run.id,
        task_id=run.task_id,
        scenario=run.scenario,
        task=clip(run.task, _TASK_LENGTH),
        model=run.model,
        time=run.time,
        split=run.split,
        success=run.success,
        estimate=run.estimate,
        steps=len(run.steps),
        errors=sum(step.error for step in run.steps),
    )


def find_run(store: Store, prefix: str) -> Run:
    """Find a run by its id, or the start of it. Raises `InputError` for none or several."""
    prefix = prefix.encode(errors="replace").decode()
    with store.database.reading() as connection:
        if run := get_run(connection, prefix) or get_current_run(connection, prefix):
            return run
        if is_forgotten(connection, prefix):
            raise InputError(f"The run {prefix} was removed by `memdose forget`.")
        rows = connection.execute(
            f"SELECT id FROM runs WHERE id >= ?1 AND id < ?1 || char(0x10FFFF) AND {IS_CURRENT}",
            (prefix,),
        )
        return next(store.runs([resolve_id(prefix, [id for (id,) in rows], "run")]))


def find_step(store: Store, reference: str) -> tuple[Run, int | None]:
    """Find the run and the step that `RUN` or `RUN:STEP` names.

    `STEP` is a position in `Run.steps`, from 0. An id may itself end in a colon and a number, so a
    run with exactly that id comes first.

    Returns:
        The run, and the step's position or `None`.
    """
    reference = reference.encode(errors="replace").decode()
    prefix, _, number = reference.rpartition(":")
    with store.database.reading() as connection:
        is_id = get_run(connection, reference) or is_forgotten(connection, reference)
    if is_id or not (prefix and re.fullmatch(r"\d{1,9}", number)):
        return find_run(store, reference), None
    run = find_run(store, prefix)
    if int(number) >= len(run.steps):
        raise InputError(
            f"The run {run.id} has no step {number}. It has {counted(len(run.steps), 'step')}, "
            "numbered from 0."
        )
    return run, int(number)
