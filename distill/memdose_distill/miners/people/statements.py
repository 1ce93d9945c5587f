"""Read one run for what its owner said that may hold beyond it, and test that against the run."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

from memdose_distill.miners.people import sentences
from memdose_distill.run import Run, Step
from memdose_distill.tool_calls.parse import calls_of
from memdose_distill.tool_calls.records import Call
from memdose_dosing.words import content_words

RECENT_STEPS = 100
"""How many steps back to look for a tool result that a sentence was copied from."""
MIN_WORDS = 2
"""Words with meaning that a statement needs. "Don't commit" has fewer, and leans on its moment."""

Verdict = Literal["stands", "doubtful", "unproven", "withdraws", "permits"]
"""`stands` is delivered, and `doubtful` waits for review. `unproven` is kept only if it recurs."""

_WORK = content_words(
    "add answer ask branch build bump check commit create delete deploy edit explain follow force "
    "format indent install lint merge modify name prefer push put read rebase run sign squash test "
    "touch update verify write"
)
"""What an agent does, as opposed to what the program that it writes does."""
_WRITTEN = ("new_string", "newText", "new_str", "content", "file_text", "edits", "patch", "input")
"""The arguments in which coding agents pass the text that they write to a file."""
_RULE_FILE = re.compile(r"(?i)(?:claude|agents|gemini|memory)\.md|/memory/|rules")


@dataclass(frozen=True, slots=True)
class Statement:
    """One sentence of the owner's, with the verdict of its own run."""

    step: int
    text: str
    verdict: Verdict
    instead_of: str = ""
    """The command that a heeded correction replaced, such as `pip install`."""
    doubt: str = ""
    """Why a doubtful statement waits for review."""
    follows: int = -1
    """The step at which the owner last spoke, which a bare "scratch that" is about."""


@dataclass(frozen=True, slots=True)
class _Turn:
    """One message of the owner's, and the calls on each side of it, up to their other messages."""

    run: Run
    position: int
    before: Sequence[Step]
    after: Sequence[Step]
    writes_later: bool
    """The agent writes to a file somewhere in the rest of the run."""


def statements_of(run: Run) -> Iterator[Statement]:
    """Yield the owner's statements in a run, in order. The public's runs have none."""
    if not run.from_owner:
        return
    steps = run.steps
    spoken = [
        position
        for position, step in enumerate(steps)
        if step.text and (step.rejected or (step.kind == "user" and not step.harness))
    ]
    last_write = max((at for at, step in enumerate(steps) if _written(step)), default=-1)
    neighbours = pairwise(pairwise([-1, *spoken, len(steps)]))
    for (previous, position), (_, following) in neighbours:
        before = [steps[position]] if steps[position].rejected else steps[previous + 1 : position]
        turn = _Turn(
            run,
            position,
            before=[step for step in before if step.kind == "call"],
            after=[step for step in steps[position + 1 : following] if step.kind == "call"],
            writes_later=last_write > position,
        )
        for sentence in sentences.typed_sentences(steps[position].text):
            if statement := _judge(sentence, turn):
                yield replace(statement, follows=previous)


def _judge(sentence: str, turn: _Turn) -> Statement | None:
    form = sentences.form_of(sentence)
    if form is None or _is_copied(sentence, turn):
        return None
    statement = Statement(turn.position, sentences.tidy(sentence), "stands")
    if form == "withdrawal":
        return replace(statement, verdict="withdraws")
    if form == "permission":
        return (
            replace(statement, verdict="permits") if sentences.announces_change(sentence) else None
        )
    if not sentences.stands_alone(sentence):
        return None
    if form == "correction":
        return _judge_correction(statement, turn)
    if form == "wish":
        return _doubted(statement, "it may be meant for that one task only")
    if not sentences.says_it_lasts(sentence) and _may_be_requirement(statement.text, turn):
        return _doubted(statement, "it may describe the code that the agent then wrote")
    return statement


def _judge_correction(statement: Statement, turn: _Turn) -> Statement | None:
    """A correction needs something to correct, and counts once the agent has heeded it."""
    if not turn.before:
        return None
    if replaced := _replaced_command(statement.text, turn):
        return replace(statement, instead_of=replaced.name)
    words = content_words(statement.text) - content_words("don't dont not stop avoid instead")
    if len(words) < MIN_WORDS:
        return None
    step = turn.run.steps[turn.position]
    targets = content_words(" ".join(map(_target, turn.before)))
    if not statement.text.startswith(("Use", "We use")) and 2 * len(words & targets) >= len(words):
        return _doubted(statement, "it may be meant for that one task only")
    if step.rejected or sentences.objects(step.text) or words & targets:
        return replace(statement, verdict="unproven")
    return None


def _doubted(statement: Statement, doubt: str) -> Statement:
    return replace(statement, verdict="doubtful", doubt=doubt)


def _replaced_command(correction: str, turn: _Turn) -> Call | None:
    """Find the command that the agent gave up for another program, which the correction names.

    That sets "use uv" apart from "use the other file", which changes only a value.
    """
    named = set(re.findall(r"[\w.-]*\w", correction.casefold()))
    before, after = _commands(turn.run, turn.before), _commands(turn.run, turn.after)
    old, new = {call.tool for call in before}, {call.tool for call in after}
    heeding = [call for call in after if call.worked and call.tool in named - old]
    operands = {word for call in heeding for word in call.words[1:]}
    given_up = [call for call in reversed(before) if heeding and call.tool not in new]
    same_job = (call for call in given_up if not operands.isdisjoint(call.words[1:]))
    return next((call for call in given_up if call.tool in named), next(same_job, None))


def _commands(run: Run, steps: Sequence[Step]) -> list[Call]:
    """Parse the shell commands of some steps, those that the owner rejected included."""
    attempted = tuple(replace(step, rejected=False) for step in steps)
    return [call for call in calls_of(replace(run, steps=attempted)) if call.form == "shell"]


def _may_be_requirement(rule: str, turn: _Turn) -> bool:
    """Whether an "always" may be about the program in hand, as "Always show the total" is.

    It may if its words then went into a file, or if its verb is none of an agent's own work.
    """
    words = content_words(rule) - {"never"}
    written = words & content_words(" ".join(map(_written, turn.after)))
    if len(written) >= max(MIN_WORDS, len(words) / 2):
        return True
    verb = re.search(r"(?i)\b(?:always|never) (\w+)", rule)
    return turn.writes_later and not content_words(verb[1] if verb else "") <= _WORK


def _written(step: Step) -> str:
    """Return the text that a call wrote to a file. Noting a rule in a rules file does not count."""
    text = " ".join(str(step.arguments[name]) for name in _WRITTEN if name in step.arguments)
    return "" if not text or step.error or _RULE_FILE.search(_target(step)) else text


def _target(call: Step) -> str:
    """Return what a call acted on: its tool, with its command or the path of its file."""
    names = (
        name for name in call.arguments if name in ("command", "cmd") or "path" in name.lower()
    )
    return " ".join([call.tool, *(str(call.arguments[name]).partition("\n")[0] for name in names)])


def _is_copied(sentence: str, turn: _Turn) -> bool:
    """Whether a sentence stands in a recent tool result, or in the agent's instructions."""
    recent = turn.run.steps[max(0, turn.position - RECENT_STEPS) : turn.position]
    results = (step.text for step in recent if step.kind == "call" and not step.rejected)
    return any(sentence in text for text in (turn.run.instructions, *results))
