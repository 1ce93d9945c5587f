"""Whether later runs put a guideline in doubt. A run is later when a later version mined it."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable

from memdose_distill.merge.entry import Source
from memdose_distill.merge.standing import Standing, scenarios

_QUIET_SCENARIOS = 10
"""How many scenarios must go without a tool before it can count as abandoned."""
_BY_CHANCE = 0.05
"""A gap that is at least this likely, at the tool's earlier rate of use, is put down to chance."""

Place = tuple[str, str]


def contradicted(standing: Standing, objectors: Iterable[Source]) -> str:
    if not standing.backers:
        return ""
    last = max(source.since for source in standing.backers)
    later = scenarios(source for source in objectors if source.since > last)
    if later >= max(2, standing.support / 2):
        return f"{later} later scenarios contradict it, and none since supports it"
    return ""


class ToolUse:
    """Which tools each agent has called in each environment, and when."""

    def __init__(self, sources: Iterable[Source]) -> None:
        self._runs: defaultdict[Place, list[Source]] = defaultdict(list)
        self._users: defaultdict[tuple[Place, str], list[Source]] = defaultdict(list)
        for source in sources:
            place = source.agent, source.environment
            self._runs[place].append(source)
            for tool in source.tools:
                self._users[place, tool].append(source)
        self._quiet: dict[tuple[str, frozenset[Place]], int] = {}
        self._timelines: dict[frozenset[Place], tuple[list[int], list[int]]] = {}

    def abandoned(self, tools: tuple[str, ...], standing: Standing) -> str:
        """Only the agents and environments that taught it can abandon its tools."""
        places = frozenset((source.agent, source.environment) for source in standing.backers)
        places = places or frozenset(self._runs)
        for tool in tools:
            if (tool, places) not in self._quiet:
                self._quiet[tool, places] = self._quiet_scenarios(tool, places)
        quiet = [self._quiet[tool, places] for tool in tools]
        if quiet and all(quiet):
            return f"the last {min(quiet)} scenarios did not use {', '.join(tools)}"
        return ""

    def _quiet_scenarios(self, tool: str, places: frozenset[Place]) -> int:
        """How many have gone without the tool, or 0 if that could be chance."""
        users = [source for place in places for source in self._users.get((place, tool), ())]
        if not users:
            return 0
        last = max(source.since for source in users)
        first_seen, last_seen = self._timeline(places)
        quiet = len(last_seen) - bisect_right(last_seen, last)
        rate = scenarios(users) / bisect_right(first_seen, last)
        return quiet if quiet >= _QUIET_SCENARIOS and (1 - rate) ** quiet < _BY_CHANCE else 0

    def _timeline(self, places: frozenset[Place]) -> tuple[list[int], list[int]]:
        """Return the versions that first, and that last, mined each scenario. Both are sorted."""
        if places not in self._timelines:
            versions = defaultdict(list)
            for source in (source for place in places for source in self._runs[place]):
                versions[source.scenario_key].append(source.since)
            seen = versions.values()
            self._timelines[places] = sorted(map(min, seen)), sorted(map(max, seen))
        return self._timelines[places]
