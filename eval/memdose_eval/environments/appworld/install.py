"""Set-up: the engine, the practice set and, on request, the official data."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from distill.progress import SILENT, Progress
from dosing.errors import InputError
from memdose_eval.environments.appworld import engine
from memdose_eval.environments.appworld.dataset import check_version, official_root, open_dataset
from memdose_eval.environments.appworld.practice import build_practice, practice_root

# The download runs no model-written code, and needs to find the user's proxy.
_NETWORK = ("HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


def setup(official: bool = False, progress: Progress = SILENT, python: str | None = None) -> None:
    """Build whatever is missing or out of date. Safe to repeat, interrupt, or run twice at once."""
    if not hasattr(os, "fork"):
        raise InputError("AppWorld's workers need Linux or macOS. On Windows, run memdose in WSL.")
    if os.environ.get("APPWORLD_ROOT"):
        try:
            check_version(official_root())
        except InputError as problem:
            if official:
                raise
            progress.note(f"The practice set does not need it, but: {problem}")
    interpreter = engine.find_python(python) if python else None
    download = official and not os.environ.get("APPWORLD_ROOT")
    # A cache that is complete may be read-only, so it is not locked.
    if download or not (engine.is_installed() and practice_root().exists()):
        with _locked(progress):
            if not engine.is_installed():
                engine.install_engine(interpreter or engine.find_python(None), progress)
            if not practice_root().exists():
                progress.note("Building the practice set.")
                _publish(build_practice, practice_root())
            if download and not official_root().exists():
                progress.note("Downloading AppWorld's official data.")
                _publish(_download, official_root())
    if official:
        open_dataset("appworld")


@contextmanager
def _locked(progress: Progress) -> Iterator[None]:
    engine.home().mkdir(parents=True, exist_ok=True)
    lock = FileLock(engine.home() / "setup.lock")
    try:
        lock.acquire(timeout=1)
    except Timeout:
        progress.note("Waiting for another memdose that is setting up AppWorld.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _publish(make: Callable[[Path], None], root: Path) -> None:
    """Have `make` write `data/` in a scratch folder. `root` appears whole, or not at all."""
    scratch = engine.scratch_root()
    staged = engine.home() / "staged"
    try:
        make(scratch)
        shutil.rmtree(staged, ignore_errors=True)
        staged.mkdir()
        shutil.move(scratch / "data", staged / "data")
        staged.rename(root)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _download(root: Path) -> None:
    network = {name: value for name, value in os.environ.items() if name.upper() in _NETWORK}
    engine.run_logged(
        [engine.engine_python(), engine.SCRIPTS / "download.py"],
        "AppWorld's official data could not be downloaded: check the network, or set "
        "APPWORLD_ROOT to a folder that already holds its data/.",
        engine.engine_environment(root) | network,
    )
