"""AppWorld's engine: where it is installed, and how its scripts are started."""

import shutil
import subprocess
import sys
from importlib.resources import as_file, files
from pathlib import Path
from tempfile import gettempdir, mkdtemp

from memdose_distill.progress import Progress
from memdose_dosing.errors import InputError
from memdose_dosing.storage import cache_dir, digest
from memdose_eval.environments.virtualenv import VirtualEnv, worker_variables

VERSION = "0.1.3.post1"
DATA_VERSION = "0.1.0"
SCRIPTS = Path(__file__).parent / "inside"
_CONSTRAINTS = files("memdose_data") / "appworld-constraints.txt"
_PACKAGES = (f"appworld=={VERSION}", "landlockpy")
_UNPACK_APPS = "from appworld.install import install_package; install_package()"


def home() -> Path:
    """Return the cache folder that holds the engine and its data sets."""
    return cache_dir("appworld")


def virtualenv() -> VirtualEnv:
    """Return the engine's virtual environment. Its folder is named after the pinned versions."""
    pins = digest(_CONSTRAINTS.read_text(encoding="utf-8"), length=10)
    return VirtualEnv("AppWorld", home() / f"engine-{pins}")


def install(interpreter: str, progress: Progress) -> None:
    """Build the virtual environment from nothing. The caller holds its lock."""
    venv = virtualenv()
    with as_file(_CONSTRAINTS) as constraints:
        # Most of these modules are never imported, so compiling them all would waste time.
        arguments = ("--no-compile", "--constraint", constraints, *_PACKAGES)
        venv.build(interpreter, arguments, progress, _UNPACK_APPS, variables(venv.folder))


def variables(root: Path) -> dict[str, str]:
    """Return all the environment variables that the engine gets when it works in `root`."""
    # AppWorld would load the first .env file above its own folder, which may be ~/.env.
    own = {"PYTHON_DOTENV_DISABLED": "1"}
    return worker_variables() | own | dict.fromkeys(("APPWORLD_ROOT", "HOME", "TMPDIR"), str(root))


def make_scratch_root() -> Path:
    """Make a private folder for the engine to work in. The caller removes it."""
    if "memory" in gettempdir():
        raise InputError(
            f"AppWorld cannot work in {gettempdir()}, because it takes any path with 'memory' in "
            "it for an in-memory database. Set TMPDIR to another folder."
        )
    while "memory" in (folder := mkdtemp(prefix="memdose-appworld-")):
        Path(folder).rmdir()
    return Path(folder)


def find_python(named: str | None) -> str:
    """Return a Python 3.11: the one that the user named, or this one, or one on PATH."""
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
        "AppWorld runs on Python 3.11, and there is no python3.11 on PATH. Install it, or name "
        "one with: memdose appworld setup --python PATH"
    )


def _is_python_311(program: str) -> bool:
    try:
        answer = subprocess.run(
            [program, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=60
        )
    except (OSError, subprocess.TimeoutExpired):
        return False
    return answer.stdout.startswith(b"Python 3.11.")
