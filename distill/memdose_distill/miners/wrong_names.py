"""The miner of wrong names: files, paths and skills that an agent keeps asking for in vain.

One file that is not there is one task's affair. The same name, missing in task after task and never
found, is a guess that the agent will make again. Names belong to a project, so only runs that
have one are read.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from memdose_distill.miners.projects import project_of
from memdose_distill.miners.protocol import Corpus, Findings
from memdose_distill.progress import Progress
from memdose_distill.records import Citation, Lesson, Run
from memdose_distill.tool_calls.parse import calls_of
from memdose_distill.tool_calls.records import POSITIONAL, ToolCall
from memdose_dosing.checks import Check, is_warning
from memdose_dosing.storage import digest
from memdose_dosing.text import content_words

ORIGIN = "evidence"
NOTES = "names 1"
"""Raise the number whenever `_take_note` changes, so that stored runs are read again."""
MIN_SCENARIOS = 2
"""In how many scenarios a name must fail, if the right name is known."""
MIN_SCENARIOS_UNMENDED = 3
"""The same where it is not. The guideline then saves just one call, so it must be needed often."""
MAX_CALLS_TO_MEND = 5
"""How many calls after a failure are searched for the right name."""
MAX_ERROR = 300
"""Characters. An error says at its start that a name is missing. Later, it is a test's output."""

_NAME = re.compile(r"[\w.:@~/-]{1,200}")
_NUMBER = re.compile(r"(?<![A-Za-z\d])\d+(?![A-Za-z\d])")
_GAP = "<number>"
_NOTHING_THERE = re.compile(r"(?i)\b404\b|file (?:not found|does not exist)|no such file")
_MISSING = re.compile(rf"{_NOTHING_THERE.pattern}|not found|does not exist|no such|\bunknown\b")


class _Miss(NamedTuple):
    """A call that failed because one of its values names nothing."""

    name: str
    right: str
    """The like name that a call soon after used with success, if any."""
    call: str
    tool: str
    field: str
    """The argument of the agent's own tool that holds the name, or the whole command."""
    is_shell: bool
    steps: Sequence[int]


class WrongNameMiner:
    """Finds the names that fail in several tasks and work in none. Calls no model."""

    def mine(self, corpus: Corpus, progress: Progress) -> Findings:
        """Return one lesson for each wrong name in each project."""
        misses = defaultdict(list)
        worked: defaultdict[str, set[str]] = defaultdict(set)
        corpus.save_notes(NOTES, ((r.id, _take_note(r)) for r in corpus.runs_without_notes(NOTES)))
        for run, note in corpus.saved_notes(NOTES):
            if note:
                worked[note["project"]].update(note["worked"])
                for miss in (_Miss(*fields) for fields in note["misses"]):
                    misses[note["project"], miss.name].append((run, note["scenario"], miss))
        return Findings(
            [
                lesson
                for (project, name), found in sorted(misses.items())
                if _short_digest(name) not in worked[project]
                for lesson in _lesson(project, found)
            ]
        )


def _take_note(run: Run) -> Any:
    if not run.project:
        return None
    calls = [(call, _names(call, run)) for call in calls_of(run)]
    misses = []
    for position, (call, names) in enumerate(calls):
        if not (argument := _blamed(call, names)):
            continue
        name, step = names[argument], run.steps[call.step]
        mended = (
            (later.step, theirs[argument])
            for later, theirs in calls[position + 1 : position + 1 + MAX_CALLS_TO_MEND]
            if later.worked and later.name == call.name and argument in theirs
            if _last_part(theirs[argument]) == _last_part(name)
        )
        at, right = next(mended, (call.step, ""))
        is_shell = call.form == "shell"
        field = ("cmd" if "cmd" in step.arguments else "command") if is_shell else argument
        misses.append(_Miss(name, right, call.name, step.tool, field, is_shell, (call.step, at)))
    worked = {name for call, names in calls if call.worked for name in names.values()}
    return {
        "project": project_of(run),
        "scenario": digest(run.scenario_key),
        "misses": misses,
        "worked": sorted(map(_short_digest, worked)),
    }


