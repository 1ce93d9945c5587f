"""Checks: rules written as data, which can be tested on a call that is about to run.

    check = Check.from_json({"before": "refund", "if": [{"called": "get_order", "not": True}]})
    history = History()
    history.add_user("Refund order 7.")
    check.fires(history, Call("refund", {"order_id": 7}))  # True

This is the only evaluator. A stored run and a live conversation are both turned into a `History`,
so a check behaves in production as it did in its replay. Paths are JMESPath, and patterns are RE2,
which matches in linear time. Both are imported only when a check needs them.
"""

import ast
import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from memdose_dosing.errors import InputError

REPLY = "reply"
"""In `before`, the moment at which the agent is about to give its final reply of a turn."""

SHELLS = ("Bash", "bash", "exec_command")
"""The coding agents' names for their shell tool. A check on one is a check on all of them, and
the command line is both `command` and `cmd`. Codex even has two names: in hooks, and in logs."""

WARNING_MARK = "[memdose check]"
MAX_WARNING_PREFIX = 200
"""A harness may put its own words before a warning, as in `Denied by preToolUse hook: `."""
MAX_TESTS = 20
"""A person must be able to read a check. The longest that we have seen needs three tests."""
MAX_FULL_SEARCHES = 100
"""Indexing a conversation's words costs about as much as searching all of it this many times."""

_FILTERS = ("matches", "gt", "lt", "more_than")
_OPTIONS = {
    "called": ("same",),
    "arg": _FILTERS,
    "seen": ("in", "same"),
    "result": ("path", "same", *_FILTERS),
    "user": (),
    "error": (),
    "unresolved": (),
    "repeats": (),
}
"""Each kind of test, with the keys that it takes besides `not` and `turn`."""


def format_warning(advice: Iterable[str], *, reply: bool = False) -> str:
    """Write the text that a model gets in place of a held call's result, or after a held reply."""
    if reply:
        return f"{WARNING_MARK} Before you reply: {' '.join(advice)} If that is done, reply again."
    return (
        f"{WARNING_MARK} This call did not run. {' '.join(advice)}"
        " If the call is right as it is, repeat it and it will run."
    )


def is_warning(text: str) -> bool:
    """Say whether a tool result or a user message is one of memdose's own warnings."""
    return WARNING_MARK in text[: MAX_WARNING_PREFIX + len(WARNING_MARK)]


def short_name(tool: str) -> str:
    """Return a tool's name without its module or its MCP server. All `SHELLS` get one name."""
    name = tool.rpartition(".")[2].rpartition("__")[2]
    return SHELLS[0] if name in SHELLS else name


def _is_tool(name: str, wanted: str) -> bool:
    """A name with no module or server, on either side, stands for any."""
    if name in SHELLS and wanted in SHELLS:
        return True
    shorter, longer = sorted((name, wanted), key=len)
    return longer == shorter or longer.endswith((f".{shorter}", f"__{shorter}"))


@dataclass(frozen=True)
class Call:
    """A tool call. One that is about to run has no result yet."""

    name: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    result: str = ""
    failed: bool = False

    @cached_property
    def inputs(self) -> Mapping[str, Any]:
        """The arguments as a check reads them."""
        given = self.arguments
        line = given.get("command", given.get("cmd")) if self.name in SHELLS else None
        return given if line is None else {"command": line, "cmd": line, **given}

    @cached_property
    def document(self) -> Any:
        """The result as JSON or as a Python literal. Any other result is one string, at `@`."""
        try:
            return json.loads(self.result, strict=False)
        except (ValueError, RecursionError):
            if not self.result.startswith(("{", "[")):
                return self.result
        try:
            return ast.literal_eval(self.result)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return self.result

    @cached_property
    def folded_result(self) -> str:
        return self.result.casefold()


