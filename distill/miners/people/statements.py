"""What the person said in one run that may hold beyond it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby

from distill.miners.people.classifier import (
    PLAIN_RULES,
    RULES,
    RULES_AND_CORRECTIONS,
    Classifier,
    Odds,
)
from distill.miners.people.heeding import about_to, is_carried_out, replaced_call, task_values
from distill.miners.people.sentences import Sentence, sentences_of
from distill.run import Run, Step
from dosing.words import content_words

_SURE = 0.7
"""The probability from which a sentence is taken for a rule without a review."""
_PLAIN = 0.95
"""From which it is a rule even though the next calls use its words."""
_LIKELY, _CLEAR = 0.55, 0.8
"""Of a rule or a correction: from which it is kept, and from which repeating it delivers it."""

_OPENER = re.compile(
    r"^(?:(?:no+|nope|nah|ok|okay|wait|stop|hey|actually|also|again|remember|wrong)[,:.!]\s+"
    r"|(?:and|but|also)\s+)+",
    re.IGNORECASE,
)
_POINTS_BACK = re.compile(
    r"\b(?:do(?:ing)?|remember|make|use|run|touch) (?:that|this|it|those|them)\b"
    r"(?=\W*$| (?:again|way|for|from|every|in|your|without)\b)|^(?:that|this) (?:applies|goes)\b",
    re.IGNORECASE,
)
_THE_PUBLIC = re.compile(r"\b(?:customer|caller|guest|patient|passenger|shopper|subscriber)s?\b")


@dataclass(frozen=True, slots=True)
class Statement:
    step: int
    text: str
    when: str = ""
    unsure: str = ""
    """Why it may not be meant to last. Saying it again in another task settles that."""
    doubt: str = ""
    """Why it needs a review however often it is said."""


def statements_of(run: Run, classifier: Classifier) -> Iterator[Statement]:
    if _is_set_task(run):
        return
    acted = False
    for position, step in enumerate(run.steps):
        if step.rejected or (step.kind == "user" and _is_typed(step, run, acted)):
            yield from _in_step(run, position, acted or step.rejected, classifier)
        acted = acted or step.kind != "user"


def _is_typed(step: Step, run: Run, acted: bool) -> bool:
    # A task that had to be found inside its message came in a harness's template.
    wrapped = not acted and run.task in step.text and len(step.text.strip()) > len(run.task) + 200
    return not (step.harness or (run.task and wrapped))


def _is_set_task(run: Run) -> bool:
    """Graded, with one request or an answer key: a test was set, and nobody was there to speak."""
    requests = sum(step.kind == "user" and not step.harness for step in run.steps)
    return _is_graded(run) and (requests == 1 or run.expected is not None)


def _is_graded(run: Run) -> bool:
    return run.success is not None and not run.project


def _in_step(run: Run, position: int, answers: bool, classifier: Classifier) -> Iterator[Statement]:
    """`answers`: the agent has done something, so there is something to correct."""
    sentences = sentences_of(run.steps[position].text)
    gates = RULES_AND_CORRECTIONS if answers else RULES
    odds = {
        s: classifier.odds(s.own_words, PLAIN_RULES if _doubt(run, s) else gates) for s in sentences
    }

    def counts(sentence: Sentence) -> bool:
        if _doubt(run, sentence) or not answers:
            likely = odds[sentence].rule >= _SURE
        else:
            likely = odds[sentence].either >= _LIKELY
        if not likely or _is_copied(sentence.text, run, position):
            return False
        return odds[sentence].rule >= _PLAIN or not is_carried_out(run, position, sentence.text)

    for _, in_line in groupby(sentences, key=lambda sentence: sentence.line):
        before = None
        for wanted, group in groupby(in_line, key=counts):
            passage = list(group)
            if wanted:
                yield from _worded(run, position, passage, before, odds)
            before = passage[-1]


def _is_copied(sentence: str, run: Run, position: int) -> bool:
    """Whether it stands in a tool's result, or in what the agent is told anyway."""
    results = (s.text for s in run.steps[:position] if s.kind == "call" and not s.rejected)
    return any(sentence in text for text in (run.instructions, *results))


def _worded(
    run: Run,
    position: int,
    passage: list[Sentence],
    before: Sentence | None,
    odds: dict[Sentence, Odds],
) -> Iterator[Statement]:
    """One statement for each rule, with the corrections beside it; or one for corrections alone."""
    rules = [sentence for sentence in passage if odds[sentence].rule >= _SURE]
    step, doubt = run.steps[position], _doubt(run, passage[0])
    if not rules:
        if all(odds[sentence].either < _CLEAR for sentence in passage):
            doubt = "it may be no rule or correction at all"
        text = _tidy(passage)
        replaced = replaced_call(run, position, text)
        call = replaced or (step if step.rejected else None)
        unsure = "" if replaced and run.project else "it may be meant for that one task only"
        yield Statement(position, text, about_to(call) if call else "", unsure, doubt)
        return
    own = task_values(run, position) - {w for rule in rules for w in content_words(rule.text)}
    parts: list[list[Sentence]] = [[]]
    for sentence in passage:
        if sentence in rules and _stands_alone(sentence) and any(s in rules for s in parts[-1]):
            parts.append([])
        if own.isdisjoint(content_words(sentence.text)):
            parts[-1].append(sentence)
    for part in parts:
        if _stands_alone(part[0]):
            unsure = "it may be part of a set task" if _is_graded(run) else ""
            yield Statement(position, _tidy(part), unsure=unsure, doubt=doubt)
        else:
            text = _tidy([before, *part] if before else part)
            yield Statement(position, text, doubt=doubt or "it points at something said before it")


def _stands_alone(sentence: Sentence) -> bool:
    return not _POINTS_BACK.search(sentence.text)


def _doubt(run: Run, sentence: Sentence) -> str:
    if sentence.pasted:
        return "it may be text that the user pasted"
    if not run.project and _serves_the_public(run.instructions):
        return "a customer said it, and it would apply to every customer"
    return ""


@lru_cache(maxsize=16)
def _serves_the_public(instructions: str) -> bool:
    return bool(_THE_PUBLIC.search(instructions.casefold()))


def _tidy(sentences: Sequence[Sentence]) -> str:
    """The user's words, less an opening "No," and with a full stop after each sentence."""
    texts = [sentence.text.rstrip(",;: ") for sentence in sentences]
    first, space, rest = _OPENER.sub("", texts[0]).partition(" ")
    # Only a word that is plainly English gets a capital: `pnpm` has none.
    if first.islower() and not content_words(first) - {"never", "don", "run", "keep", "put", "ask"}:
        first = first.capitalize()
    texts[0] = first + space + rest
    return " ".join(text if text.endswith((".", "!", "?")) else f"{text}." for text in texts)
