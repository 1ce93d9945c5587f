"""Find out what a user's agent consists of, before it runs.

The two digests are part of each episode's key, so what they cover must not change. Whatever they
miss is tracked by `versions.py`.
"""

import ast
import functools
import hashlib
import inspect
import itertools
import logging
import re
import shutil
import sys
import sysconfig
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from os.path import isfile  # unlike Path.is_file, it accepts an argument too long to be a name
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from memdose_dosing.storage import digest
from memdose_eval.episodes import limits

# Not every file that a command names: its log would change the hash on every run.
_SOURCE_SUFFIXES = frozenset(
    {".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb", ".go", ".jar", ".r", ".jl", ".php", ".pl"}
    | {".yaml", ".yml", ".toml", ".ini", ".cfg", ".md", ".j2", ".jinja", ".prompt"}
)
_OUTPUT_SUFFIXES = frozenset({".log", ".out", ".jsonl", ".ndjson", ".csv", ".db", ".sqlite"})
# Whole words, since `--catalog` and `--routes` name what the agent reads.
_OUTPUT_FLAG = re.compile(
    r"[-_](log|(std)?out|output|cache|state|trace|result)s?(file|path)?([-_]|$)"
)

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")


def command_digest(arguments: Sequence[str]) -> str:
    """Hash the arguments, the scripts and settings that they name, and local Python imports."""
    files: list[Path] = []
    for before, argument in itertools.pairwise(arguments):
        flag, _, value = argument.rpartition("=")
        path = Path(value)
        if before == "-m":
            files += _module_files(Path(), f"{argument}.__main__")
        elif isfile(path) and _is_input(path, flag or before, first=not files):  # noqa: PTH113
            files.append(path)
    return digest(list(arguments), _hash_files([*_own_program(arguments[0]), *files]))


def callable_digest(function: Callable[..., Any]) -> str:
    """Hash the function's code, the plain values bound to it, and the file that defines it."""
    if isinstance(function, functools.partial):
        bound = _stable_values([*function.args, *sorted(function.keywords.items())])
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
    return digest(code.co_qualname, _code_parts(code), _stable_values(values), _hash_files(source))


def runs_python(arguments: Sequence[str]) -> bool:
    """Return whether the command names Python, a Python file, or a script that starts Python."""
    with Path(shutil.which(arguments[0]) or arguments[0]).open("rb") as program:
        first_line = program.readline(200)
    named = any(Path(a).name.startswith("python") or a.endswith(".py") for a in arguments)
    return named or (first_line.startswith(b"#!") and b"python" in first_line)


def reachable_values(function: Callable[..., Any]) -> dict[str, object]:
    """Find the plain values and the code that a function can reach through its variables.

    This covers files that were read before memdose was called, such as a prompt loaded on import.
    In an installed package's object only text with spaces counts: the rest may be ids and times.
    """
    values: dict[str, object] = {}
    visited: dict[int, object] = {}
    waiting: deque[tuple[str, object, int]] = deque([("agent", function, 0)])
    while waiting and len(visited) < limits.MAX_REACHABLE_OBJECTS:
        name, value, library_depth = waiting.popleft()
        if value is None or isinstance(value, str | int | float):
            if not library_depth or (isinstance(value, str) and " " in value):
                values[name] = value if value == value else "nan"
        elif id(value) not in visited and library_depth <= limits.MAX_LIBRARY_DEPTH:
            visited[id(value)] = value  # kept alive, so that its id is not used again
            if isinstance(value, FunctionType) and _is_user_code(value):
                values[name] = digest(_code_parts(value.__code__))
                library_depth = 0
            elif isinstance(value, dict | list | tuple):
                if not library_depth:
                    values[name] = len(value)
                library_depth += bool(library_depth)
            elif not (isinstance(value, functools.partial | MethodType) or _is_user_code(value)):
                library_depth += 1
            prefix = "" if value is function else name
            waiting.extend((prefix + key, part, library_depth) for key, part in _parts(value))
    return {name.removeprefix("."): value for name, value in values.items()}