class History:
    """What has happened in a conversation so far. A turn begins with each user message."""

    def __init__(self) -> None:
        self.turn = 0
        self.users: list[str] = []
        self.errors: list[str] = []
        """The errors of this turn."""
        self.unresolved: set[str] = set()
        """The tools that failed in this turn and have not worked since."""
        self.warnings: list[str] = []
        """The warnings that were given in this turn."""
        self.last_call: Call | None = None
        """The latest call that ran in this turn."""
        self._worked: defaultdict[str, list[tuple[int, Call]]] = defaultdict(list)
        self._by_argument: defaultdict[tuple[str, str, str], list[tuple[int, Call]]]
        self._by_argument = defaultdict(list)
        self._indexed: set[str] = set()
        """The tools in `_by_argument`. Few are ever looked up there, so each waits until it is."""
        self._searches: dict[tuple[bool, str], tuple[int, bool]] = {}
        self._sources: list[tuple[int, Call]] = []
        """Each user message and each result of a call that worked, with its turn."""
        self._sources_by_word: defaultdict[str, list[tuple[int, Call]]] = defaultdict(list)
        self._sources_indexed = self._values_sought = 0

    def add_user(self, text: str) -> None:
        """Add a user message. A warning that came as a user message does not begin a turn."""
        if is_warning(text):
            self.warnings.append(text)
            return
        self.turn += 1
        self.users.append(text)
        self._sources.append((self.turn, Call("", result=text)))
        self.errors, self.unresolved, self.warnings = [], set(), []
        self.last_call = None
        self._searches = {key: found for key, found in self._searches.items() if not key[0]}

    def add_call(self, call: Call) -> None:
        """Add a call with its result. A held call neither worked nor failed."""
        if is_warning(call.result):
            self.warnings.append(call.result)
            return
        self.last_call = call
        if call.failed:
            self.errors.append(call.result)
            self.unresolved.add(call.name)
        else:
            self.unresolved.discard(call.name)
            name, entry = short_name(call.name), (self.turn, call)
            self._worked[name].append(entry)
            self._sources.append(entry)
            if name in self._indexed:
                self._index(name, entry)

    def _index(self, name: str, entry: tuple[int, Call]) -> None:
        for argument, value in entry[1].inputs.items():
            self._by_argument[name, argument, _text(value)].append(entry)

    def warned_of(self, advice: str) -> bool:
        """Say whether this turn already had a warning with this advice in it."""
        escaped = json.dumps(advice)[1:-1]  # some frameworks hand a result back as JSON
        return any(advice in warning or escaped in warning for warning in self.warnings)

    def worked(
        self, tools: Sequence[str], *, this_turn: bool, same: tuple[str, Any] | None = None
    ) -> Iterator[Call]:
        """Yield the calls that worked, tool by tool and the latest first.

        Args:
            tools: The tools to look at. None at all means every tool.
            this_turn: Leave out earlier turns.
            same: An argument's name, and the value that it must have had.
        """
        for tool in tools or tuple(self._worked):
            name = short_name(tool)
            if same:
                if name not in self._indexed:
                    self._indexed.add(name)
                    for entry in self._worked.get(name, []):
                        self._index(name, entry)
                entries = self._by_argument.get((name, same[0], _text(same[1])), [])
            else:
                entries = self._worked.get(name, [])
            for turn, call in reversed(entries):
                if this_turn and turn != self.turn:
                    break
                if _is_tool(call.name, tool):
                    yield call

    def possible_sources(self, value: str, *, this_turn: bool) -> Iterator[Call]:
        """Yield the results that may have a lower-case value in them, the latest first.

        A user message is a call with no name. A live call seeks a few values, and reads every
        text. A replay seeks one at each step, so it goes on to use an index of words.
        """
        self._values_sought += 1
        entries, words = self._sources, _WORD.findall(value)
        if words and self._values_sought > MAX_FULL_SEARCHES:
            for entry in self._sources[self._sources_indexed :]:
                text = entry[1].folded_result
                for word in {*_WORD.findall(text), *_WORD_AFTER_ESCAPE.findall(text)}:
                    self._sources_by_word[word].append(entry)
            self._sources_indexed = len(self._sources)
            entries = min((self._sources_by_word.get(word, []) for word in words), key=len)
        for turn, call in reversed(entries):
            if this_turn and turn != self.turn:
                break
            yield call

    def matches(self, pattern: Any, *, errors: bool) -> bool:
        """Search this turn's errors, or every user message. No text is searched twice."""
        texts = self.errors if errors else self.users
        searched, found = self._searches.get((errors, pattern.pattern), (0, False))
        found = found or any(_search(pattern, text) for text in texts[searched:])
        self._searches[errors, pattern.pattern] = len(texts), found
        return found


