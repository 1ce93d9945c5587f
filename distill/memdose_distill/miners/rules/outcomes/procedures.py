"""The other steps that right answers take with a call, and that failing runs leave out."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from memdose_distill.miners.rules.check import Occasion, Record, check
from memdose_distill.miners.rules.learned import Advice, Learned
from memdose_distill.miners.rules.log.log import Log
from memdose_distill.miners.rules.log.records import Turn, Use, recurs, scenarios
from memdose_distill.miners.rules.outcomes.answers import (
    Example,
    examples_of,
    keyed,
    passed_with,
    ran_on,
)
from memdose_distill.miners.rules.outcomes.cues import Examples
from memdose_distill.miners.rules.outcomes.recipes import recipe
from memdose_distill.tool_calls.effects import only_reads
from memdose_dosing.words import content_words

_MOST_STEPS = 6
"""A longer list of calls is one task's solution, and no procedure."""
_USUAL = 0.75
"""The share of the right answers with a call that must take a step, for it to be proposed."""


@dataclass(frozen=True, slots=True)
class Procedure:
    """Where a request needs the tool `anchor`, it needs all of `steps`, in that order."""

    anchor: str
    steps: tuple[str, ...]
    word: str = ""
    """A stem that the request must have too. It is from the name of a step or of its arguments."""

    def requests(self, log: Log) -> Iterator[Turn]:
        turns = log.turns_needing.get(self.anchor, ())
        return (turn for turn in turns if not self.word or self.word in turn.stems)

    def replay(self, log: Log) -> Iterator[Occasion]:
        for turn in self.requests(log):
            steps = {step for step in self.steps if not _done_earlier(step, turn)}
            if self.anchor in (right := passed_with(turn, log)):
                yield Occasion(turn, steps.issubset(right), True)
                continue
            if self.anchor in (right := keyed(turn)) and len(listed := steps & log.keyed) > 1:
                yield Occasion(turn, listed.issubset(right), True)
            if self._failed_without(steps, turn, log):
                yield Occasion(turn, False, False)

    def _failed_without(self, steps: set[str], turn: Turn, log: Log) -> bool:
        """Whether the turn called the anchor, left a step out, and failed for that."""
        trace, calls = turn.trace, [use for use in turn.uses if use.name == self.anchor]
        if trace.success is not False or not calls:
            return False
        called = {use.name for use in turn.uses}
        lacking = steps - called - trace.first.keys()
        if turn.uses[-1].failed:  # it never came to the later steps
            lacking &= {*self.steps[: self.steps.index(self.anchor)]}
        if trace.expected is None:
            return bool(lacking)
        # A key that lists no look-ups shows a missing one only by the wrong call that follows.
        wrong = self.anchor in trace.expected and all(use.key != "right" for use in calls)
        return any(step in trace.missing if step in log.keyed else wrong for step in lacking)


def procedures(log: Log) -> Iterator[Learned]:
    """Find the procedures that right answers keep, and that some failed run broke."""
    if not any(trace.success is False for trace in log.traces):
        return
    # Steps that every run makes are no lesson.
    idle = {
        name
        for name, uses in log.by_tool.items()
        if _tells_nothing(uses) or (log.harmless(name) and _runs(uses) >= 0.9 * len(log.traces))
    }
    found: list[tuple[Procedure, Record, list[Example], Examples]] = []
    for answers in examples_of(log):
        busy = [(turn, tuple(s for s in right if s not in idle)) for turn, right in answers]
        examples = Examples(busy)
        for rule, members in _proposed(examples, log):
            record = check([rule], log)
            if record.usual and _harmful_to_break(record):
                found.append((rule, record, members, examples))
    found.sort(key=lambda each: _rank(*each[:2]))
    kept: list[Procedure] = []
    explained: set[object] = set()
    for rule, record, members, examples in found:
        part = any(set(rule.steps) <= set(longer.steps) and not longer.word for longer in kept)
        if part or explained.issuperset(record.broke_failed):
            continue
        kept.append(rule)
        explained.update(record.broke_failed)
        advice = _advice(rule, record, members, examples, log)
        yield Learned(("procedure", *sorted(rule.steps)), [rule], record, advice)


def _harmful_to_break(record: Record) -> bool:
    """A key shows that the missing step was the fault. A bare failure may have had any cause."""
    if not recurs(record.broke_failed):
        return False
    if any(at.trace.expected is not None for at in record.broke_failed):
        return record.counts.broke_failed > record.counts.broke_worked
    return record.needed


def _rank(rule: Procedure, record: Record) -> tuple[bool, int, int, str, str, tuple[str, ...]]:
    """Those with the simplest condition first, then the longest, then the most broken."""
    broken = record.counts.broke_failed
    return bool(rule.word), -len(rule.steps), -broken, rule.anchor, rule.word, rule.steps


