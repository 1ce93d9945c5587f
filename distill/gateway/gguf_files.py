"""Find the GGUF file for a `local/` model: on disk, on the hub, or by converting its weights."""

from pathlib import Path

from filelock import FileLock

from distill.progress import Progress
from dosing.cache import cache_dir
from dosing.errors import InputError

_PREFERRED = ("q4_k_m", "q4_0", "q8_0")


def model_file(name: str, progress: Progress) -> Path:
    """`name` is what follows `local/`. A hub model is fetched once, and then works offline."""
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
    from distill.gateway.gguf_convert import check_convertible, convert

    folder = _download(
        repository, [file] if file else ["config.json", "tokenizer*.json", "*.jinja"]
    )
    if not file and (folder / "tokenizer.json").exists():
        check_convertible(folder, repository)
        _download(repository, ["model*.safetensors"])
        progress.note("Converting it for llama.cpp.")
        convert(folder, target)
        return
    file = file or _choose_file(repository)
    found = _download(repository, [file]) / file
    if not found.is_file():
        raise InputError(f"The hub repository {repository} has no file {file}.")
    target.symlink_to(found.resolve())


def _choose_file(repository: str) -> str:
    from huggingface_hub import list_repo_files

    files = [file for file in list_repo_files(repository) if file.endswith(".gguf")]
    preferred = [f for kind in _PREFERRED for f in files if f.lower().endswith(f"{kind}.gguf")]
    if preferred or len(files) == 1:
        return str((preferred or files)[0])
    raise InputError(
        f"Name one GGUF file of {repository}, as local/{repository}/<file>.gguf. "
        f"It has: {', '.join(files) or 'none'}."
    )


def _download(repository: str, patterns: list[str]) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    disable_progress_bars()
    try:
        return Path(snapshot_download(repository, allow_patterns=patterns))
    except (OSError, ValueError) as error:
        cause = str(error).strip().splitlines()[0]
        raise InputError(
            f"Could not download {repository} from the hub ({cause}). Check the name and the "
            "network, or give a .gguf file."
        ) from error