def _parts(value: object) -> list[tuple[str, object]]:
    """List what a value holds or refers to, each with the suffix of its name."""
    parts: dict[str, object]
    if isinstance(value, dict):
        return [(f"[{k!r}]", v) for k, v in list(value.items()) if isinstance(k, str | int)]
    if isinstance(value, list | tuple):
        return [(f"[{index}]", item) for index, item in enumerate(value)]
    if isinstance(value, functools.partial):
        parts = {"func": value.func, "args": value.args, "keywords": value.keywords}
    elif isinstance(value, MethodType):
        parts = {"self": value.__self__, "method": value.__func__}
    elif isinstance(value, FunctionType):
        parts = (
            _variables(value) if _is_user_code(value) else dict(vars(value))
        )  # has `__wrapped__`
    elif isinstance(value, ModuleType | logging.Logger | threading.Thread):
        parts = {}
    elif isinstance(value, type):
        classes = filter(_is_user_code, reversed(value.__mro__))
        parts = {
            k: v for c in classes for k, v in vars(c).items() if k == "__call__" or "__" not in k
        }
    else:
        parts = {"class": type(value)}
        with suppress(AttributeError, TypeError):  # this runs none of the object's own code
            parts |= object.__getattribute__(value, "__dict__")
        for slot, member in vars(type(value)).items():
            if inspect.ismemberdescriptor(member):
                with suppress(AttributeError):
                    parts[slot] = member.__get__(value)
    return [(f".{key}", part) for key, part in parts.items()]


def _variables(function: FunctionType) -> dict[str, object]:
    """Collect the function's defaults, and the outer variables that its code names."""
    names = _names(function.__code__)
    found = {name: function.__globals__[name] for name in names if name in function.__globals__}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # it has no value yet
            found[name] = cell.cell_contents
    for name, module in list(found.items()):
        if isinstance(module, ModuleType) and _is_user_code(module):
            found |= {f"{name}.{n}": vars(module)[n] for n in names if n in vars(module)}
    return found | {"defaults": (function.__defaults__, function.__kwdefaults__)}


def _names(code: CodeType) -> list[str]:
    nested = [_names(value) for value in code.co_consts if isinstance(value, CodeType)]
    return [name for name in itertools.chain(code.co_names, *nested) if not name.startswith("__")]


def _is_user_code(value: object) -> bool:
    """Return whether the user wrote it, as opposed to Python or an installed package."""
    if isinstance(value, FunctionType):
        file = value.__code__.co_filename
    else:
        kind = value if isinstance(value, type) else type(value)
        module = value if isinstance(value, ModuleType) else sys.modules.get(kind.__module__)
        name = getattr(module, "__name__", "")
        if name.partition(".")[0] in sys.stdlib_module_names:
            return False
        file = getattr(module, "__file__", None) or ""
    installed = "site-packages" in file or "dist-packages" in file
    return not (installed or file.startswith(("<frozen", _STANDARD_LIBRARY)))


def _own_program(name: str) -> list[Path]:
    """Return the program if it is a script, or a binary given by path, but not an interpreter."""
    program = Path(shutil.which(name) or name)
    with program.open("rb") as file:
        script = file.read(2) == b"#!"
    own_binary = "/" in name and not program.name.startswith(("python", "node", "bash", "java"))
    return [program] if script or own_binary else []


def _is_input(path: Path, flag: str, first: bool) -> bool:
    """Guess whether a file that the command names is read by the agent, and not written."""
    suffix = path.suffix.lower()
    option = flag.lower() if flag.startswith("-") else ""
    if suffix in _OUTPUT_SUFFIXES or _OUTPUT_FLAG.search(option):
        return False
    named = any(word in option for word in ("config", "prompt", "setting"))
    return first or named or suffix in _SOURCE_SUFFIXES or bool(option and suffix == ".json")


def _hash_files(files: Iterable[Path]) -> list[str]:
    """Hash the files, and the local modules that they import."""
    hashes: dict[Path, str] = {}
    waiting = [(path.resolve(), path.resolve().parent) for path in files]
    while waiting:
        path, root = waiting.pop()
        if path in hashes:
            continue
        content = path.read_bytes()
        hashes[path] = hashlib.sha256(content).hexdigest()
        if path.suffix == ".py":
            waiting += [(found, root) for found in _imported_files(content, path, root)]
    return sorted(hashes.values())


def _imported_files(source: bytes, path: Path, root: Path) -> Iterator[Path]:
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


def _code_parts(code: CodeType) -> list[object]:
    nested = [_code_parts(value) for value in code.co_consts if isinstance(value, CodeType)]
    return [code.co_code.hex(), code.co_names, _stable_values(code.co_consts), nested]


def _stable_values(value: object) -> object:
    """Keep text, numbers and tuples of them. Other objects have no stable hash."""
    if isinstance(value, tuple):
        return [_stable_values(item) if not isinstance(item, list) else None for item in value]
    if isinstance(value, list):
        return _stable_values(tuple(value))
    return value if isinstance(value, str | int | float) else None
