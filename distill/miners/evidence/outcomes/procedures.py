"""The steps that requests of one kind share, in passing runs and in answer keys."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations, groupby, pairwise
from operator import and_, or_

from distill.calls.shell import EVERYDAY
from distill.calls.templates import GAP
from distill.miners.evidence.check import Occasion, check
from distill.miners.evidence.learned import Advice, Learned
from distill.miners.evidence.log.log import Log
from distill.miners.evidence.log.records import Turn, Use, recurs
from dosing.words import content_words

_FOLLOWED = 0.75
"""The share of such requests whose right answer must have all the steps."""
_COVERED = 0.4
"""The share of the answers with those steps that the request's words must pick out."""
_MOST_STEPS = 6
_MOST_PROPOSED = 300

_Example = tuple[Turn, tuple[str, ...]]
"""A request, and the tools that answer it rightly."""


@dataclass(frozen=True, slots=True)
class Procedure:
    words: frozenset[str]
    """Stems that the request has, all of them."""
    steps: tuple[str, ...]

    def replay(self, log: Log) -> Iterator[Occasion]:
        steps = set(self.steps)
        for turn in min((log.turns_with.get(word, []) for word in sorted(self.words)), key=len):
            if not self.words.issubset(turn.stems):
                continue
            # A request that needed nothing done says nothing of how to do it.
            if right := _passed_with(turn):
                yield Occasion(turn, steps.issubset(right), True)
            elif (right := _keyed(turn)) and (listed := steps & log.keyed):
                yield Occasion(turn, listed.issubset(right), True)
            lacking = steps - {use.name for use in turn.uses}
            if turn.trace.success is False and lacking:
                known = turn.trace.expected is not None
                if not known or not lacking.isdisjoint(turn.trace.missing):
                    yield Occasion(turn, False, False)


def procedures(log: Log) -> Iterator[Learned]:
    """From passes first, since a key may list only the changes, and none of the look-ups."""
    runs = len(log.traces)
    everywhere = {name for name, uses in log.by_tool.items() if _runs(uses) >= 0.9 * runs}
    kept: list[Procedure] = []
    for answer in (_passed_with, _keyed):
        for rule, members in _proposed(_examples(log, answer), kept):
            record, own = check([rule], log), set(rule.steps) - everywhere
            if record.usual and (len(own) > 1 or (own and recurs(record.broke_failed))):
                kept.append(rule)
                key = ("procedure", *sorted(rule.steps))
                yield Learned(key, [rule], record, _advice(rule, members, log), True)


def _examples(log: Log, answer: Callable[[Turn], tuple[str, ...]]) -> list[_Example]:
    """Trials of one task are one example, and a few thousand are enough to propose from."""
    turns = (turn for trace in sorted(log.traces, key=lambda t: t.run) for turn in trace.turns)
    found = {(t.trace.task_id, t.text, right): (t, right) for t in turns if (right := answer(t))}
    return list(found.values())[:2000]


def _proposed(
    shown: Sequence[_Example], kept: Sequence[Procedure]
) -> Iterator[tuple[Procedure, list[_Example]]]:
    by_step, by_word = _bits(right for _, right in shown), _bits(turn.stems for turn, _ in shown)
    for steps in _shared_steps([right for _, right in shown]):
        having = _all_of(by_step[step] for step in steps)
        words, asked = _telling_words(having, shown, by_word)
        # A part of a longer procedure is worth saying only for requests of its own.
        longer = [rule for rule in kept if steps.issubset(rule.steps)]
        covered = _any_of(_all_of(by_word[word] for word in rule.words) for rule in longer)
        fresh = [shown[i][0] for i in _positions(asked & having & ~covered)]
        if recurs(fresh, 3) and all(len(rule.steps) > len(steps) for rule in longer):
            members = [shown[i] for i in _positions(asked & having)]
            order = _in_order(steps, [right for _, right in members])
            yield Procedure(frozenset(words), order), members


def _passed_with(turn: Turn) -> tuple[str, ...]:
    uses = [use for use in turn.uses if turn.trace.success and not (use.failed or use.empty)]
    # Moving about and looking at files is every command line's business, and no one request's.
    return tuple(
        dict.fromkeys(u.name for u in uses if not (u.words and EVERYDAY.fullmatch(u.name)))
    )


def _keyed(turn: Turn) -> tuple[str, ...]:
    """A key is the whole run's, so it is the last turn's only if the others were answered by it."""
    trace = turn.trace
    if trace.success or not trace.expected or turn is not trace.turns[-1]:
        return ()
    earlier = [use.name for use in trace.uses if use.turn is not turn]
    if earlier != trace.expected[: len(earlier)] or (len(trace.turns) > 1 and not earlier):
        return ()
    return tuple(dict.fromkeys(trace.expected[len(earlier) :]))


