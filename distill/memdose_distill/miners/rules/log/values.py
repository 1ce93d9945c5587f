"""A call's values by path, and where each of them came from."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from memdose_distill.miners.rules.log.faults import Values, leaf
from memdose_distill.miners.rules.log.records import MADE_UP, RECASED, TOLD
from memdose_distill.miners.rules.log.traits import Bulk
from memdose_distill.redaction.redact import MARKS
from memdose_distill.tool_calls.records import Call, Computed

_TOKEN = re.compile(r"\w(?:[\w@.+/-]*\w)?")
_WORD = re.compile(r"[A-Za-z][a-z_ -]{0,23}|true|false")
_COMMONPLACE = re.compile(r"[^\W\d]+|\d+[-/.]\d+[-/.]\d+.*")
"""A word or a date may turn up in a long result by chance. Only a short one is its source."""
_ANSWER = 200
_SEARCHED = 200_000
"""Characters of one result. A value that is not found in a longer one has no known origin."""


def flatten(arguments: Mapping[str, Any]) -> Values:
    found: dict[str, list[Any]] = {}

    def visit(path: str, value: Any, depth: int) -> None:
        if not path.rpartition(".")[2].strip():
            return  # no advice can name an argument that has no name
        held = found.setdefault(path, [])
        if isinstance(value, dict):
            held.append(Bulk("object", len(value)))
            for key in sorted(value, key=str)[:30] if depth < 4 else ():
                visit(f"{path}.{key}", value[key], depth + 1)
        elif isinstance(value, list | tuple):
            held.append(Bulk("list", len(value)))
            for item in value[:10] if depth < 4 else ():
                visit(f"{path}[]", item, depth + 1)
        elif isinstance(value, str) and len(value) > 200:
            held.append(Bulk("string", len(value)))
        else:
            held.append(Computed() if isinstance(value, str) and MARKS.search(value) else value)

    for name in sorted(arguments):
        visit(name, arguments[name], 0)
    return found


class Seen:
    """All that the agent has been shown so far in one run."""

    def __init__(self) -> None:
        self._told: set[str] = set()
        self._request = self._lowered = ""
        self._returned: dict[str, str] = {}
        self._answers: dict[str, str] = {}
        self._last: dict[str, int] = {}
        self._whole = True
        self.fields: dict[str, set[str]] = defaultdict(set)

    def tell(self, text: str) -> None:
        self._told.update(_tokens(text))
        self._request, self._lowered = text, text.lower()

    def show(self, call: Call, values: Values, result: Any) -> None:
        """`result` is the call's text as JSON, if it is that."""
        sent = set(_tokens(" ".join(str(v) for held in values.values() for v in held)))
        self._last[call.name] = call.step
        self._whole &= len(call.text) <= _SEARCHED
        shown = set(_tokens(call.text[:_SEARCHED])) - sent
        if len(call.text) <= _ANSWER:
            shown |= _rounded(shown)
            for token in shown:
                self._answers.setdefault(token, call.name)
        for token in shown:
            self._returned.setdefault(token, call.name)
        for record in result[:20] if isinstance(result, list) else [result]:
            for name, value in list(record.items())[:40] if isinstance(record, dict) else ():
                if isinstance(value, str) and len(value) <= 80 and len(self.fields[name]) < 2:
                    self.fields[name].add(value)

    def origins(self, values: Values) -> dict[str, str]:
        origins: dict[str, str] = {}
        for path, held in values.items():
            found = [origin for v in held if (origin := self._origin(path, v)) is not None]
            if found:  # of a list's items, one that was made up, or else the last to be looked up
                origins[path] = max(found, key=lambda o: (o == MADE_UP, self._last.get(o, -1)))
        return origins

    def _origin(self, path: str, value: Any) -> str | None:
        if isinstance(value, Computed):
            return value.source or None
        if type(value) not in (str, int, float):
            return None
        text = f"{value:.12g}" if isinstance(value, float) else str(value)
        named_id = leaf(path).lower().removesuffix("s").endswith(("_id", "token", "code"))
        if " " in text and text.lower() in self._lowered:
            return TOLD if text in self._request else RECASED
        # An ordinary word or a small number could have come from anywhere.
        ordinary = len(text) < 3 or _WORD.fullmatch(text) or (text.isdigit() and len(text) < 4)
        tokens = _tokens(text)
        if " " in text or not tokens or (ordinary and not named_id):
            return None
        unheard = [token for token in tokens if token not in self._told]
        if all(token in self._returned for token in unheard):
            origins = self._answers if _COMMONPLACE.fullmatch(text) else self._returned
            return origins.get(unheard[0]) if unheard else TOLD
        return MADE_UP if self._whole else None


def _rounded(tokens: set[str]) -> set[str]:
    """A long decimal is passed on with fewer places."""
    long = [float(token) for token in tokens if re.fullmatch(r"[0-9]+\.[0-9]{3,}", token)]
    return set(_spellings([f"{number:.{places}f}" for number in long for places in (1, 2)]))


def _tokens(text: str) -> list[str]:
    return list(_spellings(_TOKEN.findall(text.replace("\\n", " ").lower())))


def _spellings(tokens: list[str]) -> Iterator[str]:
    """150.0 and 150.00 are 150."""
    for token in tokens:
        if token[-1] == "0" and "." in token and token.replace(".", "", 1).isdigit():
            token = token.rstrip("0").removesuffix(".")
        yield token
