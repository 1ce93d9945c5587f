"""All that a log's outcomes teach, beyond what its errors have."""

from collections.abc import Sequence

from distill.miners.evidence.learned import Learned
from distill.miners.evidence.log.log import Log
from distill.miners.evidence.outcomes.additions import additions
from distill.miners.evidence.outcomes.conventions import conventions
from distill.miners.evidence.outcomes.omissions import omissions
from distill.miners.evidence.outcomes.procedures import procedures
from distill.miners.evidence.outcomes.sources import sources


def from_outcomes(log: Log, taught: Sequence[Learned]) -> list[Learned]:
    """Learn from passes, failures and answer keys. `taught` are the rules that errors gave."""
    keys = {learned.key for learned in taught}
    found = list(sources(log))
    # "Call A before B" and "take the id for B from A" are procedures of two steps already.
    for rule in (*taught, *found):
        if rule.key[0] in ("first", "translated", "source"):
            first = rule.advice.tools[-1]
            keys |= {("procedure", *sorted([first, name])) for name in rule.advice.tools}
    found += [rule for rule in (*omissions(log), *procedures(log)) if rule.key not in keys]
    found += additions(log)
    return found + [c for c in conventions(log) if ("argument", *c.key[1:]) not in keys]