def _shared_steps(answers: Sequence[Sequence[str]]) -> list[frozenset[str]]:
    """Sets of tools that answers have in common, the largest first."""
    counts = Counter(frozenset(answer) for answer in answers)
    common = sorted(counts, key=lambda steps: (-counts[steps], sorted(steps)))[:_MOST_PROPOSED]
    shared = {*common, *(a & b for a, b in combinations(common, 2))}
    support = {
        s: sum(counts[c] for c in common if s <= c) for s in shared if 0 < len(s) <= _MOST_STEPS
    }
    best = sorted(support, key=lambda steps: (-support[steps], sorted(steps)))[:_MOST_PROPOSED]
    return sorted((steps for steps in best if support[steps] > 2), key=len, reverse=True)


def _telling_words(
    having: int, shown: Sequence[_Example], by_word: dict[str, int]
) -> tuple[tuple[str, ...], int]:
    """Up to three words that pick out the requests with these steps, and the requests they pick."""
    counts = Counter(word for i in _positions(having)[:200] for word in shown[i][0].stems)
    size = min(having.bit_count(), 200)
    usual = sorted(
        (w for w in counts if counts[w] >= max(3, _COVERED * size)), key=lambda w: (-counts[w], w)
    )
    best: tuple[float, tuple[str, ...], int] = (0, (), 0)
    for length in (1, 2, 3):
        for words in combinations(usual[:12], length):
            asked = _all_of(by_word[word] for word in words)
            hits = (asked & having).bit_count()
            precision, recall = hits / max(asked.bit_count(), 1), hits / having.bit_count()
            if precision >= _FOLLOWED and recall >= _COVERED and precision**2 * recall > best[0]:
                best = precision**2 * recall, words, asked
    return best[1:]


def _in_order(steps: Iterable[str], answers: Sequence[Sequence[str]]) -> tuple[str, ...]:
    return tuple(sorted(steps, key=lambda step: (sum(a.index(step) for a in answers), step)))


def _advice(rule: Procedure, members: Sequence[_Example], log: Log) -> Advice:
    text = f"Call {log.documented.get(rule.steps[0], rule.steps[0])}"
    for last, step in pairwise(rule.steps):
        after = sum(right.index(last) < right.index(step) for _, right in members)
        then = ", then" if after >= 0.9 * len(members) else " and"
        text += f"{then} {log.documented.get(step, step)}"
    if len(rule.steps) == 1:
        text += ": runs that ended without it failed"
    request = _request(rule.words, [turn for turn, _ in members])
    return Advice(f"{text}.", request, rule.steps, by_request=True, cues=tuple(sorted(rule.words)))


def _request(words: frozenset[str], turns: Sequence[Turn]) -> str:
    """When it applies, in words that most of its requests have, and so in no one task's."""
    counts = Counter(stem for turn in turns for stem in turn.stems)
    usual = words | {stem for stem, count in counts.items() if count >= 0.6 * len(turns)}
    shortest = min((turn.text for turn in turns), key=lambda text: (len(text), text))
    said = [(word, content_words(word)) for word in re.findall(r"\w[\w']*", shortest.lower())]
    spots = [i for i, (_, stems) in enumerate(said) if stems and stems <= usual]
    span = said[spots[0] : spots[-1] + 1] if spots else []
    if len(spots) > 1 and len(span) <= 9:
        phrase = " ".join(w for w, _ in groupby(w if stems <= usual else GAP for w, stems in span))
        return f'a request says something like "{phrase}"'
    named = dict.fromkeys(said[i][0] for i in spots) or sorted(words)
    return "a request speaks of " + " and ".join(f'"{word}"' for word in list(named)[:4])


def _runs(uses: Iterable[Use]) -> int:
    return len({use.trace.run for use in uses})


def _bits(rows: Iterable[Iterable[str]]) -> dict[str, int]:
    """For each name, an integer with a bit for every row that has it."""
    bits: dict[str, int] = defaultdict(int)
    for position, names in enumerate(rows):
        for name in names:
            bits[name] |= 1 << position
    return bits


def _positions(bits: int) -> list[int]:
    return [i for i, bit in enumerate(reversed(f"{bits:b}")) if bit == "1"]


def _all_of(sets: Iterable[int]) -> int:
    return reduce(and_, sets)


def _any_of(sets: Iterable[int]) -> int:
    return reduce(or_, sets, 0)
