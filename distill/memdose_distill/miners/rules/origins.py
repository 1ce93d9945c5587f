"""A call's values by path, and where each of them came from."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from memdose_distill.miners.rules import limits
from memdose_distill.miners.rules.constraints import Sized, Values, leaf
from memdose_distill.redaction.redact import MARKS
from memdose_distill.tool_calls.records import Computed, ToolCall

GIVEN = "the user"
"""The origin of a value that stands in a request or in the system prompt."""
RECASED = "the user, in other capitals"
MADE_UP = ""
NO_TOOL = (GIVEN, RECASED, MADE_UP)
"""Every other origin is the name of the tool that returned the value."""

_TOKEN = re.compile(r"\w(?:[\w@.+/-]*\w)?")
_ORDINARY = re.compile(r".{0,2}|\d{3}|[A-Za-z][a-z_ -]{0,23}", re.S)
"""A word or a small number could have come from anywhere."""
_WORD_OR_DATE = re.compile(r"[^\W\d]+|\d+[-/.]\d+[-/.]\d+.*")
_THOUSANDS_MARK = re.compile(r"(?<=\d),(?=\d{3}\b)")
_LONG_DECIMAL = re.compile(r"[0-9]+\.[0-9]{3,}")


def flatten(arguments: Mapping[str, Any]) -> Values:
    """Return the values by path. A redacted value counts as one that cannot be known."""
    found: dict[str, list[Any]] = {}

    def visit(path: str, value: Any, depth: int) -> None:
        if not path.rpartition(".")[2].strip():
            return  # no advice can name an argument that has no name
        values, descend = found.setdefault(path, []), depth < limits.MAX_DEPTH
        if isinstance(value, dict):
            values.append(Sized("object", len(value)))
            for key in sorted(value, key=str)[: limits.MAX_KEYS] if descend else ():
                visit(f"{path}.{key}", value[key], depth + 1)
        elif isinstance(value, list | tuple):
            values.append(Sized("list", len(value)))
            for item in value[: limits.MAX_ITEMS] if descend else ():
                visit(f"{path}[]", item, depth + 1)
        elif isinstance(value, str) and len(value) > limits.MAX_VALUE_LENGTH:
            values.append(Sized("string", len(value)))
        else:
            values.append(Computed() if isinstance(value, str) and MARKS.search(value) else value)

    for name in sorted(arguments):
        visit(name, arguments[name], 0)
    return found


class OriginTracker:
    """Follows what the agent is shown in one run, to say which tool or person gave it a value."""

    def __init__(self) -> None:
        self._given: set[str] = set()
        self._request = self._lowered_request = ""
        self._first_source: dict[str, str] = {}
        self._first_short_source: dict[str, str] = {}
        self._last_step: dict[str, int] = {}
        self._searched_all = True

    def add_request(self, text: str) -> None:
        self._given.update(_tokens(text))
        self._given.update(_tokens(_THOUSANDS_MARK.sub("", text)))
        self._request, self._lowered_request = text, text.lower()

    def add_result(self, call: ToolCall, values: Values) -> None:
        """Add what a call returned. A value that it only repeats does not come from it."""
        sent = _tokens(" ".join(str(value) for each in values.values() for value in each))
        self._last_step[call.name] = call.step
        self._searched_all &= len(call.text) <= limits.MAX_RESULT_SEARCHED
        shown = set(_tokens(call.text[: limits.MAX_RESULT_SEARCHED])).difference(sent)
        if len(call.text) <= limits.MAX_SHORT_RESULT:
            shown.update(_rounded(shown))
            for token in shown:
                self._first_short_source.setdefault(token, call.name)
        for token in shown:
            self._first_source.setdefault(token, call.name)

    def origins(self, values: Values) -> dict[str, str]:
        """Return the origin of each path that can be traced.

        A list counts as made up if any item is, and otherwise takes its latest look-up.
        """
        origins = {}
        for path, each in values.items():
            if found := [o for value in each if (o := self._origin(path, value)) is not None]:
                origins[path] = max(found, key=lambda o: (o == MADE_UP, self._last_step.get(o, -1)))
        return origins

    def _origin(self, path: str, value: Any) -> str | None:
        if isinstance(value, Computed):
            return value.source or None
        if type(value) not in (str, int, float):
            return None
        text = f"{value:.12g}" if isinstance(value, float) else str(value)
        if " " in text:
            if text.lower() not in self._lowered_request:
                return None
            return GIVEN if text in self._request else RECASED
        is_id = leaf(path).lower().removesuffix("s").endswith(("_id", "token", "code"))
        tokens = _tokens(text)
        if not tokens or (_ORDINARY.fullmatch(text) and not is_id):
            return None
        new = [token for token in tokens if token not in self._given]
        if not new:
            return GIVEN
        if all(token in self._first_source for token in new):
            by_chance = _WORD_OR_DATE.fullmatch(text)
            return (self._first_short_source if by_chance else self._first_source).get(new[0])
        return MADE_UP if self._searched_all else None


def _rounded(tokens: Iterable[str]) -> list[str]:
    """Agents pass a long decimal on with fewer places."""
    numbers = [float(token) for token in tokens if _LONG_DECIMAL.fullmatch(token)]
    return [_plain_number(f"{number:.{places}f}") for number in numbers for places in (1, 2)]


def _tokens(text: str) -> list[str]:
    tokens = _TOKEN.findall(text.replace("\\n", " ").lower())
    return [_plain_number(token) if token[-1] == "0" else token for token in tokens]


def _plain_number(token: str) -> str:
    """Write 150.0 and 150.00 as 150."""
    if "." in token and token.replace(".", "", 1).isdigit():
        return token.rstrip("0").removesuffix(".")
    return token
