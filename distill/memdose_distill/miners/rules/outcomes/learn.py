"""All that a log's outcomes teach, beyond what its errors have."""

from collections.abc import Sequence

from memdose_distill.miners.rules.learned import Learned
from memdose_distill.miners.rules.log.log import Log
from memdose_distill.miners.rules.outcomes.additions import additions
from memdose_distill.miners.rules.outcomes.conventions import conventions
from memdose_distill.miners.rules.outcomes.omissions import omissions
from memdose_distill.miners.rules.outcomes.procedures import procedures
from memdose_distill.miners.rules.outcomes.sources import sources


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
