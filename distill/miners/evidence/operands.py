"""Programs whose first word is one task's operand (`deploy billing`), not a subcommand.

No single command line can tell the two apart, but the runs of several scenarios can.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from distill.calls.records import POSITIONAL, Call
from distill.calls.shell import VERBS
from distill.calls.templates import whole
from distill.miners.evidence.survey import Sample
from distill.run import Run

_Use = tuple[str, str, bool, tuple[str, ...]]
"""A scenario, the first word, whether the task has that word, and the names of the arguments."""


class Operands:
    """Gathers the first words that one environment's programs were given."""

    def __init__(self) -> None:
        self._uses: dict[str, Sample[_Use]] = defaultdict(Sample)

    def add(self, run: Run, calls: Sequence[Call]) -> None:
        for call in calls:
            if call.name != call.tool:
                word = call.name.split()[1]
                told = bool(re.search(whole(word), run.task))
                use = (run.scenario, word, told, tuple(sorted(call.arguments)))
                self._uses[call.tool].add(use, 0, use)

    def programs(self) -> frozenset[str]:
        return frozenset(name for name, uses in self._uses.items() if _are_operands(uses.items()))


def _are_operands(uses: Sequence[_Use]) -> bool:
    words = {word for _, word, _, _ in uses}
    scenarios = {scenario for scenario, _, _, _ in uses}
    if min(len(words), len(scenarios)) < 3 or any(map(VERBS.fullmatch, words)):
        return False
    # A subcommand is followed by what it acts on, and has options of its own.
    if any(f"{POSITIONAL}1" in names for _, _, _, names in uses):
        return False
    takers = Counter(name for name, _ in {(n, word) for _, word, _, names in uses for n in names})
    alike = 2 * max(takers.values(), default=len(words)) > len(words)
    one_each = len({(scenario, word) for scenario, word, _, _ in uses}) <= 1.25 * len(scenarios)
    told = all(told for _, _, told, _ in uses)
    return alike and one_each and (told or 2 * len(words) > len(scenarios))


def with_operand(call: Call) -> Call:
    """The call of such a program, with the words after its name as its first arguments."""
    words = {f"{POSITIONAL}{i}": word for i, word in enumerate(call.name.split()[1:], 1)}
    return replace(call, name=call.tool, arguments={**words, **call.arguments})
