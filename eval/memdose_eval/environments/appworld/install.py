"""Install AppWorld's engine, the practice set and, on request, the official data."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from memdose_distill.progress import SILENT, Progress
from memdose_dosing.errors import InputError
from memdose_eval.environments.appworld import engine
from memdose_eval.environments.appworld.dataset import check_version, official_root, open_dataset
from memdose_eval.environments.appworld.practice import build_practice, practice_root

# The download runs no model-written code, and needs to find the user's proxy.
_PROXY_VARIABLES = ("HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


def setup(official: bool = False, progress: Progress = SILENT, python: str | None = None) -> None:
    """Build whatever is missing or out of date. It may be interrupted, or run twice at once.

    Args:
        official: Also download the official data, unless `APPWORLD_ROOT` names a copy.
        progress: Where each step is announced.
        python: The Python 3.11 to install the engine with.
    """
    if os.environ.get("APPWORLD_ROOT"):
        try:
            check_version(official_root())
        except InputError as problem:
            if official:
                raise
            progress.note(f"The practice set does not need the official data, but note: {problem}")
    interpreter = engine.find_python(python) if python else None
    download = official and not os.environ.get("APPWORLD_ROOT")
    # A cache that is complete may be read-only, so it is not locked.
    if download or not (engine.virtualenv().is_ready and practice_root().exists()):
        with engine.virtualenv().lock(progress):
            if not engine.virtualenv().is_ready:
                engine.install(interpreter or engine.find_python(None), progress)
            if not practice_root().exists():
                progress.note("Building the practice set.")
                _build_atomically(build_practice, practice_root())
            if download and not official_root().exists():
                progress.note("Downloading AppWorld's official data.")
                _build_atomically(_download, official_root())
    if official:
        open_dataset("appworld")


def _build_atomically(make: Callable[[Path], None], root: Path) -> None:
    """Have `make` write `data/` in a scratch folder. `root` appears whole, or not at all."""
    scratch = engine.make_scratch_root()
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
    network = {
        name: value for name, value in os.environ.items() if name.upper() in _PROXY_VARIABLES
    }
    engine.virtualenv().run_step(
        [engine.virtualenv().python, engine.SCRIPTS / "download.py"],
        "AppWorld's official data could not be downloaded: check the network, or set "
        "APPWORLD_ROOT to a folder that already holds its data/.",
        engine.variables(root) | network,
    )
