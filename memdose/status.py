"""Where a library stands, and what to run next."""

import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path

from memdose_distill.actions.gather import count_unread, follow_repositories
from memdose_distill.actions.pack import pack_library
from memdose_distill.actions.tally import tally
from memdose_distill.library.database import Database
from memdose_distill.library.recorded import dosed_runs, unmined_ids
from memdose_distill.library.store import Store
from memdose_distill.records import Run
from memdose_distill.replay import moments
from memdose_dosing.checks import WARNING_MARK, History, is_warning
from memdose_dosing.records import Guideline
from memdose_eval.experiments.live import Live, compare_live, current

_WAIT = 3.0  # seconds, for a program that has locked the whole file


@dataclass(frozen=True, slots=True)
class CheckCount:
    """What came of one guideline's warnings, in the stored runs."""

    id: str
    text: str
    fired: int
    """The turns in which it held a call or a reply."""
    changed_course: int
    """Of those, the turns in which the agent went on and did not break it again."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Status:
    version: int = 0
    runs: int = 0
    unmined: int = 0
    held_out: int = 0
    unread_logs: int = 0
    """Files among the followed logs that are new or have changed."""
    guidelines: int = 0
    """Deliverable ones."""
    core: int = 0
    to_review: int = 0
    doses: Mapping[str, str] = field(default_factory=dict)
    """What is prescribed, by model."""
    stale: Sequence[str] = ()
    """Models whose prescription was measured on other guidelines."""
    live: Mapping[str, Live] = field(default_factory=dict)
    checks: Sequence[CheckCount] = ()
    """The checks that have fired, the most frequent first."""


def read_status(library: Path, logs: Sequence[str]) -> Status:
    with Store(library, Database(library, create=False, wait=_WAIT)) as store:
        store.database.check()
        follow_repositories(store)
        book, minable = store.snapshot(), store.minable()
        counts, pack = tally(book, book), pack_library(store, embedder=None)
        held_out = store.count_held_out()
        return Status(
            version=book.version,
            runs=len(minable) + held_out,
            unmined=len(unmined_ids(store.database) & minable.keys()),
            held_out=held_out,
            unread_logs=count_unread(store, logs),
            guidelines=counts.guidelines,
            core=len(pack.resolve(None, "curated").core),
            to_review=counts.to_review,
            doses={p.model: p.dose for p in pack.prescriptions},
            stale=[p.model for p in pack.prescriptions if p.stale],
            live=current(compare_live(dosed_runs(store.database))),
            checks=_count_warnings(store),
        )


def _count_warnings(store: Store) -> list[CheckCount]:
    """Count from the runs themselves, so that it works wherever the checks ran."""
    guidelines = [guideline for guideline in store.guidelines() if guideline.check]
    sql = (
        "SELECT id FROM transcripts WHERE instr(body, ?)"
        " EXCEPT SELECT id FROM outgrown EXCEPT SELECT key FROM episodes"
    )
    ids = [id for (id,) in store.database.rows(sql, (WARNING_MARK,))] if guidelines else []
    fired: Counter[str] = Counter()
    changed: Counter[str] = Counter()
    for run in store.runs(ids):
        for (_, id), changed_course in _after_warnings(run, guidelines).items():
            fired[id] += 1
            changed[id] += changed_course
    texts = {guideline.id: guideline.text for guideline in guidelines}
    return [CheckCount(id, texts[id], count, changed[id]) for id, count in fired.most_common()]


def _after_warnings(run: Run, guidelines: Sequence[Guideline]) -> dict[tuple[int, str], bool]:
    """Say whether the agent changed course, for each turn and each guideline that warned in it.

    It did if it went on, and the check fired at no later moment of the turn. So a call that is
    repeated after the look-up that the warning asked for counts as a change.
    """
    went_on: set[tuple[int, str]] = set()
    broke_again: set[tuple[int, str]] = set()
    typed = (s.kind == "user" and not s.harness and not is_warning(s.text) for s in run.steps)
    turns = list(accumulate(map(int, typed)))
    warned = []
    for turn, step in zip(turns, run.steps, strict=True):
        if step.kind != "agent" and is_warning(step.text):
            (alone := History()).add_user(step.text)
            warned += [(turn, g.id) for g in guidelines if alone.warned_of(g.text)]
    for position, history, call in moments(run):
        for guideline in guidelines if history.warnings else ():
            if guideline.check and history.warned_of(guideline.text):
                went_on.add(key := (turns[position], guideline.id))
                if guideline.check.fires(history, call):
                    broke_again.add(key)
    return {key: key in went_on and key not in broke_again for key in warned}


def next_step(status: Status, hooked: Mapping[str, str]) -> tuple[str | None, str]:
    """Return the command to run next, if one is needed, and why.

    Args:
        status: The library's state.
        hooked: The coding agents that have hooks here, each with what is wrong with them, or "".
    """
    for agent, problem in hooked.items():
        if problem:
            return f"memdose install {agent}", f"mends the hooks: {problem}"
    if status.unmined or status.unread_logs:
        return "memdose mine", "learns from what is new"
    if status.to_review:
        return "memdose review", "settles the guidelines that are held back until you decide"
    if status.stale:
        command = f"memdose calibrate --model {shlex.quote(status.stale[0])}"
        return command, "measures the dose again, on today's guidelines"
    if hooked:
        return None, f"the hooks of {' and '.join(hooked)} advise, check and learn as you work"
    if not status.guidelines:
        return "memdose mine PATH", "learns from logs; or run `memdose install claude-code`"
    if not status.doses:
        return "memdose export", "ships them; `memdose calibrate` first measures if they help"
    return "memdose export", "ships the guidelines with their calibrated doses"