def _names(call: ToolCall, run: Run) -> dict[str, str]:
    """Return a call's values that may be names, relative to the project and without numbers."""
    names = {}
    for argument, value in call.arguments.items() if call.form != "python" else ():
        if not isinstance(value, str) or len(value) > MAX_ERROR:
            continue
        name = value.replace("\\", "/").removeprefix(run.project.replace("\\", "/") + "/")
        is_operand = call.form == "json" or (argument.startswith(POSITIONAL) and "/" in name)
        if is_operand and _NAME.fullmatch(name) and re.search("[A-Za-z]", name):
            names[argument] = _NUMBER.sub(_GAP, name.removeprefix("./"))
    return names


def _blamed(call: ToolCall, names: dict[str, str]) -> str:
    """Return the argument that names nothing: the one that the error quotes, or the only one."""
    error = call.text[:MAX_ERROR]
    if not call.failed or is_warning(error) or not _MISSING.search(error):
        return ""
    quoted = [
        a
        for a in names
        if re.search(rf"(?<![\w-]){_regex_with_any_numbers(names[a])}(?![\w-])", error)
    ]
    paths = [a for a in names if "/" in str(call.arguments[a]).replace("\\", "/")]
    suspects = quoted or (paths if _NOTHING_THERE.search(error) else [])
    is_outside = len(suspects) == 1 and re.match(r"[/~]|\w:/", names[suspects[0]])
    return suspects[0] if len(suspects) == 1 and not is_outside else ""


def _lesson(project: str, found: Sequence[tuple[str, str, _Miss]]) -> Iterator[Lesson]:
    miss, scenarios = found[0][2], len({scenario for _, scenario, _ in found})
    right = _right_name(miss.name, {(scenario, m.right) for _, scenario, m in found if m.right})
    # A file that a task looks for, and goes on without, may be there on another branch.
    is_file = miss.is_shell or re.search(r"[/.]", miss.name)
    if right and scenarios >= MIN_SCENARIOS:
        text = f"Use `{right}`, not `{miss.name}`, which does not exist."
    elif scenarios >= MIN_SCENARIOS_UNMENDED and not is_file and _GAP not in miss.name:
        text = f"Do not pass `{miss.name}` as `{miss.field}` to {miss.tool}: it does not exist."
    else:
        return
    steps: defaultdict[str, set[int]] = defaultdict(set)
    for run, _, each in found:
        steps[run].update(each.steps)
    yield Lesson(
        text=text,
        when=f"running `{miss.call}`" if miss.is_shell else f"calling {miss.tool}",
        origin=ORIGIN,
        rule=f"name:{digest(project, miss.name, length=12)}",
        tools=(miss.call.split()[0],),
        citations=tuple(Citation(run, tuple(sorted(steps[run]))) for run in sorted(steps)),
        projects=(project,),
        check=_check(miss, right),
    )


def _right_name(wrong: str, mended: set[tuple[str, str]]) -> str:
    """Choose the name that mended it in several scenarios, or once with the very same words."""
    for name, count in Counter(sorted(name for _, name in mended)).most_common(1):
        if count >= MIN_SCENARIOS or content_words(name) == content_words(wrong):
            return name
    return ""


def _check(miss: _Miss, right: str) -> Check:
    """Hold a call with the wrong name. A path may be given from the root of any worktree."""
    end = r"""($|[\s"'?;&|)])""" if miss.is_shell else "$"

    def test(name: str) -> dict[str, Any]:
        start = r"""(^|[\s"'/\\])""" if miss.is_shell or right else "^"
        return {"arg": f'"{miss.field}"', "matches": start + _regex_with_any_numbers(name) + end}

    tests = [test(miss.name)]
    if right.endswith(f"/{miss.name}"):
        tests.append(test(right) | {"not": True})
    return Check.from_json({"before": miss.tool, "if": tests})


def _regex_with_any_numbers(name: str) -> str:
    return r"\d+".join(map(re.escape, name.split(_GAP))).replace("/", r"[/\\]")


def _last_part(name: str) -> str:
    """Return what a name calls its thing: `lint` for `ci/lint.yml` and for `plugin:lint`."""
    return re.sub(r"(?<=\w)\.\w+$", "", re.split("[/:]", name.rstrip("/"))[-1])


def _short_digest(name: str) -> str:
    """A run may use thousands of names, and only whether one worked is asked."""
    return digest(name, length=10)
