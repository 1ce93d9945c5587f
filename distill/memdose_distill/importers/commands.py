"""Decides which of a repository's commands test, lint or build it, and picks the best few."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from memdose_distill.importers.records import (
    MAX_CI_COMMANDS,
    MAX_TASK_BODY_LENGTH,
    MAX_TASK_VARIANTS,
)
from memdose_distill.importers.tasks import Task

_PURPOSES = {
    "check the types": r"type-?checks?|check[-:]?types|typing|types|mypy|pyright|tsc",
    "check the formatting": r"(?:format|fmt|black|prettier)\b.*\bcheck|check[-:](?:format|fmt)",
    "lint the code": r"\w*lint\w*|style|clippy|vet|flake8|rubocop|pre-commit|ruff(?! format)",
    "format the code": r"format|fmt|black|prettier|rustfmt|gofmt",
    "run the tests": r"tests?|pytest|unittest|nextest|jest|vitest|mocha|rspec|phpunit|ctest"
    r"|^(?:tox|nox|py\d*)$",
    "build the project": r"build|compile|mvn package",
    "run the checks": r"(?:^|(?:make|just|task|run|cargo) )(?:checks?|ci|verify|validate)$",
}
_OTHER_PURPOSE = re.compile(
    r"(?:\b|_)(?:install|sync|setup|add|ci$(?<=npm ci)|publish|release"
    r"|deploy|upload|push|clean|watch"
    r"|update|docs?|docker|bench\w*|echo|cat|cd|ls|cp|mv|rm|mkdir|git|curl"
    r"|wget|export|apt-get|rustup"
    r"|chmod|grep|sed|if|for|debug)(?:\b|_)|^(?:pre|post)(?:test|build|lint)|^test [-\"!]|^\w+=\S*$"
)


@dataclass(frozen=True, slots=True)
class Command:
    """A task with its purpose, such as "run the tests"."""

    purpose: str
    task: Task
    file: str
    folder: str
    in_ci: bool

    @property
    def text(self) -> str:
        """The command, worded as a guideline."""
        place = f" in `{self.folder}/`" if self.folder else ""
        if self.in_ci:
            return f"CI runs `{self.task.command}` to {self.purpose}."
        body = self.task.body
        plain = body and len(body) <= MAX_TASK_BODY_LENGTH and not re.search(r"[\n`${]", body)
        runs = f", which runs `{body}`" if plain else ""
        return f"To {self.purpose}, run `{self.task.command}`{place}{runs}."


def purpose_of(task: Task) -> str:
    """Name a task's purpose from its words, apart from options and paths. Returns "" if none."""
    words = re.sub(r"^cd \S+ && ", "", task.name).split()
    if "-e" in words[:-1] and "tox" in words:  # the environment says what tox is run for
        words = words[words.index("-e") + 1 :][:1]
    kept = [word.rpartition("/")[2] for word in words[:1]]
    kept += [w for w in words[1:] if w == "--check" or not re.search(r"^-|[/=.]", w)]
    name = " ".join(kept)
    if (
        _OTHER_PURPOSE.search(" ".join(kept[:4]))
        or _OTHER_PURPOSE.match(task.name)
        or "--version" in words
        or "{" in name
    ):
        return ""
    for purpose, pattern in _PURPOSES.items():
        if re.search(rf"(?<![a-z])(?:{pattern})(?![a-z])", name):
            return purpose
    return ""


def choose_commands(commands: Sequence[Command]) -> list[Command]:
    """Pick the commands that become guidelines.

    `test:ci` is left out if there is a `test`. A tool's usual command is taken only if no task
    already runs that tool.
    """
    chosen: list[Command] = []
    counts = Counter[tuple[str, str, bool]]()
    plain = {(c.purpose, c.folder) for c in commands if _has_plain_name(c)}
    for command in sorted(commands, key=lambda c: (c.task.implied, c.in_ci, len(c.task.name))):
        key = command.purpose, command.folder, command.in_ci
        most = MAX_CI_COMMANDS if command.in_ci else (0 if key[:2] in plain else MAX_TASK_VARIANTS)
        wanted = _has_plain_name(command) or command.task.implied or counts[key] < most
        if wanted and not any(_makes_redundant(other, command) for other in chosen):
            counts[key] += 1
            chosen.append(command)
    return sorted(chosen, key=lambda command: (command.in_ci, command.file, command.task.line))


def _has_plain_name(command: Command) -> bool:
    named = re.fullmatch(_PURPOSES[command.purpose], command.task.name)
    return bool(named) and not (command.in_ci or command.task.implied)


def _makes_redundant(chosen: Command, other: Command) -> bool:
    if chosen.folder != other.folder:
        return other.task.implied and not chosen.folder and _same_command(chosen, other)
    tool = other.task.name.split()[0]
    uses = chosen.purpose == other.purpose and tool in f"{chosen.task.command} {chosen.task.body}"
    return _same_command(chosen, other) or (other.task.implied and uses)


def _same_command(one: Command, other: Command) -> bool:
    return one.task.command.replace(" run ", " ") == other.task.command.replace(" run ", " ")
