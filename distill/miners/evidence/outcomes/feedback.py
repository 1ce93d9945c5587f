"""What a checker or a person says, again and again, that a run should have done."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from distill.calls.templates import GAP, mask
from distill.miners.evidence.check import Occasion, check
from distill.miners.evidence.errors.quotes import quoted
from distill.miners.evidence.learned import Advice, Learned
from distill.miners.evidence.log.log import Log
from distill.miners.evidence.log.records import scenarios
from dosing.words import content_words

_FAULTS_CONDUCT = re.compile(
    r"\b(?:must|should|always|never|forgot|without|skipped)\b"
    r"|(?:^|\b(?:agent|assistant|you|it|reply|response|answer) )"
    r"(?:failed to|(?:did|does)(?: not|n't))\b",
    re.I,
)


@dataclass(frozen=True, slots=True)
class Objection:
    sentence: str

    def replay(self, log: Log) -> Iterator[Occasion]:
        for trace in log.traces:
            if trace.feedback and self.sentence in sentences_of(trace.feedback):
                yield Occasion(trace.turns[-1], False, bool(trace.success))


@lru_cache(maxsize=4096)
def sentences_of(feedback: str) -> tuple[str, ...]:
    """Without the task's own values."""
    parts = (part.strip(" .") for line in feedback.splitlines() for part in line.split(". "))
    return tuple(dict.fromkeys(mask(part) for part in parts if part))


def objections(log: Log) -> Iterator[Learned]:
    said = defaultdict(list)
    for trace in log.traces:
        for sentence in sentences_of(trace.feedback) if trace.success is False else ():
            said[sentence].append(trace.turns[-1])
    for sentence, turns in sorted(said.items()):
        # With its values gone, "it did not say …" is no longer about anything.
        whole = not sentence.endswith(GAP) and sentence.count(GAP) < 2
        telling = len(content_words(sentence)) > 3 and _FAULTS_CONDUCT.search(sentence)
        if scenarios(turns) > 2 and whole and telling:
            rule = Objection(sentence)
            if (record := check([rule], log)).needed:
                text = f"Avoid what earlier runs were failed for: {quoted(sentence, 220)}."
                yield Learned(("feedback", sentence), [rule], record, Advice(text, ""))