def _advice(
    rule: Procedure, record: Record, members: Sequence[Example], examples: Examples, log: Log
) -> Advice:
    text = recipe(rule.steps, members, record, log)
    overran = [t for t in rule.requests(log) if ran_on(t) and set(keyed(t)) == set(rule.steps)]
    if recurs(overran):
        text += " Make no further call unless the request asks for more."
    when = f"a request needs {rule.anchor}"
    if rule.word:
        said = Counter(w for turn, _ in members for w in re.findall(r"\w+", turn.text.lower()))
        spellings = [word for word, _ in said.most_common() if content_words(word) == {rule.word}]
        when += f' and mentions "{spellings[0] if spellings else rule.word}"'
    cues = {*examples.cues(set(rule.steps)), *filter(None, [rule.word])}
    return Advice(text, when, rule.steps, by_request=True, cues=tuple(sorted(cues)))


def _proposed(examples: Examples, log: Log) -> Iterator[tuple[Procedure, list[Example]]]:
    """Each procedure, with the right answers that take all of its steps."""
    by_tool = defaultdict(list)
    for turn, right in examples.pairs:
        for name in right:
            by_tool[name].append((turn, right))
    # Steps that are seldom an end in themselves, such as signing in.
    preparing = {
        name
        for name, answers in by_tool.items()
        if 3 * sum(right[-1] == name for _, right in answers) <= len(answers)
    }
    for anchor, answers in sorted(by_tool.items()):
        always = _usual_steps(anchor, answers, examples, log)
        options = {"": always}
        others = Counter(step for _, right in answers for step in right if step not in always)
        for step in sorted(step for step in preparing & others.keys() if others[step] > 1):
            for word in _words_of(step, log) - _words_of(anchor, log):
                asking = [answer for answer in answers if word in answer[0].stems]
                if step in _usual_steps(anchor, asking, examples, log):
                    options[word] = {*always, step}
        for word, steps in options.items():
            members = [
                (turn, right)
                for turn, right in answers
                if steps.issubset(right) and (not word or word in turn.stems)
            ]
            if 1 < len(steps) <= _MOST_STEPS and scenarios(turn for turn, _ in members) > 2:
                order = sorted(steps, key=lambda s: (sum(r.index(s) for _, r in members), s))
                rule = Procedure(anchor, tuple(order), word)
                if _is_the_goal(rule, members, log):
                    yield rule, members


def _is_the_goal(rule: Procedure, members: Sequence[Example], log: Log) -> bool:
    """Whether the other steps are there for the anchor's sake.

    They are if they all lead up to it, or if they follow it though the requests ask for it alone.
    """
    place = rule.steps.index(rule.anchor)
    for _, right in members:
        if any(right.index(step) > right.index(rule.anchor) for step in rule.steps[:place]):
            return False

    def asked_for(words: set[str]) -> bool:
        return 2 * sum(not words.isdisjoint(turn.stems) for turn, _ in members) > len(members)

    own, later = content_words(rule.anchor), rule.steps[place + 1 :]
    if not later:
        return True
    unasked = not any(asked_for(content_words(step)) for step in later)
    return unasked and asked_for(own) and not (rule.word or log.harmless(rule.anchor))


def _usual_steps(anchor: str, answers: Sequence[Example], examples: Examples, log: Log) -> set[str]:
    """The steps that most of these answers take, unless an earlier turn had taken them."""
    usual = set()
    for step, count in Counter(step for _, right in answers for step in right).items():
        if count < 2:
            continue
        due = sum(step in right or not _done_earlier(step, turn) for turn, right in answers)
        idle = step != anchor and log.harmless(step) and examples.is_habit(step, {anchor})
        if count >= _USUAL * due and log.offers(step) and not idle:
            usual.add(step)
    return usual


def _words_of(tool: str, log: Log) -> set[str]:
    """The stems in the names of a tool and of its arguments."""
    paths = {path for use in log.by_tool.get(tool, ())[:50] for path in use.values}
    return content_words(" ".join([tool, *paths]))


def _done_earlier(step: str, turn: Turn) -> bool:
    first = turn.trace.first.get(step)
    return first is not None and turn.trace.uses[first].step < turn.step


def _tells_nothing(uses: Sequence[Use]) -> bool:
    """A look-up with one answer for every question, such as a tool to think aloud in."""
    asked, answers = {use.signature for use in uses}, {use.answer for use in uses}
    return (
        only_reads(uses[0].name)
        and len(asked) > 3
        and len(answers) == 1
        and uses[0].result == "value"
    )


def _runs(uses: Sequence[Use]) -> int:
    return len({use.trace.run for use in uses})
