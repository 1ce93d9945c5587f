"""Finds the commands that manifests, task runners and CI define, each with its line."""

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
    """A command that a repository defines."""

    name: str
    """The task's name or, if it has none, its command. Its purpose is read from this."""
    command: str
    line: int
    body: str = ""
    """What it runs in turn."""
    implied: bool = False
    """The file only sets up the tool, and this is the tool's usual command."""


TaskReader = Callable[[str, Path], Iterator[Task]]
"""Takes the file's text and its folder. May raise any of `PARSE_ERRORS`."""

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


def _line_number(text: str, pattern: str, after: str = "") -> int:
    """Find the first match of `pattern` that follows a match of `after`. The default is line 1."""
    start = re.search(after, text, re.M)
    found = re.compile(pattern, re.M).search(text, start.end() if start else 0) or start
    return text.count("\n", 0, found.end() - 1) + 1 if found and found.end() else 1


def _table(value: Any, path: str) -> dict[str, Any]:
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def _tool_from_lock_file(folder: Path, locks: dict[str, str], default: str) -> str:
    return next((tool for lock, tool in locks.items() if (folder / lock).exists()), default)


def _json_scripts(text: str, runner: str) -> Iterator[Task]:
    for name, body in _table(json.loads(text), "scripts").items():
        if isinstance(body, str) and "no test specified" not in body:
            line = _line_number(text, rf'"{re.escape(name)}"\s*:', r'"scripts"\s*:')
            command = "npm test" if (runner, name) == ("npm run", "test") else f"{runner} {name}"
            yield Task(name, command, line, body)


def _package_json(text: str, folder: Path) -> Iterator[Task]:
    named = re.search(r'"packageManager"\s*:\s*"(npm|pnpm|yarn|bun)@', text)
    locks = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun"}
    manager = named[1] if named else _tool_from_lock_file(folder, locks, "npm")
    return _json_scripts(text, manager if manager in ("pnpm", "yarn") else f"{manager} run")


def _recipe_reader(runner: str) -> TaskReader:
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
            line = _line_number(text, rf"^\s+\W?{re.escape(str(name))}\W?:", "^tasks:")
            yield Task(str(name), f"task {name}", line, _body_text(body))


def _mise(text: str, folder: Path) -> Iterator[Task]:
    for name, task in _table(tomllib.loads(text), "tasks").items():
        body = task.get("run") if isinstance(task, dict) else task
        if not (isinstance(task, dict) and task.get("hide")):
            line = _line_number(text, rf'^(?:\[tasks\.)?"?{re.escape(name)}"?(?:]| *=)')
            yield Task(name, f"mise run {name}", line, _body_text(body))


def _body_text(body: Any) -> str:
    if isinstance(body, list):
        return "\n".join(map(str, body))
    return body if isinstance(body, str) else ""


def _python_tools(text: str, folder: Path) -> Iterator[Task]:
    prefix = _tool_from_lock_file(folder, {"uv.lock": "uv run ", "poetry.lock": "poetry run "}, "")
    for tool, command in _PYTHON_TOOLS.items():
        if re.search(header := rf"^\[(?:tool[.:])?{re.escape(tool)}[].]", text, re.M):
            if tool == "mypy" and re.search(r"^(?:files|packages) *=", text, re.M):
                command = "mypy"
            yield Task(command, prefix + command, _line_number(text, header), implied=True)


def _pyproject(text: str, folder: Path) -> Iterator[Task]:
    settings = tomllib.loads(text)
    for path, runner in _PYTHON_RUNNERS.items():
        for name, body in _table(settings, f"tool.{path}").items():
            line = _line_number(
                text, rf'(?:^"?|\.){re.escape(name)}\b', rf"^\[tool\.{re.escape(path)}"
            )
            yield Task(name, f"{runner} {name}", line, _body_text(body))
    if tox := _table(settings, "tool.tox"):
        if _table(tox, "env_run_base"):
            yield Task("test", "tox -e py", _line_number(text, r"^\[tool\.tox"))
        for name in _table(tox, "env"):
            yield Task(
                name,
                f"tox -e {name}",
                _line_number(text, rf"^\[tool\.tox\.env\.{re.escape(name)}]"),
            )
    yield from _python_tools(text, folder)


def _tox(text: str, folder: Path) -> Iterator[Task]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.read_string(text)
    for section in parser.sections():
        kind, _, name = section.partition(":")
        if kind == "testenv" and (body := parser[section].get("commands", "").strip()):
            line = _line_number(text, rf"^\[{re.escape(section)}]")
            yield Task(name or "test", f"tox -e {name or 'py'}", line, body)
    yield from _python_tools(text, folder)


def _nox(text: str, folder: Path) -> Iterator[Task]:
    for found in re.finditer(r"^@(?:nox\.)?session\b((?s:.)*?)^def (\w+)", text, re.M):
        named = re.search(r"""\bname=["']([\w-]+)""", found[1])
        name = named[1] if named else found[2]
        yield Task(name, f"nox -s {name}", text.count("\n", 0, found.end()) + 1)


