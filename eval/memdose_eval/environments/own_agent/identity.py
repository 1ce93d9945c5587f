"""Hashes an agent's code, so that saved episodes are not reused after it changes."""

import ast
import functools
import hashlib
import inspect
import itertools
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from os.path import isfile  # unlike Path.is_file, it accepts an argument too long to be a name
from pathlib import Path
from types import CodeType
from typing import Any

from dosing.digest import digest

# Not every file that a command names: its log would change the hash on every run.
_DEFINING = frozenset(
    {".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb", ".go", ".jar", ".r", ".jl", ".php", ".pl"}
    | {".yaml", ".yml", ".toml", ".ini", ".cfg", ".md", ".j2", ".jinja", ".prompt"}
)
_LOGS = frozenset({".log", ".out", ".jsonl", ".ndjson", ".csv", ".db", ".sqlite"})
# Whole words, since `--catalog` and `--routes` name what the agent reads.
_WRITTEN = re.compile(r"[-_](log|(std)?out|output|cache|state|trace|result)s?(file|path)?([-_]|$)")


def command_digest(arguments: Sequence[str]) -> str:
    """Of the arguments, the scripts and settings that they name, and local Python imports."""
    files: list[Path] = []
    for before, argument in itertools.pairwise(arguments):
        flag, _, value = argument.rpartition("=")
        path = Path(value)
        if before == "-m":
            files += _module_files(Path(), f"{argument}.__main__")
        elif isfile(path) and _defines(path, flag or before, first=not files):  # noqa: PTH113
            files.append(path)
    return digest(list(arguments), _contents([*_own_program(arguments[0]), *files]))


def callable_digest(function: Callable[..., Any]) -> str:
    """Of the function's code, the plain values bound to it, and the file that defines it."""
    if isinstance(function, functools.partial):
        bound = _plain([*function.args, *sorted(function.keywords.items())])
        return digest(callable_digest(function.func), bound)
    owner = getattr(function, "__self__", function)
    inner = inspect.unwrap(function if inspect.isroutine(function) else type(function).__call__)
    code = getattr(inner, "__code__", None)
    if code is None:
        return digest(getattr(function, "__qualname__", type(function).__qualname__))
    variables = inspect.getclosurevars(inner)
    named = {**variables.globals, **variables.nonlocals, **getattr(owner, "__dict__", {})}
    values = [*sorted(named.items()), inner.__defaults__]
    source = [Path(code.co_filename)] if isfile(code.co_filename) else []  # noqa: PTH113
    return digest(code.co_qualname, _code(code), _plain(values), _contents(source))


def _own_program(name: str) -> list[Path]:
    """A script, or a binary given by its path. An interpreter is not the agent, and is large."""
    program = Path(shutil.which(name) or name)
    with program.open("rb") as file:
        script = file.read(2) == b"#!"
    own_binary = "/" in name and not program.name.startswith(("python", "node", "bash", "java"))
    return [program] if script or own_binary else []


def _defines(path: Path, flag: str, first: bool) -> bool:
    suffix = path.suffix.lower()
    option = flag.lower() if flag.startswith("-") else ""
    if suffix in _LOGS or _WRITTEN.search(option):
        return False
    named = any(word in option for word in ("config", "prompt", "setting"))
    return first or named or suffix in _DEFINING or bool(option and suffix == ".json")


def _contents(files: Iterable[Path]) -> list[str]:
    hashes: dict[Path, str] = {}
    waiting = [(path.resolve(), path.resolve().parent) for path in files]
    while waiting:
        path, root = waiting.pop()
        if path in hashes:
            continue
        content = path.read_bytes()
        hashes[path] = hashlib.sha256(content).hexdigest()
        if path.suffix == ".py":
            waiting += [(found, root) for found in _imports(content, path, root)]
    return sorted(hashes.values())


def _imports(source: bytes, path: Path, root: Path) -> Iterator[Path]:
    nodes: list[ast.AST] = []
    with suppress(SyntaxError, ValueError):  # written for another Python; its bytes still count
        nodes = list(ast.walk(ast.parse(source)))
    for node in nodes:
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        level, module = getattr(node, "level", 0), getattr(node, "module", None)
        folders = path.parents[level - 1 : level] if level else (root, Path.cwd())
        for folder in folders:
            for alias in node.names:
                yield from _module_files(folder, f"{module}.{alias.name}" if module else alias.name)


def _module_files(folder: Path, dotted: str) -> Iterator[Path]:
    for part in dotted.split("."):
        candidates = (folder / f"{part}.py", folder / part / "__init__.py")
        yield from (path.resolve() for path in candidates if path.is_file())
        folder /= part


def _code(code: CodeType) -> list[object]:
    nested = [_code(value) for value in code.co_consts if isinstance(value, CodeType)]
    return [code.co_code.hex(), code.co_names, _plain(code.co_consts), nested]


def _plain(value: object) -> object:
    """Other objects are left out: their `repr` holds an address, or they change as it runs."""
    if isinstance(value, tuple):
        return [_plain(item) if not isinstance(item, list) else None for item in value]
    if isinstance(value, list):
        return _plain(tuple(value))
    return value if isinstance(value, str | int | float) else None