@dataclass(frozen=True, slots=True)
class _Test:
    kind: str
    negated: bool
    this_turn: bool
    tools: tuple[str, ...]
    same: str | None
    path: Any
    pattern: Any
    above: float | str | None
    below: float | str | None
    more_than: int

    def holds(self, history: History, call: Call | None) -> bool:
        if self.kind == "repeats":
            return _repeats(call, history.last_call) != self.negated
        return self._is_true(history, call.inputs if call else {}) != self.negated

    def _is_true(self, history: History, arguments: Mapping[str, Any]) -> bool:
        match self.kind:
            case "arg":
                return self._has_value(dict(arguments))
            case "called":
                return any(self._earlier(history, arguments, self.tools))
            case "result":
                latest = (next(self._earlier(history, arguments, [t]), None) for t in self.tools)
                return any(call and self._has_value(call.document) for call in latest)
            case "seen":
                values = _leaves(_values(self.path, dict(arguments)))
                return all(self._was_seen(value, history, arguments) for value in values)
            case "user" if self.this_turn:
                return any(_search(self.pattern, text) for text in history.users[-1:])
            case "user" | "error":
                return history.matches(self.pattern, errors=self.kind == "error")
            case _:
                return bool(history.unresolved)

    def _earlier(
        self, history: History, arguments: Mapping[str, Any], tools: Sequence[str]
    ) -> Iterator[Call]:
        same = (self.same, arguments.get(self.same)) if self.same else None
        return history.worked(tools, this_turn=self.this_turn, same=same)

    def _was_seen(self, value: Any, history: History, arguments: Mapping[str, Any]) -> bool:
        text = _text(value)
        spellings = {text.casefold(), json.dumps(text)[1:-1].casefold()}
        if _LARGE_NUMBER.fullmatch(text):  # people write 5000 as 5,000
            whole, point, decimals = text.partition(".")
            spellings.add(f"{int(whole):,}{point}{decimals}")
        for spelling in spellings:
            if self.same:
                sources = self._earlier(history, arguments, self.tools)
            else:
                sources = history.possible_sources(spelling, this_turn=self.this_turn)
            for source in sources:
                wanted = not self.tools or any(_is_tool(source.name, tool) for tool in self.tools)
                if wanted and _stands_in(spelling, source.folded_result):
                    return True
        return False

    def _has_value(self, document: Any) -> bool:
        return sum(map(self._accepts, _values(self.path, document))) > self.more_than

    def _accepts(self, value: Any) -> bool:
        return (
            (self.pattern is None or _search(self.pattern, _text(value)))
            and (self.above is None or _compare(value, self.above) > 0)
            and (self.below is None or _compare(value, self.below) < 0)
        )


@dataclass(frozen=True)
class Check:
    """A condition on a call and on what came before it. Make one with `from_json`."""

    source: str
    """The check as canonical JSON. Two checks are equal if this is."""
    before: tuple[str, ...] = field(compare=False, repr=False)
    """The tools whose calls it looks at, or `REPLY`."""

    @classmethod
    def from_json(cls, data: Any, where: str = "The check") -> "Check":
        """Read a check, or raise an `InputError` that names the place and the cause.

        Args:
            data: The check, as a mapping or as JSON text.
            where: Where it came from, for the start of an error message.
        """
        if isinstance(data, str):
            try:
                data = json.loads(data)
            except (ValueError, RecursionError) as error:
                raise InputError(f"{where} is not valid JSON: {error}.") from None
        if not isinstance(data, Mapping) or set(data) != {"before", "if"}:
            raise InputError(f'{where} must be an object with just the keys "before" and "if".')
        before, tests = _tools(data["before"], f'{where}: "before"'), data["if"]
        if not isinstance(tests, list | tuple) or len(tests) > MAX_TESTS:
            raise InputError(f'{where}: "if" must be a list of at most {MAX_TESTS} tests.')
        read = _read_tests(tests, before, where)
        check = cls.from_validated(data)
        object.__setattr__(check, "_tests", read)  # so that they are not compiled again
        return check

    @classmethod
    def from_validated(cls, data: Mapping[str, Any]) -> "Check":
        """Read a check that `from_json` accepted earlier. Nothing is compiled until it is used."""
        source = json.dumps(dict(data), sort_keys=True, ensure_ascii=False)
        return cls(source, _tools(data["before"], '"before"'))

    @cached_property
    def _tests(self) -> tuple[_Test, ...]:
        return _read_tests(self.to_json()["if"], self.before, "The check")

    def to_json(self) -> dict[str, Any]:
        """Return the check as it was written."""
        return dict(json.loads(self.source))

    def __reduce__(self) -> tuple[Any, ...]:
        return Check.from_json, (self.source,)  # compiled paths and patterns are not copied

    @property
    def tools(self) -> frozenset[str]:
        """Every tool that the check names."""
        return frozenset(self.before).union(*(test.tools for test in self._tests)) - {REPLY}

    def applies_to(self, call: Call | None) -> bool:
        """Say whether the check looks at this call, or at the final reply if `call` is None."""
        if call is None:
            return REPLY in self.before
        return any(tool != REPLY and _is_tool(call.name, tool) for tool in self.before)

    def fires(self, history: History, call: Call | None) -> bool:
        """Say whether every test holds for this call, or for the final reply if `call` is None."""
        return self.applies_to(call) and all(test.holds(history, call) for test in self._tests)


