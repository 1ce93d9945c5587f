"""Parsing a failed call's error: what it complains of, and which argument it blames."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from memdose_distill.miners.rules import limits
from memdose_distill.miners.rules.constraints import (
    ABSENT,
    REQUIRED,
    Constraint,
    Values,
    allows,
    leaf,
    number_of,
)
from memdose_distill.miners.rules.stated_constraints import parse_list, stated_constraints
from memdose_distill.redaction.redact import MARKS
from memdose_distill.tool_calls.effects import words_of
from memdose_distill.tool_calls.error_text import GAP, Message, mask, messages_of, whole
from memdose_distill.tool_calls.records import POSITIONAL, ToolCall

_STATE = re.compile(r"\b(?:not (?!valid|provided|recogni|implemented)|insufficient|already)", re.I)
_RULE = re.compile(
    r"\b(?:must|should|only|(?:needs?|has|have) to|required?s?|not (?:allowed|permitted|supported)"
    r"|(?:cannot|can't|may not) be)\b"
    r"|(?:^|[.;:] )(?:you )?(?:cannot|can't) "
    r"(?![^.]*…: |find|access|open|read|parse|connect|process|import|load)"
    r"|(?:^|[.;:] )(?:please )?(?:use|provide|choose|specify)\b",
    re.I,
)
CONDUCT = re.compile(r"\b(?:always|never|the (?:user|customer))\b", re.I)
_OUTAGE = re.compile(
    r"time.?out|timed out|temporar|again later|retry|rate.?limit|too many requests|unavailable"
    r"|overloaded|connection|\b(?:429|50[234])\b",
    re.I,
)
_OWN_CODE_FAILED = re.compile(
    r"(?:Syntax|Indentation|Assertion)Error|(?i:syntax error)|\b\d+ (?:failed|failing)\b|^FAIL"
    r"|error TS\d+|:\d+:\d+: error|(?i:build (?:error|failed)|failed to compile)"
    r"|(?i:requested permissions|interrupted by user)",
    re.M,
)
_ERROR_LINE = re.compile(r"^(?:error|fatal): (.+)", re.I | re.M)
_NO_TOOL = re.compile(
    r"\b(?:no(?: such)?|unknown|invalid|unrecognized) (?:api|tool|function|method"
    r"|(?:sub)?command|app)\b"
    r"(?! key| token| call| arg| param)|command not found|has no attribute"
    r"|name '\w+' is not defined"
    r"|is not a (?:valid tool|\w+ command)|^(?:tool|function|api) \S+ (?:not found|does not exist)",
    re.I,
)
_WANTS_KEYWORDS = re.compile(
    r"takes \w+ positional|takes no positional|(?:only|as) keyword|keyword arguments? only", re.I
)
_NAME = r"""['"`]?(-{0,2}[A-Za-z_][\w.-]*\w|--?\w)['"`]?"""
_NOUN = r"(?:argument|parameter|param|field|option|flag|property|properties|key|header)s?(?:\(s\))?"
_NAMES = rf"((?:{_NAME})(?:(?:,? and |, ?){_NAME})*)"
_MISSING = re.compile(
    rf"(?:missing (?:\d+ )?(?:required )?(?:[\w-]+ )?{_NOUN}|{_NOUN} (?:are|is) required(?=:)"
    rf"|required {_NOUN}(?: missing| not provided)?|missing(?=:| ['\"`]| \w+_| --"
    rf"| [a-z]+$)):? \[?{_NAMES}",
    re.I,
)
_IS_REQUIRED = re.compile(
    rf"{_NAME} (?:{_NOUN} )?(?:is (?:a )?(?:required|missing|mandatory)|must be (?:provided"
    r"|given|specified|supplied))"
)
_PLACE_REQUIRED = re.compile(r"^(?:this )?(?:field )?(?:is )?(?:required|missing)\b", re.I)
_UNKNOWN_ARGUMENT = re.compile(
    r"(?:unexpected|unknown|unrecogni[sz]ed|unsupported|no such"
    rf"|invalid keyword) (?:keyword )?{_NOUN}"
    r"|extra (?:fields|inputs)|additional properties",
    re.I,
)
_ALLOWED_ARGUMENTS = re.compile(
    rf"(?:allowed|valid|accepted|expected) {_NOUN}(?: are)?:? (.+)", re.I
)
_NOT_FOUND = re.compile(
    r"not[ _]found|not exist|n't exist|no such|(?:not|n't) find|^no \w+(?: \w+)? (?:with|found"
    r"|named|matching)",
    re.I,
)
_IDENTITY = frozenset(
    {"id", "ids", "name", "user", "username", "email", "title", "password", "token", "query"}
    | {"owner", "customer", "recipient", "assignee", "author", "path", "text", "message", "answer"}
)
_PERSONAL = frozenset(
    {"account", "address", "amount", "beneficiary", "card", "contact", "customer", "email", "id"}
    | {"owner", "patient", "payee", "payer", "person", "phone", "profile", "recipient", "user"}
)


class ParsedError(NamedTuple):
    """One complaint in an error. An error may have several, about different arguments."""

    template: str
    """The text with a gap for each of the task's values."""
    text: str
    kind: Literal["refusal", "no_tool", "by_position", "output"] = "refusal"
    """`no_tool`: the tool does not exist. `by_position`: it wants keyword arguments. `output`: the
    tool did its job, and the task's own code or tests failed."""
    argument: str = ""
    constraints: tuple[Constraint, ...] = ()
    """What the message says that the argument must be."""
    code: str = ""
    echoes: Sequence[str] = ()
    """The call's own values that the message repeats."""
    names: Sequence[str] = ()
    """The names of the tool and its arguments, which are not values."""
    in_prompt: bool = False
    """The system prompt says what the message says."""


def parse_errors(call: ToolCall, values: Values) -> tuple[ParsedError, ...]:
    """Split a call's error into complaints. There is always at least one."""
    text = MARKS.sub(GAP, call.text)
    messages = list(dict.fromkeys(messages_of(text)))  # a harness may print an error twice
    if _OWN_CODE_FAILED.search(text) or (call.form == "shell" and "Traceback (most recent" in text):
        return (_program_output(text, messages, values),)
    if len(messages) > 1 and not any(_names_argument(message, values) for message in messages):
        # Several lines about one thing: an error and its hint, or a program's ordinary output.
        if len(messages) > limits.MAX_MESSAGES_IN_ERROR:
            return (_program_output(text, messages, values),)
        messages = [Message("; ".join(m.text for m in messages), "", messages[0].status)]
    found = [error for message in messages for error in _parse(call, message, values)]
    if any(error.constraints for error in found):
        found = [error for error in found if error.argument or error.kind != "refusal"]
    return tuple(found) or (ParsedError("", ""),)


def is_identity(path: str) -> bool:
    """Say whether an argument tells which person or thing a call is about, going by its name."""
    return not _IDENTITY.isdisjoint(words_of(leaf(path))[-1:])


def is_personal(path: str) -> bool:
    """Say whether an argument's choices and limits are likely to be one customer's, by its name."""
    return not _PERSONAL.isdisjoint(words_of(leaf(path)))


def says_not_found(error: str) -> bool:
    return bool(_NOT_FOUND.search(error))


def sounds_like_outage(error: str) -> bool:
    """Say whether the words suggest an outage. That counts only where retries show nothing."""
    return bool(_OUTAGE.search(error))


def states_a_rule(error: str) -> bool:
    """Say whether an error states a rule, as "only open orders can be cancelled" does."""
    return bool(_RULE.search(error)) and not (says_not_found(error) or sounds_like_outage(error))


def names_a_state(error: str) -> bool:
    """Say whether an error names a state, as "not enough seats" or "already booked" do."""
    return bool(_STATE.search(error)) and not (says_not_found(error) or sounds_like_outage(error))


def _stated(text: str) -> tuple[Constraint, ...]:
    return tuple(each for each in stated_constraints(text) if GAP not in "".join(each.terms))


def _program_output(text: str, messages: Sequence[Message], values: Values) -> ParsedError:
    """A program's output is known by its first line that speaks of an error."""
    lines = [f"{m.place}: {m.text}" if m.place else m.text for m in messages]
    marked = {found.strip() for found in _ERROR_LINE.findall(text)}  # `messages` lack the mark
    telling = (line for line in lines if "error" in line.lower() or line in marked)
    line = next(telling, lines[-1] if lines else "")
    echoes = tuple(v for each in values.values() for v in each if _is_echoed(v, line))
    return ParsedError(mask(line, echoes), line, "output", echoes=echoes)


def _names_argument(message: Message, values: Values) -> bool:
    text = message.text
    if message.place and (_full_path(message.place, values) or _PLACE_REQUIRED.match(text)):
        return True
    return bool(_stated(text) or _missing(message, values) or _UNKNOWN_ARGUMENT.search(text))


def _parse(call: ToolCall, message: Message, values: Values) -> Iterator[ParsedError]:
    text, code = message.text, message.status
    echoes = {v: path for path, each in values.items() for v in each if _is_echoed(v, text)}
    names = sorted({leaf(path) for path in values} | {call.name.rpartition(".")[2]})
    template = mask(text, echoes, names)
    if _NO_TOOL.search(text) and ("tool" in text.lower() or _names_tool(call, message)):
        yield ParsedError(template, text, "no_tool")
    elif call.form == "python" and _WANTS_KEYWORDS.search(text):
        yield ParsedError("", text, "by_position")
    elif _UNKNOWN_ARGUMENT.search(text):
        allowed = _ALLOWED_ARGUMENTS.search(text)
        takes = parse_list(allowed[1]) if allowed else ()
        constraints = (ABSENT, Constraint("takes", takes)) if takes else (ABSENT,)
        said = f"{message.place} {text[: allowed.start()] if allowed else text}"
        for path in values:
            if leaf(path) and not path.endswith("[]") and re.search(whole(leaf(path)), said):
                yield ParsedError(template, text, "refusal", path, constraints, code)
    elif missing := _missing(message, values):
        if call.form == "python" and f"{POSITIONAL}1" in values and "positional" not in text:
            yield ParsedError("", text, "by_position")
            return
        for name in missing:
            yield ParsedError(template, text, "refusal", name, (_required_when(text),), code)
    else:
        argument, stated = _demand(call, message, values, echoes)
        lists = (each.terms for each in stated if each.kind == "one_of" and is_personal(argument))
        if personal := [term for terms in lists for term in terms]:
            # A template goes into the pack, whichever rule comes to quote this error.
            template = mask(text, [*echoes, *personal], names)
        hidden = (*echoes, *personal)
        yield ParsedError(template, text, "refusal", argument, stated, code, hidden, names)


def _demand(
    call: ToolCall, message: Message, values: Values, echoes: Mapping[str, str]
) -> tuple[str, tuple[Constraint, ...]]:
    """Return the argument that a message blames, and what it asks of it."""
    stated, placed = _stated(message.text), _full_path(message.place, values)
    if stated and not placed and call.form != "shell" and re.fullmatch(r"\w+_\w+", message.place):
        return message.place, (REQUIRED, *stated)
    argument = placed or _blame(message.text, values, echoes, stated)
    if call.form == "shell" and not (argument.startswith("-") or argument in echoes.values()):
        argument = ""  # a program's output speaks of much else than its operands
    if re.search(r"too many|\d (?:\w+ )?per ", message.text):
        argument = argument.removesuffix("[]")
    types = [each for each in stated if each.kind == "type" and each.term != "list"]
    items = values.get(f"{argument}[]", ())
    if any(allows(each, item) is False for each in types for item in items):
        argument += "[]"
    return argument, tuple(_as_length(each, argument, values) for each in stated if argument)


def _required_when(text: str) -> Constraint:
    """Keep the condition of a requirement, so that calls without the argument may still work."""
    if found := re.search(r"(?:required|provided|specified) ((?:when|if|unless|for) [^.;]+)", text):
        condition = mask(found[1], keep=re.findall(r"\b(?:[a-z_]+|\d{1,4})\b", found[1]))
        if GAP not in condition:
            return Constraint.of("said", condition)
    return REQUIRED


def _as_length(constraint: Constraint, path: str, values: Values) -> Constraint:
    """A limit on a list is a limit on its length."""
    kind = {"max": "longest", "min": "shortest"}.get(constraint.kind)
    if kind and f"{path}[]" in values:
        return Constraint.of(kind, constraint.term, "items")
    return constraint


def _is_echoed(value: Any, text: str) -> bool:
    if not isinstance(value, str) or len(value) < 2 or value not in text:
        return False
    return bool(re.search(whole(value), text))


def _names_tool(call: ToolCall, message: Message) -> bool:
    said = f"{message.place} {message.text}"
    return any(re.search(whole(part), said) for part in re.split("[. ]", call.name))


def _missing(message: Message, values: Values) -> list[str]:
    """Return the arguments that a message says are missing."""
    text = message.text
    if message.place and _PLACE_REQUIRED.match(text):
        return [message.place]
    if message.place and not text and not _full_path(message.place, values):
        return [message.place]
    if re.search(r"(?i)\b(?:either|one of)\b", text):
        return []
    names = []
    if found := _IS_REQUIRED.search(text):
        # "Approval is required" names no argument; "`approval` is required" does.
        bare = found[1].isalpha() and found[0][0].isalpha()
        names = [] if bare and (found.start() > 0 or not found[1].islower()) else [found[1]]
    if not names and (found := _MISSING.search(re.sub(r"-\w/(?=--)", "", text))):
        names = re.findall(_NAME, found[1].replace(" and ", ", "))
    return [name for name in names if name not in values and name not in ("is", "for", "in")]


def _full_path(place: str, values: Values) -> str:
    """Return the path that a validator means, since it may give only the last part."""
    if not place or place in values:
        return place
    ends = [path for path in values if leaf(path).lstrip("-") == leaf(place).lstrip("-")]
    return min(ends, key=lambda path: (len(path), path), default="")


def _blame(
    text: str, values: Values, echoes: Mapping[str, str], stated: Sequence[Constraint]
) -> str:
    """Return the argument that a message names, repeats or finds fault with, if there is one."""
    lowered = text.lower()
    breaking = [
        path
        for path, each in values.items()
        if any(allows(constraint, value) is False for constraint in stated for value in each)
    ]
    ranked = []
    for path, each in values.items():
        if stated and all(allows(constraint, value) for constraint in stated for value in each):
            continue
        words = words_of(leaf(path))
        has_name = words and not path.startswith(POSITIONAL)
        named = re.search(rf"\b{'[ _-]?'.join(words)}\b", lowered) if has_name else None
        echoed = path in echoes.values()
        partly_named = any(len(word) > 3 and word in lowered for word in words)
        # Any number may happen to be over a limit that is about something else.
        only_one = len(breaking) == 1 and (number_of(each[0]) is None or str(each[0]) in text)
        if named or echoed or (path in breaking and (partly_named or only_one)):
            place = named.start() if named else len(text)
            ranked.append((path not in breaking, -bool(named) - echoed, place, path))
    if not ranked and len(values) == 1 and any(each.kind == "said" for each in stated):
        return next(iter(values))
    return min(ranked)[-1] if ranked else ""
