"""Learning from a project's conversations, in a process that outlives the hook that starts it."""

import fcntl
import os
import sys
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from memdose.home import redaction
from memdose.integrations.claude_code import state
from memdose_dosing.errors import MemdoseError

if TYPE_CHECKING:
    from memdose_distill.library.store import Store
    from memdose_distill.records import Run

PYTHON = (sys.executable, "-P", "-m")
"""With -P, no module in the user's project can stand in for one of ours."""

_LAG = 1.0  # seconds by which a transcript may trail its last event


def learn_in_background(library: Path, project: Path, going_on: str = "") -> None:
    """`going_on` is the transcript of a conversation that is known not to be finished."""
    import subprocess

    subprocess.Popen(
        [*PYTHON, __name__, library, project, going_on],
        cwd=project if project.is_dir() else None,  # where it finds memdose.toml
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # or it would end with Claude Code
    )


def learn(library: Path, project: Path, going_on: str = "") -> None:
    """Reads every transcript that is new or has grown, and mines as `memdose mine` would."""
    from memdose_distill.actions.gather import follow_repositories
    from memdose_distill.library.recorded import unmined_ids
    from memdose_distill.library.store import Store

    with Store.open(library, create=True) as store:
        store.database.check()
        follow_repositories(store)
        _read_transcripts(store, project, going_on)
        try:
            if unmined_ids(store.database) & store.minable().keys():
                _mine(library)
        finally:
            embed(store)


def embed(store: "Store") -> None:
    """Makes the vectors now, so that no prompt has to wait for them."""
    from memdose_distill.actions.pack import pack_library

    if store.version:
        pack_library(store, anonymise=False).vectors()


def _read_transcripts(store: "Store", project: Path, going_on: str) -> None:
    from memdose_distill.actions.gather import follow
    from memdose_distill.readers.options import ReadOptions, ReadReport

    known = {Path(found.transcript): found.project for found in state.conversations(store.folder)}
    heard = sorted(path for path, where in known.items() if where == str(project))
    # Beside them lie the conversations of which no hook heard, such as those before installing.
    folders = {path.parent for path in (*heard, *([Path(going_on)] if going_on else []))}
    unheard = sorted({path for folder in folders for path in folder.glob("*.jsonl")} - set(known))
    patterns, personal = redaction(Path.cwd())
    how = ReadOptions(format="claude-code", redact=patterns, redact_personal=personal)

    def ours(runs: Iterable["Run"]) -> Iterator["Run"]:
        return (replace(run, project=str(project)) for run in runs)

    def made_here(runs: Iterable["Run"]) -> Iterator["Run"]:
        return ours(run for run in runs if Path(run.project).is_relative_to(project))

    for paths, choose in ((heard, ours), (unheard, made_here)):
        finished = [path for path in paths if str(path) != going_on and path.is_file()]
        helpers = [log for p in finished for log in p.with_suffix("").glob("subagents/**/*.jsonl")]
        report = ReadReport()
        logs = [str(path) for path in (*finished, *helpers)]
        follow(store, logs, how, report, choose, purpose=f"{choose.__name__} {project}")
        if report.skipped and choose is ours:
            where, why = report.skipped[0]
            more = f", and {len(report.skipped) - 1:,} more" if report.skipped[1:] else ""
            state.log_fault(store.folder, "learning", f"Skipped {where}: {why}{more}.")


def _mine(library: Path) -> None:
    """Through the command, so that all that `memdose.toml` sets for it holds."""
    import subprocess

    command = [*PYTHON, "memdose", "mine", "--library", str(library)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        why = " ".join(done.stderr.splitlines()[-2:]).removeprefix("memdose: ")
        raise MemdoseError(f"`memdose mine` failed: {why or f'exit code {done.returncode}'}")


def _main(library: Path, project: Path, going_on: str) -> None:
    """One process learns and one waits, which will find whatever a third would have found."""
    from memdose_dosing.storage import digest

    os.nice(10)
    folder = state.state_folder(library)
    with (
        (folder / f"waiting-{digest(str(project), bool(going_on), length=8)}.lock").open(
            "w"
        ) as waiting,
        (folder / "learning.lock").open("w") as learning,
    ):
        try:
            fcntl.flock(waiting, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return
        fcntl.flock(learning, fcntl.LOCK_EX)
        time.sleep(0 if going_on else _LAG)
        waiting.close()
        learn(library, project, going_on)


if __name__ == "__main__":
    _library, _project, _going_on = sys.argv[1:]
    try:
        _main(Path(_library), Path(_project), _going_on)
    except Exception as failure:  # noqa: BLE001 (nobody is watching: `status` shows it)
        state.log_fault(Path(_library), "learning", failure)