class CheckIndex:
    """Many checks, arranged so that a call costs only the checks on its own tool."""

    def __init__(self, checks: Iterable[Check]) -> None:
        self._by_tool: defaultdict[str, list[Check]] = defaultdict(list)
        for check in dict.fromkeys(checks):
            for name in {short_name(tool) for tool in check.before}:
                self._by_tool[name].append(check)

    def applying_to(self, call: Call | None) -> list[Check]:
        """Return the checks that look at this call, or at the final reply if `call` is None."""
        checks = self._by_tool.get(short_name(call.name) if call else REPLY, [])
        return [check for check in checks if check.applies_to(call)]


def _repeats(call: Call | None, last: Call | None) -> bool:
    """Whether a call is the same as the last one, which worked."""
    if call is None or last is None or last.failed:
        return False
    return _is_tool(last.name, call.name) and last.inputs == call.inputs


def _read_tests(tests: Iterable[Any], before: tuple[str, ...], where: str) -> tuple[_Test, ...]:
    return tuple(
        _read_test(test, f"{where}, test {number}", has_call=before != (REPLY,))
        for number, test in enumerate(tests, 1)
    )


def _read_test(data: Any, where: str, *, has_call: bool) -> _Test:
    kinds = [kind for kind in _OPTIONS if kind in data] if isinstance(data, Mapping) else []
    if len(kinds) != 1:
        raise InputError(f"{where} must be an object with exactly one of: {', '.join(_OPTIONS)}.")
    kind = kinds[0]
    allowed = (kind, *_OPTIONS[kind], "not", "turn")
    for key, value in data.items():
        if key not in allowed:
            raise InputError(f'{where}: "{kind}" does not take "{key}", only {", ".join(allowed)}.')
        _check_type(key, value, where)
    if kind == "result" and "path" not in data:
        raise InputError(f'{where}: "result" needs a "path". The path "@" is the whole result.')
    if kind == "seen" and "same" in data and "in" not in data:
        raise InputError(f'{where}: "same" needs a tool, so add "in".')
    if not has_call and (kind in ("arg", "seen", "repeats") or "same" in data):
        raise InputError(f"{where} reads a call's arguments, and a reply has none.")

    def given(*keys: str) -> tuple[Any, str] | None:
        return next(((data[key], f'{where}: "{key}"') for key in keys if key in data), None)

    tools, path = given("called", "result", "in"), given("arg", "seen", "path")
    pattern = given("user", "error", "matches")
    return _Test(
        kind=kind,
        negated=data.get("not", False),
        this_turn=data.get("turn", False),
        tools=_tools(*tools) if tools else (),
        same=data.get("same"),
        path=_path(*path) if path else None,
        pattern=_pattern(*pattern, ignore_case=kind == "user") if pattern else None,
        above=data.get("gt"),
        below=data.get("lt"),
        more_than=data.get("more_than", 0),
    )


