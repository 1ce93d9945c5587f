"""Tying a rule about one tool to the requests that need that tool."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache

from memdose_distill.miners.rules.learned import Learned
from memdose_distill.miners.rules.log.log import Log
from memdose_distill.miners.rules.log.records import Use, scenarios
from memdose_distill.miners.rules.outcomes.answers import examples_of
from memdose_distill.miners.rules.outcomes.cues import Examples

_ENOUGH = 5
"""Scenarios. Fewer do not show the words by which people ask for a tool."""


def with_cues(rules: Iterable[Learned], log: Log) -> Iterator[Learned]:
    @cache
    def examples() -> Examples:
        return Examples(examples_of(log)[0])

    @cache
    def cues(tool: str) -> tuple[str, ...]:
        needing = examples().among(examples().with_steps([tool]))
        enough = scenarios(turn for turn, _ in needing) >= _ENOUGH
        return tuple(sorted(examples().cues({tool}))) if enough else ()

    for rule in rules:
        tools = {at.name for at in rule.record.broke_failed if isinstance(at, Use)}
        if len(tools) == 1 and not rule.advice.cues:
            rule = replace(rule, advice=replace(rule.advice, cues=cues(*tools)))
        yield rule
