"""Where a library stands, and what to run next."""

import os
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path

from memdose.losses import Loss, open_losses
from memdose_distill.library.database import Database
from memdose_distill.library.history import summarise_change
from memdose_distill.library.importing import follow_repositories
from memdose_distill.library.ingest import count_unread
from memdose_distill.library.packing import pack_library
from memdose_distill.library.runs import dosed_runs, unmined_ids
from memdose_distill.library.store import Store
from memdose_distill.records import Run
from memdose_distill.replay import moments
from memdose_dosing.checks import WARNING_MARK, History, is_warning
from memdose_dosing.records import Guideline
from memdose_eval.experiments.live import Live, compare_live, compare_trials, current

_WAIT = 3.0  # seconds, for a program that has locked the whole file
_NOT_REPEATED = ("--confirm", "--json", "--debug", "--library")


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
    trials: Mapping[str, Live] = field(default_factory=dict)
    """Each model's latest comparison of two packs."""
    losses: Sequence[Loss] = ()
    """The proven losses that call for action. With any, the command fails."""
    checks: Sequence[CheckCount] = ()
    """The checks that have fired, the most frequent first."""


def read_status(library: Path, logs: Sequence[str]) -> Status:
    with Store(library, Database(library, create=False, wait=_WAIT)) as store:
        store.database.check()
        follow_repositories(store)
        book, minable = store.snapshot(), store.minable()
        counts, pack = summarise_change(book, book), pack_library(store, embedder=None)
        held_out, dosed = store.count_held_out(), dosed_runs(store.database)
        live, trials = compare_live(dosed), compare_trials(dosed)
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
            live=current(live),
            trials=current(trials),
            losses=open_losses(store, pack, [*live, *trials]),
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


def remember_calibration(store: Store, model: str, arguments: Sequence[str]) -> None:
    """Keep the arguments of a `calibrate` command, unless they hold a secret.

    `--confirm` is left out, since the test split should not be used again without a thought.
    """
    from memdose_distill.redaction.redact import Redactor

    after_library = {at + 1 for at, word in enumerate(arguments) if word == "--library"}
    kept = shlex.join(
        word
        for at, word in enumerate(arguments)
        if at not in after_library and word.partition("=")[0] not in _NOT_REPEATED
    )
    with store.database.writing() as connection:
        connection.execute("DELETE FROM calibrations WHERE model = ?", (model,))
        if Redactor().text(kept) == kept:
            folder = os.path.relpath(Path.cwd(), store.folder.resolve())
            connection.execute("INSERT INTO calibrations VALUES (?, ?, ?)", (model, folder, kept))


def next_step(
    status: Status, hooked: Mapping[str, str], library: Path, flag: str = "", has_env: bool = False
) -> tuple[str | None, str]:
    """Return the command to run next, if one is needed, and why. It runs as it is.

    Args:
        status: The library's state.
        hooked: The coding agents that have hooks here, each with what is wrong with them, or "".
        library: The library's folder.
        flag: What a command needs at its end to find the library.
        has_env: `memdose.toml` names the environment for `calibrate`.
    """
    for loss in status.losses[:1]:
        if loss.undone:
            return f"memdose export{flag}", "replaces the pack that loses"
        if loss.roll_back_to is None:
            return f"memdose log{flag}", "lists the versions that you can roll back to"
        return f"memdose rollback {loss.roll_back_to}{flag}", "takes back what the pack changed"
    for agent, problem in hooked.items():
        if problem:
            return f"memdose install {agent}{flag}", f"mends the hooks: {problem}"
    if status.unmined or status.unread_logs:
        return f"memdose mine{flag}", "learns from what is new"
    if status.to_review:
        return f"memdose review{flag}", "settles the guidelines that are held back until you decide"
    if status.stale:
        return _calibrate_again(status.stale[0], library, flag, has_env)
    if hooked:
        return None, f"the hooks of {' and '.join(hooked)} advise, check and learn as you work"
    if not status.guidelines:
        why = "shows how to learn from logs; for a coding agent, see `memdose install --help`"
        return "memdose mine --help", why
    if not status.doses:
        why = "ships them; `memdose calibrate --help` shows how to measure first if they help"
        return f"memdose export{flag}", why
    return f"memdose export{flag}", "ships the guidelines with their calibrated doses"


def _calibrate_again(model: str, library: Path, flag: str, has_env: bool) -> tuple[str, str]:
    why = "measures the dose again, on today's guidelines"
    with Store.open(library) as store:
        saved = store.database.rows(
            "SELECT folder, body FROM calibrations WHERE model = ?", [model]
        )
    for folder, arguments in saved:
        command = shlex.join(["memdose", *shlex.split(arguments)])
        place = (library.resolve() / folder).resolve()
        if place == Path.cwd():
            return f"{command}{flag}", why
        if place.is_dir():  # its paths, and the agent's command, are relative to that folder
            named = shlex.quote(str(library.resolve()))
            return f"(cd {shlex.quote(str(place))} && {command} --library {named})", why
    if has_env:
        return f"memdose calibrate --model {shlex.quote(model)}{flag}", why
    return "memdose calibrate --help", f"shows how to measure the dose of {model} again"
