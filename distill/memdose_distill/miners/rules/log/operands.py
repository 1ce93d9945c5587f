"""Programs whose first word is one task's operand (`deploy billing`), not a subcommand.

No single command line can tell the two apart, but the runs of several scenarios can.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

from memdose_distill.miners.rules.log.records import Use
from memdose_distill.tool_calls.records import POSITIONAL
from memdose_distill.tool_calls.shell import VERBS


def mark_operands(uses: Sequence[Use]) -> None:
    """Makes the words after such a program's name its first arguments."""
    programs = defaultdict(list)
    for use in uses:
        if use.name != use.tool:
            programs[use.tool].append(use)
    for calls in filter(_are_operands, programs.values()):
        for use in calls:
            words = {f"{POSITIONAL}{i}": [word] for i, word in enumerate(use.name.split()[1:], 1)}
            use.name, use.values = use.tool, {**words, **use.values}


def _are_operands(uses: Sequence[Use]) -> bool:
    firsts = [(use, use.name.split()[1]) for use in uses]
    words, scenarios = {word for _, word in firsts}, {use.trace.scenario for use in uses}
    if min(len(words), len(scenarios)) < 3 or any(map(VERBS.fullmatch, words)):
        return False
    # A subcommand is followed by what it acts on, and has options of its own.
    if any(f"{POSITIONAL}1" in use.values for use in uses):
        return False
    takers = Counter(name for name, _ in {(n, word) for use, word in firsts for n in use.values})
    alike = 2 * max(takers.values(), default=len(words)) > len(words)
    one_each = len({(use.trace.scenario, word) for use, word in firsts}) <= 1.25 * len(scenarios)
    told = all(word in use.turn.text for use, word in firsts)
    return alike and one_each and (told or 2 * len(words) > len(scenarios))
