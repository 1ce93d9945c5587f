"""Serve a `local/` model on loopback, so that memdose runs with no provider and no key."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path, PurePath

from distill.gateway.gguf_files import model_file
from distill.progress import SILENT, Progress
from dosing.errors import InputError, missing_extra

DEFAULT_CONTEXT = 8192
_OWN_SERVER = "MEMDOSE_LLAMA_SERVER"


@dataclass(frozen=True, slots=True)
class LocalServer:
    api_base: str


def require_extra() -> None:
    if not all(find_spec(module) for module in ("xllamacpp", "gguf", "huggingface_hub")):
        raise missing_extra("local", "A local/ model")


@contextmanager
def serve(
    name: str, context: int | None = None, progress: Progress = SILENT
) -> Iterator[LocalServer]:
    require_extra()
    file = model_file(name.removeprefix("local/"), progress)
    if address := os.environ.get(_OWN_SERVER):
        yield _running(address, file, context or DEFAULT_CONTEXT)
        return
    arguments = [str(file), str(context or DEFAULT_CONTEXT), str(_threads()), str(slots())]
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log,
        subprocess.Popen(
            [sys.executable, "-P", "-m", "distill.gateway.local_server", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            # Threads that spin while they wait slow it down twentyfold once a core is shared.
            env={"GOMP_SPINCOUNT": "3000", **os.environ},
            start_new_session=True,
        ) as process,
    ):
        try:
            assert process.stdout is not None
            address = process.stdout.readline().strip()
            if not address:
                log.seek(0)
                lines = log.read().splitlines() or ["no message"]
                cause = next((line for line in lines if "error" in line.lower()), lines[-1])
                raise InputError(f"llama.cpp could not load {file}: {cause.strip()}")
            yield LocalServer(f"{address}/v1")
        finally:
            process.kill()


def _running(address: str, file: Path, context: int) -> LocalServer:
    """It answers under any name, and its episodes are saved as this model's, so it is checked."""
    import httpx

    root = address.rstrip("/").removesuffix("/v1")
    start = f"Start it with: llama-server --model {file} --ctx-size {context * slots()}"
    start += f" --parallel {slots()}"
    try:
        facts = httpx.get(f"{root}/props", timeout=60).raise_for_status().json()
        served, room = facts["model_path"], facts["default_generation_settings"]["n_ctx"]
    except (httpx.HTTPError, httpx.InvalidURL, ValueError, LookupError, TypeError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"{_OWN_SERVER} is {address}, where no llama.cpp server is ready ({cause}). {start}"
        ) from error
    if PurePath(served).name != file.name or room < context:
        raise InputError(
            f"The server at {address} has {served} with a context of {room:,} tokens, and not "
            f"{file.name} with {context:,}. {start}"
        )
    return LocalServer(f"{root}/v1")


def slots() -> int:
    """Requests that are decoded together. Each slot reads the shared prefix for itself."""
    return _setting("MEMDOSE_SLOTS", 1)


def _threads() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    return _setting("MEMDOSE_THREADS", min(cores or 1, 8))  # beyond this, memory is the limit


def _setting(variable: str, default: int) -> int:
    chosen = os.environ.get(variable, str(default))
    if not chosen.isdecimal() or int(chosen) < 1:
        raise InputError(f"{variable} is {chosen!r}. Set it to a whole number, such as 4.")
    return int(chosen)
