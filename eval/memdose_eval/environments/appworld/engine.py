"""AppWorld's own virtual environment: where it is, how it is built, how its scripts start.

AppWorld needs pydantic 1, and litellm and DSPy need pydantic 2, so the two never share a process.
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from importlib.resources import as_file, files
from pathlib import Path
from tempfile import gettempdir, mkdtemp

from distill.progress import Progress
from dosing.cache import cache_dir
from dosing.digest import digest
from dosing.errors import InputError, MemdoseError

VERSION = "0.1.3.post1"
DATA_VERSION = "0.1.0"
SCRIPTS = Path(__file__).parent / "inside"
_CONSTRAINTS = files("memdose_data") / "appworld-constraints.txt"
_PACKAGES = (f"appworld=={VERSION}", "landlockpy")
_INHERITED = ("PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")
_NAME_A_PYTHON = "name one with: memdose appworld setup --python PATH"


def home() -> Path:
    return cache_dir("appworld")


def engine_folder() -> Path:
    return home() / f"engine-{digest(_CONSTRAINTS.read_text(encoding='utf-8'), length=10)}"


def engine_python() -> Path:
    return engine_folder() / "bin" / "python"


def is_installed() -> bool:
    # A virtual environment cannot be renamed into place, so a marker, written last, says it is
    # whole. Its `python` is a link, which dangles once the interpreter behind it is removed.
    return (engine_folder() / "ready").exists() and engine_python().exists()


def scratch_root() -> Path:
    """A new, private folder for the engine to work in. The caller removes it."""
    if "memory" in gettempdir():
        raise InputError(
            f"AppWorld takes any path with 'memory' in it for an in-memory database, as it would "
            f"{gettempdir()}. Set TMPDIR to another folder."
        )
    while "memory" in (folder := mkdtemp(prefix="memdose-appworld-")):
        Path(folder).rmdir()
    return Path(folder)


def engine_environment(root: Path) -> dict[str, str]:
    """All the variables that the engine gets. It runs model-written code, so no key is there."""
    return {name: os.environ[name] for name in _INHERITED if name in os.environ} | {
        "APPWORLD_ROOT": str(root),
        "HOME": str(root),
        "TMPDIR": str(root),
        # AppWorld would load the first .env file above its own folder, which may be ~/.env.
        "PYTHON_DOTENV_DISABLED": "1",
        # What an episode sees must not depend on the machine or the process.
        "PYTHONHASHSEED": "0",
        "PYTHONUTF8": "1",
        "TZ": "UTC",
    }


def run_logged(
    command: Sequence[str | Path], failure: str, env: Mapping[str, str] | None = None
) -> None:
    """Run one step of set-up. If it fails, say `failure`, its last line and where the rest is."""
    log = home() / "setup.log"
    with log.open("wb") as output:
        step = subprocess.run(
            command, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output, check=False
        )
    if step.returncode:
        cause = last_line(log) or f"exit code {step.returncode}"
        raise MemdoseError(f"{failure} It said: {cause} (all of it is in {log})")


def last_line(log: Path) -> str:
    lines = log.read_text(encoding="utf-8", errors="replace").strip().splitlines()
    errors = [line for line in lines if line.startswith("ERROR:")]  # pip's first one is the cause
    return (errors[:1] or lines[-1:] or [""])[0].strip()[:300]


def install_engine(interpreter: str, progress: Progress) -> None:
    """Build the environment anew. The caller holds the set-up lock."""
    folder = engine_folder()
    progress.note(f"Installing AppWorld {VERSION} into {folder} (once, about a minute).")
    (folder / "ready").unlink(missing_ok=True)
    run_logged(
        [interpreter, "-I", "-m", "venv", "--clear", folder],
        f"{interpreter} could not make a virtual environment: install its venv module "
        f"(python3.11-venv on Debian), or {_NAME_A_PYTHON}.",
    )
    with as_file(_CONSTRAINTS) as constraints:
        # Most of these modules are never imported, so compiling them all would be wasted time.
        pip = ["-I", "-m", "pip", "install", "--no-compile", "--no-input"]
        run_logged(
            [engine_python(), *pip, "--constraint", constraints, *_PACKAGES],
            "pip could not install AppWorld: check the network, then run the command again.",
        )
    run_logged(
        [engine_python(), "-c", "from appworld.install import install_package as i; i()"],
        "AppWorld could not unpack its apps: run the command again.",
        engine_environment(folder) | {"PYTHONSAFEPATH": "1"},
    )
    (folder / "ready").touch()


def find_python(named: str | None) -> str:
    if named:
        if not _is_python_311(named):
            raise InputError(f"--python {named} is not a Python 3.11, which AppWorld runs on.")
        return named
    if sys.version_info[:2] == (3, 11):
        return sys.executable
    found = shutil.which("python3.11")
    if found and _is_python_311(found):
        return found
    raise InputError(
        f"AppWorld runs on Python 3.11, and there is no python3.11 on PATH. Install it, or "
        f"{_NAME_A_PYTHON}"
    )


def _is_python_311(program: str) -> bool:
    try:
        answer = subprocess.run(
            [program, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=60
        )
    except (OSError, subprocess.TimeoutExpired):
        return False
    return answer.stdout.startswith(b"Python 3.11.")
