"""Read tasks in AppWorld's format without the engine: the practice set, or the official data."""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from memdose_distill.progress import SILENT, Progress
from memdose_distill.records import Step
from memdose_dosing.errors import InputError
from memdose_dosing.records import Task
from memdose_dosing.storage import digest
from memdose_eval.environments.appworld import engine
from memdose_eval.environments.appworld.practice import SPLITS, apis_called, practice_root
from memdose_eval.environments.appworld.reference import requests_as_calls

OUTPUTS = Path("experiments", "outputs")
_OFFICIAL_SPLITS = ("train", "dev", "test_normal", "test_challenge")


@dataclass(frozen=True, slots=True, kw_only=True)
class Dataset:
    """A set of AppWorld tasks on disk."""

    name: str
    root: Path
    """What AppWorld calls its root: the folder that holds `data/`."""
    splits: tuple[str, ...]
    apps: Mapping[str, str]
    """Each app's description."""
    signatures: tuple[str, ...] = ()
    """A line for each function that the short prompt lists, the same for every task."""
    world: str = ""
    """A hash of the data that all tasks start from, where their `db_version` does not name it."""

    def tasks(self, split: str) -> list[Task]:
        """Read the tasks of one split. Raise `InputError` for an unknown split or damaged data."""
        if split not in self.splits:
            raise InputError(
                f"--env {self.name} has no split '{split}'. Choose from {', '.join(self.splits)}."
            )
        lines = _read(self.root / "data" / "datasets" / f"{split}.txt").decode().splitlines()
        # A line may carry a tag after a colon.
        ids = [line.split(":")[0].strip() for line in lines if line.strip()]
        try:
            return [self._task(task_id, split) for task_id in ids]
        except KeyError as missing:
            raise _damaged(self.root / "data" / "tasks", f"a task has no {missing}") from missing

    def fingerprint(self, task: Task) -> str:
        """Hash what the task says, what it starts from and how it is judged."""
        folder = self.root / "data" / "tasks" / task.id
        paths = [folder / "specs.json", *folder.glob("dbs/*"), *folder.glob("ground_truth/*.*")]
        hashes = {
            path.relative_to(folder).as_posix(): hashlib.sha256(_read(path)).hexdigest()
            for path in paths
        }
        return digest(engine.VERSION, self.world, hashes)

    def api_docs(self) -> list[Mapping[str, Any]]:
        """Read the documentation of every function of every app."""
        files = sorted((self.root / "data" / "api_docs" / "standard").glob("*.json"))
        return [doc for file in files for doc in _read_json(file).values()]

    def reference_calls(self, task: Task, progress: Progress = SILENT) -> tuple[Step, ...] | None:
        """Read the calls of a task's reference solution, or `None` if the data has none."""
        file = self.root / "data" / "tasks" / task.id / "ground_truth" / "api_calls.json"
        if not file.exists():
            return None
        try:
            calls, undocumented = requests_as_calls(_read_json(file), self.api_docs())
        except (LookupError, TypeError) as failure:
            raise _damaged(file, f"a request cannot be read ({failure})") from failure
        if undocumented:
            progress.note(
                f"{task.id}: the miners are not shown {len(undocumented)} of the reference "
                f"solution's requests, such as {undocumented[0]}, since they are not documented."
            )
        return calls

    def experiment_folder(self, name: str) -> Path:
        """Return the folder in which `appworld evaluate` looks for an experiment's outputs."""
        if not re.fullmatch(r"(?!.*memory)\w[\w.-]*", name):
            raise InputError(
                f"'{name}' cannot name an AppWorld experiment: use letters, digits, '_', '-' and "
                "'.', and not the word 'memory'."
            )
        return self.root / OUTPUTS / name

    def _task(self, task_id: str, split: str) -> Task:
        folder = self.root / "data" / "tasks" / task_id
        specs = _read_json(folder / "specs.json")
        metadata = _read_json(folder / "ground_truth" / "metadata.json")
        return Task(
            task_id,
            task_id.split("_")[0],
            specs["instruction"],
            split=split,
            difficulty=metadata["difficulty"],
            tools=_tools(folder / "ground_truth"),
            data={
                "signed_in": metadata.get("signed_in", False),
                "supervisor": specs.get("supervisor") or specs["main_user"],
                "datetime": specs["datetime"],
            },
        )


def _tools(ground_truth: Path) -> tuple[str, ...]:
    listed, solution = ground_truth / "required_apis.json", ground_truth / "compiled_solution.py"
    if listed.exists():
        return tuple(f"apis.{api}" for api in _read_json(listed))
    # Official tasks come with a solution instead, and those of the test splits with neither.
    return apis_called(_read(solution).decode()) if solution.exists() else ()


def official_root() -> Path:
    """Return the folder of the official data: `APPWORLD_ROOT`, or else the cache."""
    own = os.environ.get("APPWORLD_ROOT")
    return Path(own).expanduser().resolve() if own else engine.home() / "official"


def open_dataset(name: str) -> Dataset:
    """Open `practice` or `appworld`. If it is not set up, raise `InputError` with what to do."""
    if name == "practice":
        root = practice_root()
        if not (root.exists() and engine.virtualenv().is_ready):
            raise InputError("The practice set is not set up yet. Run: memdose appworld setup")
        built = _read_json(root / "data" / "practice.json")
        return Dataset(
            name=name,
            root=root,
            splits=SPLITS,
            apps=_apps(),
            signatures=tuple(built["signatures"]),
            world=built["world"],
        )
    if name != "appworld":
        raise InputError(f"There is no data set '{name}'. Choose practice or appworld.")
    root = official_root()
    if not all((root / "data" / part).is_dir() for part in ("datasets", "tasks", "base_dbs")):
        if os.environ.get("APPWORLD_ROOT"):
            raise InputError(
                f"APPWORLD_ROOT is {root}, which has no AppWorld data in data/. Correct it, or "
                "unset it and run: memdose appworld setup --official"
            )
        raise InputError(
            "AppWorld's official data is not here. Run: memdose appworld setup --official "
            "(or set APPWORLD_ROOT to a folder that already holds its data/)"
        )
    check_version(root)
    if not (practice_root().exists() and engine.virtualenv().is_ready):
        raise InputError("AppWorld's engine is not set up yet. Run: memdose appworld setup")
    return Dataset(name=name, root=root, splits=_OFFICIAL_SPLITS, apps=_apps())


def check_version(root: Path) -> None:
    """Refuse data of another version now. The engine would do so only when an episode starts."""
    specs = min((root / "data" / "tasks").glob("*/specs.json"), default=None)
    found = _read_json(specs).get("db_version") if specs else None
    if found not in (None, engine.DATA_VERSION):
        raise InputError(
            f"{root} holds AppWorld data of version {found}, and memdose's engine (appworld "
            f"{engine.VERSION}) reads only version {engine.DATA_VERSION}. Point APPWORLD_ROOT at "
            "such data, or unset it and run: memdose appworld setup --official"
        )


def _apps() -> dict[str, str]:
    # The descriptions are in the engine's code, not its data. Set-up copies them out.
    return dict(_read_json(practice_root() / "data" / "apps.json"))


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as failure:
        raise _damaged(path, failure.strerror or "cannot be read") from failure


def _read_json(path: Path) -> Any:
    try:
        return json.loads(_read(path))
    except (json.JSONDecodeError, UnicodeDecodeError) as failure:
        raise _damaged(path, "not JSON") from failure


def _damaged(path: Path, cause: str) -> InputError:
    return InputError(
        f"{path}: {cause}. This copy of the data is damaged: remove it, and run memdose appworld "
        "setup (with --official for the official data)."
    )