def _standard_commands(anchor: str, *commands: str, wrapper: str = "") -> TaskReader:
    """Make the reader for a tool with fixed commands, which cite the line that has `anchor`."""

    def read(text: str, folder: Path) -> Iterator[Task]:
        for command in commands:
            tool = f"./{wrapper}" if wrapper and (folder / wrapper).exists() else command.split()[0]
            typed = " ".join([tool, *command.split()[1:]])
            yield Task(command, typed, _line_number(text, anchor), implied=True)

    return read


_GRADLE = _standard_commands(r"^plugins", "gradle test", "gradle build", wrapper="gradlew")
TASK_READERS: dict[str, TaskReader] = {
    **dict.fromkeys(("Makefile", "makefile", "GNUmakefile"), _recipe_reader("make")),
    **dict.fromkeys(("justfile", "Justfile", ".justfile"), _recipe_reader("just")),
    **dict.fromkeys(("Taskfile.yml", "Taskfile.yaml"), _taskfile),
    **dict.fromkeys(("mise.toml", ".mise.toml"), _mise),
    "package.json": _package_json,
    "composer.json": lambda text, folder: _json_scripts(text, "composer run"),
    "pyproject.toml": _pyproject,
    "tox.ini": _tox,
    "noxfile.py": _nox,
    **dict.fromkeys(("setup.cfg", "pytest.ini", "mypy.ini", ".flake8"), _python_tools),
    ".pre-commit-config.yaml": _standard_commands(r"^repos:", "pre-commit run --all-files"),
    "Cargo.toml": _standard_commands(r"^\[(?:package|workspace)]", "cargo test", "cargo build"),
    "go.mod": _standard_commands(r"^module ", "go test ./...", "go build ./..."),
    "pom.xml": _standard_commands(r"<project", "mvn test", "mvn package", wrapper="mvnw"),
    **dict.fromkeys(("build.gradle", "build.gradle.kts"), _GRADLE),
    "mix.exs": _standard_commands(r"^defmodule", "mix test", "mix compile"),
}
MISE_TASK_FILES = tuple(
    f"{folder}/{name}"
    for folder in ("mise-tasks", ".mise-tasks", ".mise/tasks", ".config/mise/tasks")
    for name in ("*", "*/_default")
)
PARSE_ERRORS = (ValueError, RecursionError, yaml.YAMLError, configparser.Error)

# Continuous integration

CI_PIPELINES = (
    *(".github/workflows/*.y*ml", ".gitlab-ci.yml", ".circleci/config.yml", ".travis.yml"),
    *("azure-pipelines.yml", "bitbucket-pipelines.yml", ".buildkite/pipeline.yml"),
)
CI_SCRIPTS = (".ci/*", "ci/*.sh")
_COMMAND_KEYS = ("run", "script", "command", "commands", "bash")
_RELEASE_JOB = re.compile(
    r"release|publish|deploy|upload|bench|nightly|fuzz|docs?\b|pages|wheels", re.I
)


def read_ci_pipeline(text: str, folder: Path) -> Iterator[Task]:
    """Yield the commands of a pipeline in YAML."""
    for document in yaml.compose_all(text, yaml.SafeLoader):
        yield from _pipeline_tasks(document, "", False, set())


def read_ci_script(text: str, folder: Path) -> Iterator[Task]:
    """Yield the commands of a shell script."""
    if re.match(r"#!.*sh\b", text):
        yield from _script_tasks(text, 1, "")


def is_release_job(name: str) -> bool:
    """Whether a workflow or job publishes or measures, and so does not check a change."""
    return bool(_RELEASE_JOB.search(name))


def _pipeline_tasks(node: yaml.Node, cwd: str, is_command: bool, seen: set[int]) -> Iterator[Task]:
    if id(node) in seen:  # an alias
        return
    seen.add(id(node))
    if isinstance(node, yaml.ScalarNode) and is_command:
        yield from _script_tasks(
            node.value, node.start_mark.line + 1 + (node.style in ("|", ">")), cwd
        )
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            yield from _pipeline_tasks(item, cwd, is_command, seen)
    elif isinstance(node, yaml.MappingNode):
        cwd = _working_directory(node) or cwd
        for key, value in node.value:
            if not is_release_job(str(key.value)):
                yield from _pipeline_tasks(value, cwd, key.value in _COMMAND_KEYS, seen)


def _working_directory(node: yaml.Node) -> str:
    for key, value in node.value if isinstance(node, yaml.MappingNode) else ():
        if key.value == "working-directory" and isinstance(value.value, str):
            return value.value
        if key.value in ("defaults", "run") and (folder := _working_directory(value)):
            return folder
    return ""


def _script_tasks(script: str, first: int, cwd: str) -> Iterator[Task]:
    """Lines that use variables are left out, because they only work inside the pipeline."""
    for found in re.finditer(r"(?:.*\\\n)*.+", script):
        command = " ".join(re.sub(r"\\\n|(?:^|\s)#.*", " ", found[0]).split())
        if moved := re.fullmatch(r"cd ([\w./-]+)", command):
            cwd = f"{cwd}/{moved[1]}" if cwd else moved[1]
        elif command and "$" not in command + cwd and "`" not in command:
            typed = f"cd {cwd} && {command}" if cwd.strip("./") else command
            yield Task(command, typed, first + script.count("\n", 0, found.start()))