def _check_type(key: str, value: Any, where: str) -> None:
    match key:
        case "called" | "result" | "in":
            return  # `_tools` checks these
        case "not" | "turn":
            fits, wanted = isinstance(value, bool), "true or false"
        case "unresolved" | "repeats":
            fits, wanted = value is True, "true"
        case "more_than":
            fits, wanted = type(value) is int and value >= 0, "a whole number, 0 or more"
        case "gt" | "lt":
            fits = type(value) in (int, str) or (type(value) is float and math.isfinite(value))
            wanted = "a number, or text such as a date"
        case _:
            fits, wanted = isinstance(value, str) and bool(value), "text that is not empty"
    if not fits:
        raise InputError(f'{where}: "{key}" must be {wanted}, not {value!r:.60}.')


def _tools(value: Any, where: str) -> tuple[str, ...]:
    names = value if isinstance(value, list | tuple) else [value]
    if not names or not all(isinstance(name, str) and name.strip() for name in names):
        raise InputError(f"{where} must be a tool's name or a list of names, not {value!r:.60}.")
    return tuple(names)


def _path(text: str, where: str) -> Any:
    import jmespath
    from jmespath.exceptions import JMESPathError, UnknownFunctionError

    try:
        path = jmespath.compile(text)
    except (JMESPathError, RecursionError) as error:
        cause = str(error).splitlines()[0].rstrip(":")
        raise InputError(f"{where} is not a JMESPath path ({cause}): {text!r:.80}") from None
    try:
        path.search({})
    except UnknownFunctionError as error:
        raise InputError(f"{where}: {error}") from None
    except JMESPathError:
        pass  # a function was given nothing to work on, which says nothing about the path
    return path


def _pattern(text: str, where: str, *, ignore_case: bool) -> Any:
    import re2

    options = re2.Options()
    options.log_errors, options.case_sensitive, options.never_capture = False, not ignore_case, True
    try:
        return re2.compile(_utf8(text), options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        raise InputError(f"{where} is not an RE2 pattern: {cause}.") from None


def _utf8(text: str) -> bytes:
    return text.encode(errors="replace")  # a log may hold half of a surrogate pair


def _search(pattern: Any, text: str) -> bool:
    return pattern.search(_utf8(text)) is not None


def _values(path: Any, document: Any) -> list[Any]:
    """A path that leads to a list gives its items, and one that leads nowhere gives none."""
    try:
        found = path.search(document)
    except (ValueError, TypeError):  # a function or a comparison met a value of another type
        return []
    return [value for value in (found if isinstance(found, list) else [found]) if value is not None]


def _leaves(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, dict | list):
            yield from _leaves(value.values() if isinstance(value, dict) else value)
        elif value is not None and value != "":
            yield value


def _text(value: Any) -> str:
    """Write a value so that `7`, `7.0` and `"7"` are the same."""
    if isinstance(value, str):
        return value
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return json.dumps(value, ensure_ascii=False, default=str)


_WORD_CHARACTER = re.compile(r"[0-9a-z_]")
_WORD = re.compile(r"[0-9a-z_]+")
_WORD_AFTER_ESCAPE = re.compile(r"(?<=\\.)[0-9a-z_]+")
_LARGE_NUMBER = re.compile(r"[1-9][0-9]{3,14}(?:\.[0-9]+)?")


def _stands_in(value: str, text: str) -> bool:
    """Whether `text` has `value` whole: `A-1` does not stand in `A-12`."""
    start = text.find(value)
    while start >= 0:
        end = start + len(value)
        after_escape = start > 1 and text[start - 2] == "\\"  # as in JSON's `\nA-1`
        joined_left = start > 0 and _WORD_CHARACTER.match(text, start - 1) and not after_escape
        if not joined_left and not _WORD_CHARACTER.match(text, end):
            return True
        start = text.find(value, start + 1)
    return False


def _compare(value: Any, limit: float | str) -> int:
    """1 above the limit, -1 below it, and 0 if they are equal or cannot be compared."""
    if isinstance(limit, str):
        return (value > limit) - (value < limit) if isinstance(value, str) else 0
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return 0
    return (number > limit) - (number < limit)
