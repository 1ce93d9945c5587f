"""The commands that continuous integration runs."""

import re
from collections.abc import Iterator
from pathlib import Path

import yaml

from distill.memory.repository.tasks import Task

PIPELINES = (
    *(".github/workflows/*.y*ml", ".gitlab-ci.yml", ".circleci/config.yml", ".travis.yml"),
    *("azure-pipelines.yml", "bitbucket-pipelines.yml", ".buildkite/pipeline.yml"),
)
SCRIPTS = (".ci/*", "ci/*.sh")
_RUNS = ("run", "script", "command", "commands", "bash")
_SHIPS = re.compile(r"release|publish|deploy|upload|bench|nightly|fuzz|docs?\b|pages|wheels", re.I)


def pipeline(text: str, folder: Path) -> Iterator[Task]:
    for document in yaml.compose_all(text, yaml.SafeLoader):
        yield from _steps(document, "", False, set())


def script(text: str, folder: Path) -> Iterator[Task]:
    if re.match(r"#!.*sh\b", text):
        yield from _lines(text, 1, "")


def ships(name: str) -> bool:
    """A workflow or job that publishes or measures is no check on a change."""
    return bool(_SHIPS.search(name))


def _steps(node: yaml.Node, within: str, runs: bool, seen: set[int]) -> Iterator[Task]:
    if id(node) in seen:  # an alias
        return
    seen.add(id(node))
    if isinstance(node, yaml.ScalarNode) and runs:
        yield from _lines(node.value, node.start_mark.line + 1 + (node.style in ("|", ">")), within)
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            yield from _steps(item, within, runs, seen)
    elif isinstance(node, yaml.MappingNode):
        within = _folder(node) or within
        for key, value in node.value:
            if not ships(str(key.value)):
                yield from _steps(value, within, key.value in _RUNS, seen)


def _folder(node: yaml.Node) -> str:
    for key, value in node.value if isinstance(node, yaml.MappingNode) else ():
        if key.value == "working-directory" and isinstance(value.value, str):
            return value.value
        if key.value in ("defaults", "run") and (folder := _folder(value)):
            return folder
    return ""


def _lines(script: str, first: int, within: str) -> Iterator[Task]:
    """A line that needs the pipeline's variables cannot be typed elsewhere, and is passed over."""
    for found in re.finditer(r"(?:.*\\\n)*.+", script):
        command = " ".join(re.sub(r"\\\n|(?:^|\s)#.*", " ", found[0]).split())
        if moved := re.fullmatch(r"cd ([\w./-]+)", command):
            within = f"{within}/{moved[1]}" if within else moved[1]
        elif command and "$" not in command + within and "`" not in command:
            typed = f"cd {within} && {command}" if within.strip("./") else command
            yield Task(command, typed, first + script.count("\n", 0, found.start()))
