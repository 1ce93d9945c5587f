"""Requests with the tools that answer them rightly, and the words by which a request is known."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence, Set
from functools import reduce
from itertools import combinations
from operator import and_

from memdose_distill.miners.rules import limits
from memdose_distill.miners.rules.index import IndexedCall, RunIndex, Turn
from memdose_distill.tool_calls.shell import EVERYDAY
from memdose_dosing.text import content_words

Example = tuple[Turn, tuple[str, ...]]
"""A request, and the tools that answer it rightly, in order."""

_SAME_WORD = 4
"""Two stems are one word if they share this many first letters."""


def right_calls(turn: Turn, index: RunIndex) -> list[IndexedCall]:
    """Return a turn's calls if its run passed, or if it went as expected before a later turn."""
    if not turn.run.success:
        if turn is turn.run.turns[-1] or not index.expects_look_ups:
            return []
        if any(call.match != "right" for call in turn.calls):
            return []
    return [
        call
        for call in turn.calls
        if not (call.failed or call.empty or (call.match == "extra" and index.expects_look_ups))
        # Moving about and looking at files belongs to every task, and to no one request.
        and not (call.words and EVERYDAY.fullmatch(call.name))
    ]


def right_tools(turn: Turn, index: RunIndex) -> tuple[str, ...]:
    return tuple(dict.fromkeys(call.name for call in right_calls(turn, index)))


def expected_tools(turn: Turn) -> tuple[str, ...]:
    """Return what a failed run's last turn should have called, if the earlier turns were right."""
    run = turn.run
    if run.success or not run.expected or turn is not run.turns[-1]:
        return ()
    earlier = [call.name for call in run.calls if call.turn is not turn]
    if earlier != run.expected[: len(earlier)] or (len(run.turns) > 1 and not earlier):
        return ()
    return tuple(dict.fromkeys(run.expected[len(earlier) :]))


def examples_of(index: RunIndex) -> list[list[Example]]:
    """Return examples from passes, then from expected calls; as one list if both have look-ups."""
    turns = [turn for run in sorted(index.runs, key=lambda run: run.id) for turn in run.turns]
    passed = _distinct((turn, right_tools(turn, index)) for turn in turns)
    expected = _distinct((turn, expected_tools(turn)) for turn in turns)
    return [_distinct(passed + expected)] if index.expects_look_ups else [passed, expected]


def _distinct(examples: Iterable[Example]) -> list[Example]:
    """Trials of one task are one example."""
    found: dict[object, Example] = {}
    for turn, tools in examples:
        if tools:
            found.setdefault((turn.run.scenario, turn.text, tools), (turn, tools))
        if len(found) == limits.MAX_EXAMPLES:
            break
    return list(found.values())


class ExampleSet:
    """Examples that can be searched by tool and by word. A subset is the bits of an integer."""

    def __init__(self, examples: Sequence[Example]) -> None:
        self.examples = examples
        self._by_tool = _bits(tools for _, tools in examples)
        self._by_word = _bits(turn.stems for turn, _ in examples)

    def needing(self, tools: Iterable[str]) -> list[Turn]:
        """Return the requests whose answers have all of these tools."""
        turns, bits = [], self._with_tools(tools)
        while bits:
            turns.append(self.examples[(bits & -bits).bit_length() - 1][0])
            bits &= bits - 1
        return turns

    def cues(self, tools: Set[str]) -> tuple[str, ...]:
        """Return up to three stems that pick out the requests which need these tools, if any do."""
        needing, turns = self._with_tools(tools), self.needing(tools)[: 2 * limits.SAMPLE_SIZE]
        counts = Counter(word for turn in turns for word in turn.stems)
        paths = {p for turn in turns for c in turn.calls if c.name in tools for p in c.values}
        starts = {word[:_SAME_WORD] for word in content_words(" ".join([*tools, *paths]))}
        in_names = {word for word in counts if word[:_SAME_WORD] in starts}
        # Two requests share many words by chance, but seldom those of the tools' own names.
        common = [word for word, count in counts.items() if count > (1 if word in in_names else 2)]
        common.sort(key=lambda word: (-(counts[word] ** 2) / self._by_word[word].bit_count(), word))
        best: tuple[str, ...] = ()
        best_score = 0.0
        candidates = common[: limits.MAX_CUE_CANDIDATES]
        for words in (each for size in (1, 2, 3) for each in combinations(candidates, size)):
            asked = self._with_words(words)
            hits = (asked & needing).bit_count()
            precision, recall = hits / max(asked.bit_count(), 1), hits / needing.bit_count()
            score = precision * recall * limits.CUE_WORD_PENALTY ** len(words)
            score *= 1 if in_names.isdisjoint(words) else 2
            good = precision >= limits.MIN_CUE_PRECISION and recall >= limits.MIN_CUE_RECALL
            if good and score > best_score:
                best, best_score = words, score
        picked = self._with_words(best) & needing if best else 0
        if len(best) == 1 and picked.bit_count() > limits.MIN_SCENARIOS_UNSTATED:
            # A second word that all those requests have narrows the cue at no cost.
            always = [w for w in common if w not in best and not picked & ~self._by_word[w]]
            best += tuple(always[:1])
        return tuple(sorted(best))

    def is_habit(self, look_up: str, tool: str) -> bool:
        """Say whether a look-up is common everywhere, and no surer to come with this tool."""
        anywhere = self._by_tool[look_up].bit_count() / len(self.examples)
        if not limits.MIN_HABIT_SHARE < anywhere < limits.NEARLY_ALL:
            return False
        both = self._with_tools([look_up, tool]).bit_count()
        nearly_always = both >= limits.MIN_SHARE_OVER_HABIT * self._by_tool[tool].bit_count()
        return not nearly_always or anywhere**both > limits.MAX_CHANCE_OF_HABIT

    def _with_tools(self, tools: Iterable[str]) -> int:
        return reduce(and_, (self._by_tool[tool] for tool in tools))

    def _with_words(self, words: Iterable[str]) -> int:
        return reduce(and_, (self._by_word[word] for word in words))


def _bits(rows: Iterable[Iterable[str]]) -> dict[str, int]:
    bits: dict[str, int] = defaultdict(int)
    for position, names in enumerate(rows):
        for name in names:
            bits[name] |= 1 << position
    return bits
