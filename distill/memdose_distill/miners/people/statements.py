"""Read one run for what its owner said that may hold beyond it, and test that against the run."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from memdose_distill.miners.people import sentences
from memdose_distill.miners.people.limits import MIN_POINTING_WORDS, MIN_SIGNS, MIN_WORDS
from memdose_distill.miners.people.turns import Turn, target, written
from memdose_distill.records import Run, Step
from memdose_distill.tool_calls.parse import calls_of
from memdose_distill.tool_calls.records import ToolCall
from memdose_dosing.text import content_words, identifiers

Intent = Literal["stands", "corrected", "wished", "mentioned", "withdraws", "permits"]
"""What stands is delivered at once. What is corrected is delivered if it recurs, and what is wished
if it recurs often. What is only mentioned gets no further than review, however often it recurs."""

_ONE_TASK = "it may be meant for that one task only"
_WORK = content_words(
    "add answer ask branch build bump check commit create delete deploy edit explain follow force "
    "format indent install lint merge modify name prefer push put read rebase run sign squash test "
    "touch update verify write"
)
"""What an agent does, as opposed to what the program that it writes does."""


@dataclass(frozen=True, slots=True)
class Statement:
    """One sentence of the owner's, with the verdict of its own run."""

    step: int
    text: str
    verdict: Intent
    instead_of: str = ""
    """The command that a heeded correction replaced, such as `pip install`."""
    doubt: str = ""
    """Why it waits for review. With no doubt, one that does not stand is kept only if it recurs."""
    follows: int = -1
    """The step at which the owner last spoke, which a bare "scratch that" is about."""


def statements_of(turn: Turn) -> list[Statement]:
    """Return what the owner said in a turn that may hold beyond it, in order."""
    surely_typed = set(turn.sentences())
    found = []
    for sentence in turn.sentences(past_reports=True):
        hint = _judge_hint(sentence, turn)
        if sentence in surely_typed:
            statement = _judge(sentence, turn) or hint
            if hint and statement and statement.verdict == "corrected":
                statement = replace(statement, doubt=statement.doubt or hint.doubt)
            found += [statement] if statement else []
        elif hint and hint.doubt:  # it may have been pasted, so it is never delivered unread
            found.append(replace(hint, verdict="mentioned"))
    return [replace(each, follows=turn.previous) for each in found or _judge_answer(turn)]


def _judge(sentence: str, turn: Turn) -> Statement | None:
    form = sentences.form_of(sentence)
    if form is None or turn.is_copied(sentence):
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
        return _doubted(statement, _ONE_TASK)
    if not sentences.says_it_lasts(sentence) and _may_be_requirement(statement.text, turn):
        return _doubted(statement, "it may describe the code that the agent then wrote")
    return statement


def _judge_correction(statement: Statement, turn: Turn) -> Statement | None:
    """A correction needs something to correct, and counts once the agent has heeded it."""
    if not turn.before:
        return None
    if replaced := _replaced_command(statement.text, turn):
        return replace(statement, instead_of=replaced.name)
    words = content_words(statement.text) - content_words("don't dont not stop avoid instead")
    if len(words) < MIN_WORDS:
        return None
    targets = content_words(" ".join(map(target, turn.before)))
    if not statement.text.startswith(("Use", "We use")) and 2 * len(words & targets) >= len(words):
        return _doubted(statement, _ONE_TASK)
    if _interrupts(turn) or words & targets:
        return replace(statement, verdict="corrected")
    return None


def _judge_hint(sentence: str, turn: Turn) -> Statement | None:
    """Weigh a sentence that is not worded as a rule, by its cues and by what the agent did."""
    cues = sentences.cues_of(sentence)
    words = sentences.subject_words(sentence)
    stands_alone = sentences.stands_alone(sentence)
    is_readable = stands_alone or ("…" not in sentence and len(words) >= MIN_POINTING_WORDS)
    if not (cues and is_readable and sentences.may_be_request(sentence)):
        return None
    names_its_task = identifiers(sentence) or re.search(r"\d", sentence)
    if len(words) < MIN_WORDS - ("reminds" in cues) or names_its_task or turn.is_copied(sentence):
        return None
    strong = cues - {"follows up"}
    is_plain = stands_alone and "?" not in sentence and not sentences.hedges(sentence)
    corrects = _interrupts(turn) or "reminds" in cues
    signs = len(strong) + corrects + ("please" in sentence.casefold() and "prefers" not in cues)
    signs -= sentences.hedges(sentence) + ("?" in sentence and not corrects)
    signs -= "forbids" not in cues and _went_into_a_file(sentence, turn)
    verdict: Intent = "wished" if strong and is_plain and corrects else "mentioned"
    doubt = _ONE_TASK if strong and signs >= MIN_SIGNS else ""
    return Statement(turn.position, sentences.tidy(sentence), verdict, doubt=doubt)


def _judge_answer(turn: Turn) -> Iterator[Statement]:
    """Join a short answer to its question. A "yes" or a "2" says nothing that could recur."""
    answer, question = " ".join(turn.sentences()), turn.question
    names_something = any(map(str.isalpha, sentences.subject_words(answer)))
    if question and names_something and "?" not in answer and not sentences.assents(answer):
        yield Statement(turn.position, f'Asked "{question}", the owner said: {answer}', "mentioned")


def _interrupts(turn: Turn) -> bool:
    """Whether the owner rejected a call, or objects to the calls that were made."""
    return turn.step.rejected or bool(turn.before and sentences.objects(turn.step.text))


def _doubted(statement: Statement, doubt: str) -> Statement:
    return replace(statement, verdict="corrected", doubt=doubt)


def _replaced_command(correction: str, turn: Turn) -> ToolCall | None:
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


def _commands(run: Run, steps: Sequence[Step]) -> list[ToolCall]:
    """Parse the shell commands of some steps, those that the owner rejected included."""
    attempted = tuple(replace(step, rejected=False) for step in steps)
    return [call for call in calls_of(replace(run, steps=attempted)) if call.form == "shell"]


def _may_be_requirement(rule: str, turn: Turn) -> bool:
    """Whether an "always" may be about the program in hand, as "Always show the total" is.

    It may if its words then went into a file, or if its verb is none of an agent's own work.
    """
    if _went_into_a_file(rule, turn):
        return True
    verb = re.search(r"(?i)\b(?:always|never) (\w+)", rule)
    return turn.writes_later and not content_words(verb[1] if verb else "") <= _WORK


def _went_into_a_file(sentence: str, turn: Turn) -> bool:
    words = content_words(sentence) - {"never"}
    found = words & content_words(" ".join(map(written, turn.after)))
    return len(found) >= max(MIN_WORDS, len(words) / 2)
