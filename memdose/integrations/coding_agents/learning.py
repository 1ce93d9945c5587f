"""Learning from a project's conversations, in a process that outlives the hook that starts it."""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from memdose.home import in_main_checkout, redaction
from memdose.integrations.coding_agents import state
from memdose.integrations.coding_agents.agents import AGENTS
from memdose.integrations.coding_agents.state import Place
from memdose_dosing.errors import MemdoseError
from memdose_dosing.storage import digest

if TYPE_CHECKING:
    from memdose_distill.library.store import Store
    from memdose_distill.records import Run

PYTHON = (sys.executable, "-P", "-m")
"""With -P, no module in the user's project can stand in for one of ours."""

_LAG = 1.0
"""Seconds by which a transcript may trail its last event."""
_OPENING_LINES = 50
"""A transcript names its folder in one of its first few lines."""
_CWD = re.compile(rb'"cwd": ?("(?:[^"\\]|\\.)*")')


def learn_in_background(place: Place, going_on: str = "") -> None:
    """Start `learn`, and do not wait for it."""
    folder = in_main_checkout(place.folder)  # a worktree may be removed meanwhile
    folder = folder if folder.is_dir() else state.project_root(place.folder)
    subprocess.Popen(
        [*PYTHON, __name__, place.agent.name, folder, place.library, going_on],
        cwd=folder,  # where it finds memdose.toml
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # or it would end with the agent
    )


def learn(place: Place, going_on: str = "") -> None:
    """Read every transcript that is new or has grown, and mine as `memdose mine` would.

    Args:
        place: The agent, the project and the library.
        going_on: The transcript of a conversation that is not finished, which is left out.
    """
    from memdose_distill.library.importing import follow_repositories
    from memdose_distill.library.runs import unmined_ids
    from memdose_distill.library.store import Store

    with Store.open(place.library, create=True) as store:
        store.database.check()
        follow_repositories(store)
        _read_transcripts(store, place, going_on)
        try:
            if unmined_ids(store.database) & store.minable().keys():
                _mine(place.library)
        finally:
            embed(store)


def embed(store: "Store") -> None:
    """Make the vectors now, so that no prompt has to wait for them."""
    from memdose_distill.library.packing import pack_library

    if store.version:
        pack = pack_library(store, anonymise=False)
        pack.vectors()
        pack.example_vectors()


def _read_transcripts(store: "Store", place: Place, going_on: str) -> None:
    from memdose_distill.library.ingest import follow
    from memdose_distill.readers.options import ReadOptions, ReadReport

    project = place.project
    known = {Path(found.transcript): found.project for found in state.conversations(place)}
    heard = sorted(path for path, where in known.items() if where == project)
    # No hook has heard of some conversations, such as those from before installing.
    near = _logs_near(place, [*heard, Path(going_on)] if going_on else heard)
    unheard = [p for p in near if p not in known and _began_in(p, place)]
    patterns, personal = redaction(Path.cwd())
    how = ReadOptions(format=place.agent.log_format, redact=patterns, redact_personal=personal)

    def in_project(runs: Iterable["Run"]) -> Iterator["Run"]:
        return (replace(run, project=project) for run in runs)

    for paths in (heard, unheard):
        finished = [path for path in paths if str(path) != going_on]
        helpers = [log for p in finished for log in p.with_suffix("").glob("subagents/**/*.jsonl")]
        report = ReadReport()
        logs = [str(path) for path in (*finished, *helpers)]
        follow(store, logs, how, report, in_project, purpose=f"ours {project}")
        if report.skipped and paths is heard:
            where, why = report.skipped[0]
            more = f", and {len(report.skipped) - 1:,} more" if report.skipped[1:] else ""
            state.log_fault(place, "learning", f"Skipped {where}: {why}{more}.")


def _logs_near(place: Place, transcripts: Iterable[Path]) -> list[Path]:
    """List all of the agent's transcripts. These ones show where it keeps them."""
    name, pattern = place.agent.logs
    searches = set()
    for path in transcripts:
        top = [folder for folder in path.parents[pattern.count("/") :][:1] if folder.name == name]
        searches.add((top[0], pattern) if top else (path.parent, "*.jsonl"))
    return sorted({found for folder, wanted in searches for found in folder.glob(wanted)})


def _began_in(transcript: Path, place: Place) -> bool:
    """Say whether a conversation began in this project, without reading all of it."""
    with suppress(OSError, ValueError), transcript.open("rb") as file:
        for line in islice(file, _OPENING_LINES):
            if found := _CWD.search(line):
                folder = Path(json.loads(found[1]))
                return folder.is_absolute() and state.project_name(folder) == place.project
    return False


def _mine(library: Path) -> None:
    """Mine through the command, so that all that `memdose.toml` sets for it holds."""
    command = [*PYTHON, "memdose", "mine", "--library", str(library)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        why = " ".join(done.stderr.splitlines()[-2:]).removeprefix("memdose: ")
        raise MemdoseError(f"`memdose mine` failed: {why or f'exit code {done.returncode}'}")


def _learn_in_turn(place: Place, going_on: str) -> None:
    """One process learns and one waits, which will find whatever a third would have found."""
    folder = state.private_folder(place.library / "learning")
    queue = digest(place.agent.name, place.project, bool(going_on), length=8)
    waiting = FileLock(folder / f"waiting-{queue}.lock")
    try:
        waiting.acquire(blocking=False)
    except Timeout:
        return
    with FileLock(folder / "running.lock"):
        time.sleep(0 if going_on else _LAG)
        waiting.release()
        learn(place, going_on)


def _main(agent: str, folder: str, library: str, going_on: str) -> None:
    place = Place(AGENTS[agent], Path(folder), Path(library))
    try:
        if hasattr(os, "nice"):  # not on Windows
            os.nice(10)
        _learn_in_turn(place, going_on)
    except Exception as failure:  # noqa: BLE001 (nobody is watching, so `status` shows it)
        state.log_fault(place, "learning", failure)


if __name__ == "__main__":
    _main(*sys.argv[1:])
