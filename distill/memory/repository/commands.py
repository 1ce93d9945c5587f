"""Which of a repository's commands test, lint or build it, and the few that are worth telling."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from distill.memory.repository.tasks import Task

_IN_CI = 3
_VARIANTS = 2
"""Commands for one purpose: from CI, and from task runners that have no plain one."""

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
_OTHER_WORK = re.compile(
    r"(?:\b|_)(?:install|sync|setup|add|ci$(?<=npm ci)|publish|release"
    r"|deploy|upload|push|clean|watch"
    r"|update|docs?|docker|bench\w*|echo|cat|cd|ls|cp|mv|rm|mkdir|git|curl"
    r"|wget|export|apt-get|rustup"
    r"|chmod|grep|sed|if|for|debug)(?:\b|_)|^(?:pre|post)(?:test|build|lint)|^test [-\"!]|^\w+=\S*$"
)


@dataclass(frozen=True, slots=True)
class Command:
    purpose: str
    task: Task
    file: str
    folder: str
    in_ci: bool

    @property
    def text(self) -> str:
        place = f" in `{self.folder}/`" if self.folder else ""
        if self.in_ci:
            return f"CI runs `{self.task.command}` to {self.purpose}."
        body = self.task.body
        plain = body and len(body) <= 100 and not re.search(r"[\n`${]", body)
        runs = f", which runs `{body}`" if plain else ""
        return f"To {self.purpose}, run `{self.task.command}`{place}{runs}."


def purpose_of(task: Task) -> str:
    """From a task's name, or from the words of a command that are neither options nor paths."""
    words = re.sub(r"^cd \S+ && ", "", task.name).split()
    if "-e" in words[:-1] and "tox" in words:  # the environment says what tox is run for
        words = words[words.index("-e") + 1 :][:1]
    kept = [word.rpartition("/")[2] for word in words[:1]]
    kept += [w for w in words[1:] if w == "--check" or not re.search(r"^-|[/=.]", w)]
    name = " ".join(kept)
    if (
        _OTHER_WORK.search(" ".join(kept[:4]))
        or _OTHER_WORK.match(task.name)
        or "--version" in words
        or "{" in name
    ):
        return ""
    for purpose, pattern in _PURPOSES.items():
        if re.search(rf"(?<![a-z])(?:{pattern})(?![a-z])", name):
            return purpose
    return ""


def worth_telling(commands: Sequence[Command]) -> list[Command]:
    """Where there is a `test`, no `test:ci`. A tool's usual command only fills a gap."""
    chosen: list[Command] = []
    counts = Counter[tuple[str, str, bool]]()
    plain = {(c.purpose, c.folder) for c in commands if _is_plain(c)}
    for command in sorted(commands, key=lambda c: (c.task.implied, c.in_ci, len(c.task.name))):
        key = command.purpose, command.folder, command.in_ci
        most = _IN_CI if command.in_ci else _VARIANTS * (key[:2] not in plain)
        wanted = _is_plain(command) or command.task.implied or counts[key] < most
        if wanted and not any(_covers(other, command) for other in chosen):
            counts[key] += 1
            chosen.append(command)
    return sorted(chosen, key=lambda command: (command.in_ci, command.file, command.task.line))


def _is_plain(command: Command) -> bool:
    named = re.fullmatch(_PURPOSES[command.purpose], command.task.name)
    return bool(named) and not (command.in_ci or command.task.implied)


def _covers(told: Command, other: Command) -> bool:
    if told.folder != other.folder:
        return other.task.implied and not told.folder and _same(told, other)
    tool = other.task.name.split()[0]
    uses = told.purpose == other.purpose and tool in f"{told.task.command} {told.task.body}"
    return _same(told, other) or (other.task.implied and uses)


def _same(one: Command, other: Command) -> bool:
    return one.task.command.replace(" run ", " ") == other.task.command.replace(" run ", " ")
