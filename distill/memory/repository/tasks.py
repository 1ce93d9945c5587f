"""The commands that manifests and task runners define, each with the line that defines it."""

import configparser
import json
import re
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml


@dataclass(frozen=True, slots=True)
class Task:
    name: str
    """What its purpose is read from."""
    command: str
    line: int
    body: str = ""
    """What it runs in turn."""
    implied: bool = False
    """The file only sets up the tool, and this is the tool's usual command."""


Reader = Callable[[str, Path], Iterator[Task]]
"""Takes the file's text and its folder. Raises `ValueError` where the text does not parse."""

_PYTHON_TOOLS = {
    "pytest": "pytest",
    "ruff": "ruff check .",
    "ruff.format": "ruff format .",
    "flake8": "flake8",
    "black": "black .",
    "mypy": "mypy .",
    "pyright": "pyright",
}
_PYTHON_RUNNERS = {"poe.tasks": "poe", "pdm.scripts": "pdm run", "taskipy.tasks": "task"}
_PYTHON_RUNNERS |= {"hatch.envs.default.scripts": "hatch run", "pixi.tasks": "pixi run"}


def _line(text: str, pattern: str, after: str = "") -> int:
    start = re.search(after, text, re.M)
    found = re.compile(pattern, re.M).search(text, start.end() if start else 0) or start
    return text.count("\n", 0, found.end() - 1) + 1 if found and found.end() else 1


def _table(value: Any, path: str) -> dict[str, Any]:
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def _by_lock(folder: Path, locks: dict[str, str], usual: str) -> str:
    return next((tool for lock, tool in locks.items() if (folder / lock).exists()), usual)


def _scripts(text: str, runner: str) -> Iterator[Task]:
    for name, body in _table(json.loads(text), "scripts").items():
        if isinstance(body, str) and "no test specified" not in body:
            line = _line(text, rf'"{re.escape(name)}"\s*:', r'"scripts"\s*:')
            yield Task(
                name,
                f"{runner} {name}".replace("npm run test", "npm test", name == "test"),
                line,
                body,
            )


def _package(text: str, folder: Path) -> Iterator[Task]:
    named = re.search(r'"packageManager"\s*:\s*"(npm|pnpm|yarn|bun)@', text)
    locks = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun"}
    manager = named[1] if named else _by_lock(folder, locks, "npm")
    return _scripts(text, manager if manager in ("pnpm", "yarn") else f"{manager} run")


def _recipes(runner: str) -> Reader:
    def read(text: str, folder: Path) -> Iterator[Task]:
        rule = r"^@?([A-Za-z][\w/-]*)(?: [^:=\n]*)?:(?![=:])[^\n=]*\n((?:[ \t]+\S.*\n?)*)"
        for found in re.finditer(rule, f"{text}\n", re.M):
            line = text.count("\n", 0, found.start()) + 1
            yield Task(found[1], f"{runner} {found[1]}", line, found[2].strip().lstrip("@"))

    return read


def _taskfile(text: str, folder: Path) -> Iterator[Task]:
    for name, task in _table(yaml.safe_load(text), "tasks").items():
        body = task.get("cmds") if isinstance(task, dict) else task
        if not (isinstance(task, dict) and task.get("internal")):
            line = _line(text, rf"^\s+\W?{re.escape(str(name))}\W?:", "^tasks:")
            yield Task(str(name), f"task {name}", line, _joined(body))


def _joined(body: Any) -> str:
    return (
        "\n".join(map(str, body))
        if isinstance(body, list)
        else body
        if isinstance(body, str)
        else ""
    )


def _python_tools(text: str, folder: Path) -> Iterator[Task]:
    prefix = _by_lock(folder, {"uv.lock": "uv run ", "poetry.lock": "poetry run "}, "")
    for tool, command in _PYTHON_TOOLS.items():
        if re.search(header := rf"^\[(?:tool[.:])?{re.escape(tool)}[].]", text, re.M):
            if tool == "mypy" and re.search(r"^(?:files|packages) *=", text, re.M):
                command = "mypy"
            yield Task(command, prefix + command, _line(text, header), implied=True)


def _pyproject(text: str, folder: Path) -> Iterator[Task]:
    settings = tomllib.loads(text)
    for path, runner in _PYTHON_RUNNERS.items():
        for name, body in _table(settings, f"tool.{path}").items():
            line = _line(text, rf'(?:^"?|\.){re.escape(name)}\b', rf"^\[tool\.{re.escape(path)}")
            yield Task(name, f"{runner} {name}", line, _joined(body))
    if tox := _table(settings, "tool.tox"):
        if _table(tox, "env_run_base"):
            yield Task("test", "tox -e py", _line(text, r"^\[tool\.tox"))
        for name in _table(tox, "env"):
            yield Task(
                name, f"tox -e {name}", _line(text, rf"^\[tool\.tox\.env\.{re.escape(name)}]")
            )
    yield from _python_tools(text, folder)


def _tox(text: str, folder: Path) -> Iterator[Task]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.read_string(text)
    for section in parser.sections():
        kind, _, name = section.partition(":")
        if kind == "testenv" and (body := parser[section].get("commands", "").strip()):
            line = _line(text, rf"^\[{re.escape(section)}]")
            yield Task(name or "test", f"tox -e {name or 'py'}", line, body)
    yield from _python_tools(text, folder)


def _nox(text: str, folder: Path) -> Iterator[Task]:
    for found in re.finditer(r"^@(?:nox\.)?session\b((?s:.)*?)^def (\w+)", text, re.M):
        named = re.search(r"""\bname=["']([\w-]+)""", found[1])
        name = named[1] if named else found[2]
        yield Task(name, f"nox -s {name}", text.count("\n", 0, found.end()) + 1)


def _usual(anchor: str, *commands: str, wrapper: str = "") -> Reader:
    def read(text: str, folder: Path) -> Iterator[Task]:
        for command in commands:
            tool = f"./{wrapper}" if wrapper and (folder / wrapper).exists() else command.split()[0]
            typed = " ".join([tool, *command.split()[1:]])
            yield Task(command, typed, _line(text, anchor), implied=True)

    return read


_GRADLE = _usual(r"^plugins", "gradle test", "gradle build", wrapper="gradlew")
READERS: dict[str, Reader] = {
    **dict.fromkeys(("Makefile", "makefile", "GNUmakefile"), _recipes("make")),
    **dict.fromkeys(("justfile", "Justfile", ".justfile"), _recipes("just")),
    **dict.fromkeys(("Taskfile.yml", "Taskfile.yaml"), _taskfile),
    "package.json": _package,
    "composer.json": lambda text, folder: _scripts(text, "composer run"),
    "pyproject.toml": _pyproject,
    "tox.ini": _tox,
    "noxfile.py": _nox,
    **dict.fromkeys(("setup.cfg", "pytest.ini", "mypy.ini", ".flake8"), _python_tools),
    ".pre-commit-config.yaml": _usual(r"^repos:", "pre-commit run --all-files"),
    "Cargo.toml": _usual(r"^\[(?:package|workspace)]", "cargo test", "cargo build"),
    "go.mod": _usual(r"^module ", "go test ./...", "go build ./..."),
    "pom.xml": _usual(r"<project", "mvn test", "mvn package", wrapper="mvnw"),
    **dict.fromkeys(("build.gradle", "build.gradle.kts"), _GRADLE),
    "mix.exs": _usual(r"^defmodule", "mix test", "mix compile"),
}
UNPARSED = (ValueError, RecursionError, yaml.YAMLError, configparser.Error)
