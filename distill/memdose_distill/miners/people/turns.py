"""The turns of a run: each message of its owner's, with what the agent did before and after."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from memdose_distill.miners.people.limits import MAX_ANSWER_WORDS, MAX_SENTENCE, RECENT_STEPS
from memdose_distill.miners.people.sentences import typed_sentences
from memdose_distill.records import Run, Step

_WRITTEN = ("new_string", "newText", "new_str", "content", "file_text", "edits", "patch", "input")
"""The arguments in which coding agents pass the text that they write to a file."""
_RULE_FILE = re.compile(r"(?i)(?:claude|agents|gemini|memory)\.md|/memory/|rules")
_QUESTION = re.compile(r"(?:^|(?<=[.!?:] ))[^.!?\n]+\?(?!\w)", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Turn:
    """One message of the owner's, and the steps on each side of it, up to their other messages."""

    run: Run
    position: int
    previous: int
    """The position of the owner's last message, or -1."""
    end: int
    """The position of their next message, or the length of the run."""
    writes_later: bool
    """The agent writes to a file somewhere in the rest of the run."""

    @property
    def step(self) -> Step:
        """The message. It is a call if the owner rejected that call and gave a reason."""
        return self.run.steps[self.position]

    @property
    def earlier(self) -> Sequence[Step]:
        return self.run.steps[self.previous + 1 : self.position]

    @property
    def later(self) -> Sequence[Step]:
        return self.run.steps[self.position + 1 : self.end]

    @property
    def before(self) -> list[Step]:
        """The calls that the message may be about."""
        return [self.step] if self.step.rejected else _calls(self.earlier)

    @property
    def after(self) -> list[Step]:
        """The calls that the agent made in answer."""
        return _calls(self.later)

    @property
    def question(self) -> str:
        """The agent's question, if the message is a short answer to one."""
        is_short = len(self.step.text.split(maxsplit=MAX_ANSWER_WORDS)) <= MAX_ANSWER_WORDS
        last = self.run.steps[self.position - 1]
        if not is_short or self.step.rejected or not self.position or last.kind != "agent":
            return ""
        asked = _QUESTION.findall(last.text[-MAX_SENTENCE:].replace("*", ""))
        return asked[-1].strip() if asked else ""

    def sentences(self, *, past_reports: bool = False) -> list[str]:
        """Return the sentences that the owner typed. See `typed_sentences`."""
        return list(typed_sentences(self.step.text, past_reports=past_reports))

    def is_copied(self, sentence: str) -> bool:
        """Whether a sentence stands in a recent tool result, or in the agent's instructions."""
        recent = self.run.steps[max(0, self.position - RECENT_STEPS) : self.position]
        # A rejection, and the result of a tool that asks the owner, hold the owner's own words.
        calls = (s for s in _calls(recent) if not s.rejected and "questions" not in s.arguments)
        results = (step.text for step in calls)
        return any(sentence in text for text in (self.run.instructions, *results))


def turns_of(run: Run) -> Iterator[Turn]:
    """Yield the owner's turns in a run, in order. The public's runs have none."""
    if not run.from_owner:
        return
    spoken = [
        position
        for position, step in enumerate(run.steps)
        if step.text and (step.rejected or (step.kind == "user" and not step.harness))
    ]
    last_write = max((at for at, step in enumerate(run.steps) if written(step)), default=-1)
    for (previous, position), (_, end) in pairwise(pairwise([-1, *spoken, len(run.steps)])):
        yield Turn(run, position, previous, end, writes_later=last_write > position)


def written(step: Step) -> str:
    """Return the text that a call wrote to a file. Noting a rule in a rules file does not count."""
    text = " ".join(str(step.arguments[name]) for name in _WRITTEN if name in step.arguments)
    return "" if not text or step.error or _RULE_FILE.search(target(step)) else text


def target(call: Step) -> str:
    """Return what a call acted on: its tool, with its command or the path of its file."""
    names = (
        name for name in call.arguments if name in ("command", "cmd") or "path" in name.lower()
    )
    return " ".join([call.tool, *(str(call.arguments[name]).partition("\n")[0] for name in names)])


def _calls(steps: Sequence[Step]) -> list[Step]:
    return [step for step in steps if step.kind == "call"]
