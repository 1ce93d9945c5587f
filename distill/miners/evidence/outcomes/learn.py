"""All that a log's outcomes teach, beyond what its errors have."""

from collections.abc import Sequence

from distill.miners.evidence.learned import Learned
from distill.miners.evidence.log.log import Log
from distill.miners.evidence.outcomes.additions import additions
from distill.miners.evidence.outcomes.bans import bans
from distill.miners.evidence.outcomes.conventions import conventions
from distill.miners.evidence.outcomes.feedback import objections
from distill.miners.evidence.outcomes.habits import habits
from distill.miners.evidence.outcomes.omissions import omissions
from distill.miners.evidence.outcomes.procedures import procedures
from distill.miners.evidence.outcomes.sources import sources


def from_outcomes(log: Log, taught: Sequence[Learned]) -> list[Learned]:
    keys = {learned.key for learned in taught}
    found = list(sources(log))
    # A look-up that goes with passing does so because of the value that it gives.
    needed = [rule for rule in found if not rule.advice.by_request]
    keys |= {("first", rule.advice.tools[-1]) for rule in needed}
    for rule in taught:  # "call A before B" is a procedure of two steps already
        if rule.key[0] == "first":
            keys |= {("procedure", *sorted([rule.key[1], name])) for name in rule.advice.tools}
    lost = list(omissions(log))
    keys |= {("procedure", rule.key[1]) for rule in lost}
    found += [rule for rule in (*lost, *procedures(log)) if rule.key not in keys]
    found += [*objections(log), *additions(log), *habits(log, keys)]
    found += [c for c in conventions(log) if ("argument", *c.key[1:]) not in keys]
    blamed = {learned.key[1] for learned in found if learned.key[0] == "calls"}
    return found + [ban for ban in bans(log) if ban.key[1] not in blamed]
