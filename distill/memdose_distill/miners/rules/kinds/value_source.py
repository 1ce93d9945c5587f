"""Values that must come from a result: "Never make up `order_id`: first call find_order"."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from functools import cached_property

from memdose_distill.miners.rules import limits
from memdose_distill.miners.rules.claims import ErrorAnalysis
from memdose_distill.miners.rules.constraints import call_checks, leaf, to_jmespath
from memdose_distill.miners.rules.evidence import Evidence, RuleOutcome
from memdose_distill.miners.rules.index import IndexedCall, RunIndex, recurs
from memdose_distill.miners.rules.origins import GIVEN, MADE_UP, RECASED
from memdose_distill.miners.rules.rule import Key, Rule, error_topic, lesson, order_topic
from memdose_distill.miners.rules.saved_work import Firings
from memdose_distill.miners.rules.wording import list_names
from memdose_distill.records import Lesson
from memdose_distill.tool_calls.effects import words_of
from memdose_distill.tool_calls.records import POSITIONAL
from memdose_dosing.checks import Check

_ADDRESS = "email address"
"""The one sort of value that is known by its look, whatever its argument is called."""
_ADDRESSES = "values(@)[?type(@) == 'string' && contains(@, '@') && !contains(@, ' ')]"
"""In JMESPath, every argument that looks like one."""

_Argument = tuple[IndexedCall, str]
"""A call, and the path of one of its arguments."""


@dataclass(frozen=True)
class ValueSourceRule(Rule):
    """Unless the user gave it, a value of this name comes from an earlier result."""

    name: str
    arguments: tuple[_Argument, ...]
    """Each use of such a value, in the tools that the rule is about, that the user did not give."""
    looked_up: tuple[_Argument, ...]
    """Those that came from a result and went well."""
    index: RunIndex

    @classmethod
    def propose(cls, index: RunIndex, errors: ErrorAnalysis) -> Iterator["ValueSourceRule"]:
        for name, arguments in sorted(_traced_arguments(index).items()):
            if not recurs([call for call, path in arguments if call.made_up(path)]):
                continue
            looked_up = [
                (call, path)
                for call, path in arguments
                if call.origins[path] not in (MADE_UP, call.name) and went_well(call, path)
            ]
            values = {call.values[path][0] for call, path in looked_up}
            is_constant = len(values) < 3 and not name.endswith(("id", "token"))
            if is_constant or not recurs([call for call, _ in looked_up]):
                continue
            # A tool whose working calls do make such values up, as a search may, is left out.
            tools = {call.name for call, _ in looked_up}
            tools = {tool for tool in tools if _usually_looked_up(tool, arguments)}
            if name != _ADDRESS:
                arguments = [(call, path) for call, path in arguments if call.name in tools]
            if tools:
                looked_up = [(call, path) for call, path in looked_up if call.name in tools]
                yield cls(name, tuple(arguments), tuple(looked_up), index)

    @property
    def key(self) -> Key:
        return "source", self.name

    @property
    def topics(self) -> Set[Key]:
        return {source_topic(call.name, path) for call, path in self.looked_up}

    @property
    def covers(self) -> Set[Key]:
        """Taking a value from a look-up is a procedure of two steps already."""
        sources = Counter(sorted(call.origins[path] for call, path in self.looked_up))
        source = sources.most_common(1)[0][0]
        return {
            order_topic(call.name, source) for call, _ in self.arguments
        } | self._errors_caused()

    @cached_property
    def checks(self) -> Sequence[Check]:
        direct = [(call, path) for call, path in self.arguments if call.form == "json"]
        paths = sorted({to_jmespath(path) for _, path in direct})
        if self.name == _ADDRESS:
            nested = {to_jmespath(path) for _, path in direct if leaf(path) != path}
            paths = [_ADDRESSES, *sorted(nested)]
        test = {"seen": paths[0] if len(paths) == 1 else f"[{', '.join(paths)}]", "not": True}
        return call_checks((call.name for call, _ in direct), [test])

    def test(self, index: RunIndex, firings: Firings) -> Iterator[RuleOutcome]:
        for call, path in self.arguments:
            # The index also knows a value that was rounded, or passed through a variable.
            broken = call.made_up(path)
            if broken and self.checks and call.name in self.checks[0].before:
                broken = firings.fires(self.checks[0], call)
            yield RuleOutcome(call, not broken, went_well(call, path))

    def is_supported(self, evidence: Evidence) -> bool:
        return evidence.usually_kept() and evidence.harm_recurs()

    def describe(self, evidence: Evidence, index: RunIndex) -> Lesson:
        broken = evidence.breaking_calls
        tools = [call.name for call, _ in self.looked_up] + [call.name for call in broken]
        if self.name == _ADDRESS:
            used = [*self.looked_up, *(each for each in self.arguments if each[0] in set(broken))]
            names = Counter(sorted(leaf(path) for _, path in used)).most_common(3)
            what = f"an email address ({', '.join(f'`{name}`' for name, _ in names)})"
            when = "passing an email address"
        else:
            what, when = f"`{self.name}` for {list_names(tools)}", f"calling {list_names(tools)}"
        how, look_ups = self._where_to_get_it(index)
        return lesson(
            f"Never make up {what}: unless the user gave it, {how}.",
            when,
            [*sorted(set(tools) - set(look_ups[:1])), *look_ups[:1]],
            (error.template for call in broken if call.failed for error in call.errors),
            about_arguments=True,
        )

    def _errors_caused(self) -> set[Key]:
        """Return the errors that come of making the value up. To quote one would add nothing."""
        guesses = {
            c for c, path in self.arguments if c.made_up(path) and went_well(c, path) is False
        }
        counts = Counter((c.name, e.template) for c in guesses if c.failed for e in c.errors)
        return {
            error_topic(tool, template)
            for (tool, template), count in counts.items()
            if count >= limits.MOST * len(self.index.failed_calls([tool], template))
        }

    def _where_to_get_it(self, index: RunIndex) -> tuple[str, list[str]]:
        """Name only look-ups. The call that made a thing must not be made again to get its id."""
        sources = Counter(sorted(call.origins[path] for call, path in self.looked_up))
        shares = {n: c / sources.total() for n, c in sources.most_common() if index.is_look_up(n)}
        named = [tool for tool in shares if set(words_of(self.name)) <= set(words_of(tool))]
        look_ups = [tool for tool in shares if shares[tool] >= limits.MIN_SHARE_OF_ONE_SOURCE][:3]
        if named and shares[named[0]] >= limits.MIN_SOURCE_SHARE:
            look_ups = named[:1]
        share = sum(shares[tool] for tool in look_ups)
        if share < limits.MIN_SOURCE_SHARE:
            return "use the one that an earlier result in the conversation gave", []
        if not named and share < limits.MIN_SHARE_OF_ONLY_SOURCES:
            return (
                f"take it from an earlier result, such as that of {list_names(look_ups)}",
                look_ups,
            )
        turns = Counter(call.turn for call, _ in self.looked_up)
        same_turn = sum(n for t, n in turns.items() if any(c.name == look_ups[0] for c in t.calls))
        if (
            len(look_ups) == 1 and 2 * same_turn > turns.total()
        ):  # so the agent will not have it yet
            return f"first call {look_ups[0]} and take it from the result", look_ups
        return f"take it from the result of {list_names(look_ups)}", look_ups


def source_topic(tool: str, path: str) -> Key:
    return "source", tool, path


def went_well(call: IndexedCall, path: str) -> bool | None:
    """Say whether a value was right.

    The answer is None where the call or its run failed for another reason, or where nothing tells.
    """
    success = call.run.success
    blamed = {leaf(error.argument) for error in call.errors} - {""}
    if call.failed and blamed and leaf(path) not in blamed:
        return None
    if call.failed or call.empty:
        return None if call.retry_worked or (call.empty and success) else False
    if path in call.expected_values:
        return None if success else False
    # A look-up that answers a made-up value with data shows that the value was a fair guess.
    fair_guess = call.made_up(path) and call.reads and call.result_kind in ("list", "record")
    if success or fair_guess or call.match in ("right", "wrong"):
        return True
    if success is None:
        # Nothing refuses a message to a wrong address, so only an outcome could tell.
        return None if call.made_up(path) and _value_name(call, path) == _ADDRESS else True
    return False if call.run.expected is None else None


def _traced_arguments(index: RunIndex) -> dict[str, list[_Argument]]:
    """Return the arguments whose values the user did not give, by the name of the value."""
    found = defaultdict(list)
    for calls in index.by_tool.values():
        for call in calls if calls[0].form != "shell" and not calls[0].built_in else ():
            for path, origin in call.origins.items():
                if origin not in (GIVEN, RECASED) and (name := _value_name(call, path)):
                    found[name].append((call, path))
    return found


def _value_name(call: IndexedCall, path: str) -> str:
    value = call.values[path][0]
    if isinstance(value, str) and "@" in value[1:] and "." in value and " " not in value:
        return _ADDRESS
    return "" if path.startswith(POSITIONAL) else leaf(path)


def _usually_looked_up(tool: str, arguments: Sequence[_Argument]) -> bool:
    own = ((call, path) for call, path in arguments if call.name == tool)
    outcomes = (RuleOutcome(c, not c.made_up(path), went_well(c, path)) for c, path in own)
    return Evidence(outcomes).usually_kept()
