"""Downloads a `local/` model and serves it on loopback with llama.cpp, so that no key is needed.

`serve` runs this module as a child process, which is the server.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path, PurePath

from memdose_distill.llm.settings import LOCAL_CONTEXT, MAX_LOCAL_THREADS
from memdose_distill.progress import SILENT, Progress
from memdose_dosing.errors import InputError, missing_extra
from memdose_dosing.storage import cache_dir

_SERVER_VARIABLE = "MEMDOSE_LLAMA_SERVER"
_PREFERRED_QUANTIZATIONS = ("q4_k_m", "q4_0", "q8_0")


@dataclass(frozen=True, slots=True)
class LocalServer:
    api_base: str


def require_extra() -> None:
    """Raise an error that names the `local` extra, unless it is installed."""
    if not all(find_spec(module) for module in ("xllamacpp", "gguf", "huggingface_hub")):
        raise missing_extra("local", "A local/ model")


def slots() -> int:
    """How many requests are decoded together. Each slot reads the shared prefix for itself."""
    return _positive_variable("MEMDOSE_SLOTS", 1)


def _threads() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    return _positive_variable("MEMDOSE_THREADS", min(cores or 1, MAX_LOCAL_THREADS))


def _positive_variable(name: str, default: int) -> int:
    value = os.environ.get(name, str(default))
    if not value.isdecimal() or int(value) < 1:
        raise InputError(f"{name} is {value!r}. Set it to a whole number, such as 4.")
    return int(value)


@contextmanager
def serve(
    name: str, context: int | None = None, progress: Progress = SILENT
) -> Iterator[LocalServer]:
    """Serve a model until the block ends, or use the server that `MEMDOSE_LLAMA_SERVER` names.

    Args:
        name: `local/` and then a GGUF file or a hub id.
        context: The context window of one request, in tokens.
        progress: Is told of a download or a conversion.
    """
    require_extra()
    file = model_file(name.removeprefix("local/"), progress)
    context = context or LOCAL_CONTEXT
    if address := os.environ.get(_SERVER_VARIABLE):
        yield _check_users_server(address, file, context)
        return
    arguments = map(str, (file, context, _threads(), slots()))
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log,
        subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, *arguments],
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


def _check_users_server(address: str, file: Path, context: int) -> LocalServer:
    """Check that the server has this model. It would answer under any name, with any model."""
    import httpx

    root = address.rstrip("/").removesuffix("/v1")
    advice = (
        f"Start it with: llama-server --model {file} --ctx-size {context * slots()} "
        f"--parallel {slots()}"
    )
    try:
        props = httpx.get(f"{root}/props", timeout=60).raise_for_status().json()
        its_file, its_context = props["model_path"], props["default_generation_settings"]["n_ctx"]
    except (httpx.HTTPError, httpx.InvalidURL, ValueError, LookupError, TypeError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"{_SERVER_VARIABLE} is {address}, where no llama.cpp server is ready ({cause}). "
            f"{advice}"
        ) from error
    if PurePath(its_file).name != file.name or its_context < context:
        raise InputError(
            f"The server at {address} has {its_file} with a context of {its_context:,} tokens, "
            f"and not {file.name} with {context:,}. {advice}"
        )
    return LocalServer(f"{root}/v1")


def model_file(name: str, progress: Progress = SILENT) -> Path:
    """Find the GGUF file for a path or hub id. A hub model is fetched once, then works offline."""
    from filelock import FileLock

    on_disk = Path(name).expanduser()
    if on_disk.is_file():
        return on_disk
    parts = name.split("/")
    repository, file = "/".join(parts[:2]), "/".join(parts[2:])
    if len(parts) < 2 or parts[0] in ("", ".", "..", "~") or repository.endswith(".gguf"):
        raise InputError(
            f"local/{name}: no such file. Give a .gguf file, or a hub id such as "
            "local/HuggingFaceTB/SmolLM2-1.7B-Instruct."
        )
    target = cache_dir("models") / f"{'--'.join(parts).removesuffix('.gguf')}.gguf"
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.with_suffix(".lock")):
        if not target.exists():
            progress.note(f"Downloading {name}. This happens once.")
            unfinished = target.with_suffix(".part")
            unfinished.unlink(missing_ok=True)
            _fetch(repository, file, unfinished, progress)
            unfinished.replace(target)
    return target


def _fetch(repository: str, file: str, target: Path, progress: Progress) -> None:
    """Create `target` from a repository's GGUF file, or by converting its safetensors."""
    from memdose_distill.llm.gguf_convert import check_convertible, convert

    if not file:
        folder = _download(repository, "config.json", "tokenizer*.json", "*.jinja")
        if (folder / "tokenizer.json").exists():
            check_convertible(folder, repository)
            _download(repository, "model*.safetensors")
            progress.note("Converting it for llama.cpp.")
            convert(folder, target)
            return
        file = _choose_gguf_file(repository)
    downloaded = _download(repository, file) / file
    if not downloaded.is_file():
        raise InputError(f"The hub repository {repository} has no file {file}.")
    target.symlink_to(downloaded.resolve())


def _choose_gguf_file(repository: str) -> str:
    from huggingface_hub import list_repo_files

    files = [str(file) for file in list_repo_files(repository) if file.endswith(".gguf")]
    for quantization in _PREFERRED_QUANTIZATIONS:
        for file in files:
            if file.lower().endswith(f"{quantization}.gguf"):
                return file
    if len(files) == 1:
        return files[0]
    raise InputError(
        f"Name one GGUF file of {repository}, as local/{repository}/<file>.gguf. "
        f"It has: {', '.join(files) or 'none'}."
    )


def _download(repository: str, *patterns: str) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    disable_progress_bars()
    try:
        return Path(snapshot_download(repository, allow_patterns=list(patterns)))
    except (OSError, ValueError) as error:
        cause = str(error).strip().splitlines()[0]
        raise InputError(
            f"Could not download {repository} from the hub ({cause}). Check the name and the "
            "network, or give a .gguf file."
        ) from error


def _run_server(file: str, context: int, threads: int, slot_count: int) -> None:
    """The child process: print the server's address, and serve until standard input closes.

    The system closes that pipe however the parent dies, so no server is left behind.
    """
    to_parent = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # llama.cpp logs to standard output.

    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = file
    params.hostnames = ["127.0.0.1"]
    params.port = 0
    params.ui = False
    # A request reuses the prompt prefix that the one before it left in its slot.
    params.n_ctx, params.n_parallel, params.kv_unified = context * slot_count, slot_count, False
    params.cache_ram_mib = 0
    params.flash_attn_type = 0  # Off, which is faster on a CPU.
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads
    server = xllamacpp.Server(params)
    print(server.listening_address, file=to_parent, flush=True)
    sys.stdin.read()
    os._exit(0)  # A normal exit would wait for the reply in progress.


if __name__ == "__main__":
    _run_server(sys.argv[1], *map(int, sys.argv[2:]))
