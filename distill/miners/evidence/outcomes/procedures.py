"""The steps that requests of one kind share, in passing runs and in answer keys."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from functools import reduce
from itertools import combinations
from operator import or_

from distill.calls.effects import only_reads
from distill.miners.evidence.check import Occasion, check
from distill.miners.evidence.learned import Advice, Learned
from distill.miners.evidence.log.log import Log
from distill.miners.evidence.log.records import Turn, Use, recurs
from distill.miners.evidence.outcomes.answers import (
    Example,
    examples_of,
    keyed,
    passed_with,
    ran_on,
)
from distill.miners.evidence.outcomes.cues import Examples, described, named_in
from distill.miners.evidence.outcomes.recipes import recipe
from dosing.words import content_words

_MOST_STEPS = 6
_MOST_PROPOSED = 300


@dataclass(frozen=True, slots=True)
class Procedure:
    words: frozenset[str]
    """Stems that the request has, all of them."""
    steps: tuple[str, ...]

    def requests(self, log: Log) -> Iterator[Turn]:
        turns = min((log.turns_with.get(word, []) for word in sorted(self.words)), key=len)
        return (turn for turn in turns if self.words.issubset(turn.stems))

    def replay(self, log: Log) -> Iterator[Occasion]:
        for turn in self.requests(log):
            # A preparation that an earlier turn made is not due again.
            made = {use.name for use in turn.trace.uses if use.worked and use.step < turn.step}
            steps = {*self.steps} - made.intersection(self.steps[:-1])
            # A request that needed nothing done says nothing of how to do it.
            if right := passed_with(turn, log):
                yield Occasion(turn, steps.issubset(right), True)
            elif (right := keyed(turn)) and (listed := steps & log.keyed):
                yield Occasion(turn, listed.issubset(right), True)
            lacking = steps - {use.name for use in turn.uses}
            if turn.trace.success is False and lacking:
                known = turn.trace.expected is not None
                if not known or not lacking.isdisjoint(turn.trace.missing):
                    yield Occasion(turn, False, False)


def procedures(log: Log) -> Iterator[Learned]:
    runs = len(log.traces)
    everywhere = {name for name, uses in log.by_tool.items() if _runs(uses) >= 0.9 * runs}
    idle = {name for name, uses in log.by_tool.items() if _tells_nothing(uses)}
    idle |= {name for name in everywhere if log.harmless(name)}
    kept: list[Procedure] = []
    for examples in examples_of(log):
        busy = ((turn, tuple(s for s in right if s not in idle)) for turn, right in examples)
        shown = [(turn, right) for turn, right in busy if right]
        preparing = _preparing(shown)
        for rule, members in _proposed(shown, kept, log):
            turns, own = [turn for turn, _ in members], set(rule.steps) - everywhere
            # What two tasks share may be their own, unless they ask for each change by name.
            unasked = [s for s in own if not (log.harmless(s) or named_in(s, turns))]
            when = described(rule.words, set(rule.steps), turns)
            if not (own and when) or (unasked and not recurs(turns, 3)):
                continue
            record = check([rule], log)
            botched = recurs([*record.broke_failed, *_overrun(rule, log)])
            sometimes = _sometimes(rule, members, preparing)
            worth = len(own) > 1 or botched or _one_of_several(own, members, preparing, log)
            if record.usual and (worth or (sometimes and not log.harmless(rule.steps[-1]))):
                kept.append(rule)
                text = recipe(rule.steps, members, sometimes, record, log)
                cues = tuple(sorted(rule.words))
                advice = Advice(text, when, [*sometimes, *rule.steps], by_request=True, cues=cues)
                yield Learned(("procedure", *sorted(rule.steps)), [rule], record, advice, True)


def _overrun(rule: Procedure, log: Log) -> list[Turn]:
    """Its requests that failed because the agent did not stop after its steps."""
    turns = (turn for turn in rule.requests(log) if ran_on(turn))
    return [turn for turn in turns if set(keyed(turn)) == set(rule.steps)]


def _one_of_several(
    own: Set[str], members: Sequence[Example], preparing: Container[str], log: Log
) -> bool:
    """One call is worth naming where it is easily lost among the other things asked for."""
    (step,) = own
    among = [turn for turn, right in members if sum(s not in preparing for s in right) > 1]
    # A look-up that was not asked for is half of a procedure, and misleads by itself.
    asked = not log.harmless(step) or named_in(step, [turn for turn, _ in members]) > 1
    return asked and recurs(among) and 4 * len(among) >= len(members)


def _tells_nothing(uses: Sequence[Use]) -> bool:
    """A look-up with one answer for every question, such as a tool to think aloud in."""
    asked, answers = {use.signature for use in uses}, {use.answer for use in uses}
    return (
        only_reads(uses[0].name)
        and len(asked) > 3
        and len(answers) == 1
        and uses[0].result == "value"
    )


def _preparing(shown: Sequence[Example]) -> dict[str, float]:
    """Steps that are seldom an end in themselves, such as signing in, and how common each is."""
    made = Counter(step for _, right in shown for step in right)
    last = Counter(right[-1] for _, right in shown)
    return {step: n / len(shown) for step, n in made.items() if 3 * last[step] <= n}


def _sometimes(
    rule: Procedure, members: Sequence[Example], preparing: dict[str, float]
) -> list[str]:
    """The preparations that many of its requests need, though not all."""
    needing = defaultdict(list)
    for turn, right in members:
        for step in right[: right.index(rule.steps[-1])]:
            if step in preparing and step not in rule.steps:
                needing[step].append(turn)
    often = [
        step
        for step, turns in needing.items()
        # A step that is as common after any other request is the agent's habit, and no need.
        if recurs(turns) and len(turns) / len(members) >= max(0.2, 2 * preparing[step])
        # One that the user asks for when it is due goes without saying.
        if not _asked_for(step, rule.steps, turns)
    ]
    return sorted(often) if len(often) < 3 else []


def _asked_for(step: str, others: Sequence[str], turns: Sequence[Turn]) -> bool:
    own = content_words(step) - content_words(" ".join(others))
    return 2 * sum(not own.isdisjoint(turn.stems) for turn in turns) >= len(turns)


def _proposed(
    shown: Sequence[Example], kept: Sequence[Procedure], log: Log
) -> Iterator[tuple[Procedure, list[Example]]]:
    examples = Examples(shown)
    for steps in _shared_steps([right for _, right in shown]):
        longer = [rule for rule in kept if steps.issubset(rule.steps)]
        changes = {step for step in steps if not log.harmless(step)}
        habits = (examples.is_habit(step, changes or steps - {step}) for step in steps - changes)
        known = any(len(rule.steps) == len(steps) for rule in longer)
        if known or any(habits) or not (cues := examples.cues(steps)):
            continue
        fitting = examples.with_words(cues) & examples.with_steps(steps)
        # A part of a longer procedure is worth saying only for requests of its own.
        covered = reduce(or_, (examples.with_words(rule.words) for rule in longer), 0)
        if recurs([turn for turn, _ in examples.among(fitting & ~covered)]):
            members = examples.among(fitting)
            yield Procedure(frozenset(cues), _in_order(steps, [r for _, r in members])), members


def _shared_steps(answers: Sequence[Sequence[str]]) -> list[frozenset[str]]:
    """Sets of tools that answers have in common, the largest first."""
    counts = Counter(frozenset(answer) for answer in answers)
    common = sorted(counts, key=lambda steps: (-counts[steps], sorted(steps)))[:_MOST_PROPOSED]
    shared = {*common, *(a & b for a, b in combinations(common, 2))}
    support = {
        s: sum(counts[c] for c in common if s <= c) for s in shared if 0 < len(s) <= _MOST_STEPS
    }
    best = sorted(support, key=lambda steps: (-support[steps], sorted(steps)))[:_MOST_PROPOSED]
    return sorted((steps for steps in best if support[steps] > 1), key=len, reverse=True)


def _in_order(steps: Iterable[str], answers: Sequence[Sequence[str]]) -> tuple[str, ...]:
    return tuple(sorted(steps, key=lambda step: (sum(a.index(step) for a in answers), step)))


def _runs(uses: Iterable[Use]) -> int:
    return len({use.trace.run for use in uses})
