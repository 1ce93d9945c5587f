"""What a failed call's error complains of, and which argument it blames."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from memdose_distill.miners.rules.log.stated import listed, stated_traits
from memdose_distill.miners.rules.log.traits import Trait, holds, number_of, trait
from memdose_distill.redaction.redact import MARKS
from memdose_distill.tool_calls.effects import words_of
from memdose_distill.tool_calls.messages import Message, messages_of
from memdose_distill.tool_calls.records import POSITIONAL, Call
from memdose_distill.tool_calls.templates import GAP, mask, whole

Values = Mapping[str, list[Any]]
"""A call's values by path: `size`, or `items[].size` with one value for each item."""

REQUIRED = trait("required")
ABSENT = trait("absent")

_TASKS_OWN = re.compile(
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
_BY_POSITION = re.compile(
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
_UNKNOWN = re.compile(
    r"(?:unexpected|unknown|unrecogni[sz]ed|unsupported|no such"
    rf"|invalid keyword) (?:keyword )?{_NOUN}"
    r"|extra (?:fields|inputs)|additional properties",
    re.I,
)
_TAKES = re.compile(rf"(?:allowed|valid|accepted|expected) {_NOUN}(?: are)?:? (.+)", re.I)
NOT_FOUND = re.compile(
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


class Fault(NamedTuple):
    template: str
    text: str
    kind: str = "refusal"
    """Or `no_tool`: the tool does not exist; `by_position`: it wants keywords; `output`: the
    tool did its job, and the task's own code or tests failed."""
    argument: str = ""
    traits: tuple[Trait, ...] = ()
    """What the message says that the argument has to be."""
    code: str = ""
    echoes: tuple[str, ...] = ()
    """The call's own values that the message repeats."""
    names: tuple[str, ...] = ()
    instructed: bool = False
    """The system prompt says what the message says."""


def faults_of(call: Call, values: Values) -> tuple[Fault, ...]:
    text = MARKS.sub(GAP, call.text)
    messages = _messages(text)
    if _TASKS_OWN.search(text) or (call.form == "shell" and "Traceback (most recent" in text):
        return (_output(text, messages, values),)
    if not any(_names_argument(message, values) for message in messages) and len(messages) > 1:
        # Several lines about one thing: an error and its hint, or a program's ordinary output.
        if len(messages) > 4:
            return (_output(text, messages, values),)
        messages = (Message("; ".join(m.text for m in messages), "", messages[0].status),)
    found = [fault for message in messages for fault in _faults(call, message, values)]
    if any(fault.traits for fault in found):
        found = [fault for fault in found if fault.argument or fault.kind != "refusal"]
    return tuple(found) or (Fault("", ""),)


@lru_cache(maxsize=4096)
def leaf(path: str) -> str:
    """`size` of `items[].size`, and `tags` of `tags[]`."""
    return path.removesuffix("[]").rpartition(".")[2]


@lru_cache(maxsize=4096)
def names_someone(path: str) -> bool:
    """Whether an argument says which person or thing a call is about, going by its name."""
    return not _IDENTITY.isdisjoint(words_of(leaf(path))[-1:])


def is_personal(path: str) -> bool:
    """Whether an argument's choices and limits are likely to be one customer's, by its name."""
    return not _PERSONAL.isdisjoint(words_of(leaf(path)))


@lru_cache(maxsize=256)
def _messages(text: str) -> tuple[Message, ...]:
    return tuple(dict.fromkeys(messages_of(text)))  # a harness may print an error twice


@lru_cache(maxsize=4096)
def _stated(text: str) -> tuple[Trait, ...]:
    return tuple(rule for rule in stated_traits(text) if GAP not in "".join(rule.terms))


def _output(text: str, messages: Sequence[Message], values: Values) -> Fault:
    """A program's output, known by the line that first speaks of an error."""
    lines = [f"{m.place}: {m.text}" if m.place else m.text for m in messages]
    marked = {found.strip() for found in _ERROR_LINE.findall(text)}  # `messages` lack the mark
    telling = (line for line in lines if "error" in line.lower() or line in marked)
    line = next(telling, lines[-1] if lines else "")
    echoes = tuple(v for held in values.values() for v in held if _echoed(v, line))
    return Fault(mask(line, echoes), line, "output", echoes=echoes)


def _names_argument(message: Message, values: Values) -> bool:
    text = message.text
    placed = message.place and (_resolve(message.place, values) or _PLACE_REQUIRED.match(text))
    return bool(placed or _stated(text) or _missing(message, values) or _UNKNOWN.search(text))


def _faults(call: Call, message: Message, values: Values) -> Iterator[Fault]:
    text, code = message.text, message.status
    echoes = {v: path for path, held in values.items() for v in held if _echoed(v, text)}
    names = {leaf(path) for path in values} | {call.name.rpartition(".")[2]}
    template = mask(text, echoes, names)
    if _NO_TOOL.search(text) and ("tool" in text.lower() or _about_callee(call, message)):
        yield Fault(template, text, "no_tool")
    elif call.form == "python" and _BY_POSITION.search(text):
        yield Fault("", text, "by_position")
    elif _UNKNOWN.search(text):
        allowed = _TAKES.search(text)
        takes = (Trait("takes", listed(allowed[1])),) if allowed and listed(allowed[1]) else ()
        said = f"{message.place} {text[: allowed.start()] if allowed else text}"
        for path in values:
            if leaf(path) and not path.endswith("[]") and re.search(whole(leaf(path)), said):
                yield Fault(template, text, argument=path, traits=(ABSENT, *takes), code=code)
    elif missing := _missing(message, values):
        if call.form == "python" and f"{POSITIONAL}1" in values and "positional" not in text:
            yield Fault("", text, "by_position")
            return
        for name in missing:
            yield Fault(template, text, argument=name, traits=_needed(text), code=code)
    else:
        argument, traits = _demand(call, message, values, echoes)
        lists = (rule.terms for rule in traits if rule.kind == "one_of" and is_personal(argument))
        if own := [term for terms in lists for term in terms]:
            # A template goes into the pack, whichever rule comes to quote this error.
            template = mask(text, [*echoes, *own], names)
        yield Fault(template, text, "refusal", argument, traits, code, (*echoes, *own), (*names,))


def _demand(
    call: Call, message: Message, values: Values, echoes: Mapping[str, str]
) -> tuple[str, tuple[Trait, ...]]:
    """The argument that a message blames, and what it asks of it."""
    traits, placed = _stated(message.text), _resolve(message.place, values)
    if traits and not placed and call.form != "shell" and re.fullmatch(r"\w+_\w+", message.place):
        return message.place, (REQUIRED, *traits)
    argument = placed or _blame(message.text, values, echoes, traits)
    if call.form == "shell" and not (argument.startswith("-") or argument in echoes.values()):
        argument = ""  # a program's output speaks of much else than its operands
    if re.search(r"too many|\d (?:\w+ )?per ", message.text):
        argument = argument.removesuffix("[]")
    types = [rule for rule in traits if rule.kind == "type" and rule.term != "list"]
    if any(
        holds(rule, item) is False for rule in types for item in values.get(f"{argument}[]", ())
    ):
        argument += "[]"
    return argument, tuple(_counted(rule, argument, values) for rule in traits if argument)


def _needed(text: str) -> tuple[Trait, ...]:
    if found := re.search(r"(?:required|provided|specified) ((?:when|if|unless|for) [^.;]+)", text):
        # Calls that work without it do not contradict a rule that has a condition.
        condition = mask(found[1], keep=re.findall(r"\b(?:[a-z_]+|\d{1,4})\b", found[1]))
        if GAP not in condition:
            return (trait("said", condition),)
    return (REQUIRED,)


def _counted(rule: Trait, path: str, values: Values) -> Trait:
    """A limit on a list is a limit on its length."""
    kinds = {"max": "longest", "min": "shortest"}
    counts = rule.kind in kinds and f"{path}[]" in values
    return trait(kinds[rule.kind], rule.term, "items") if counts else rule


def _echoed(value: Any, text: str) -> bool:
    if not isinstance(value, str) or len(value) < 2 or value not in text:
        return False
    return bool(re.search(whole(value), text))


def _about_callee(call: Call, message: Message) -> bool:
    said = f"{message.place} {message.text}"
    return any(re.search(whole(part), said) for part in re.split("[. ]", call.name))


def _missing(message: Message, values: Values) -> list[str]:
    text = message.text
    if message.place and _PLACE_REQUIRED.match(text):
        return [message.place]
    if message.place and not text and not _resolve(message.place, values):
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


def _resolve(place: str, values: Values) -> str:
    """The path of the argument that a validator means, which may give only its last part."""
    if not place or place in values:
        return place
    ends = [path for path in values if leaf(path).lstrip("-") == leaf(place).lstrip("-")]
    return min(ends, key=lambda path: (len(path), path), default="")


def _blame(text: str, values: Values, echoes: Mapping[str, str], traits: tuple[Trait, ...]) -> str:
    lowered = text.lower()
    ranked = []
    breaking = [
        path
        for path, held in values.items()
        if any(holds(rule, value) is False for rule in traits for value in held)
    ]
    for path, held in values.items():
        spelling = "[ _-]?".join(words_of(leaf(path)))
        named = (
            spelling and not path.startswith(POSITIONAL) and re.search(rf"\b{spelling}\b", lowered)
        )
        echoed = path in echoes.values()
        partly = any(len(word) > 3 and word in lowered for word in words_of(leaf(path)))
        breaks = path in breaking
        keeps = traits and all(holds(rule, value) for rule in traits for value in held)
        # Any number may happen to be over a limit that is about something else.
        alone = len(breaking) == 1 and (number_of(held[0]) is None or str(held[0]) in text)
        if (named or echoed or (breaks and (partly or alone))) and not keeps:
            position = named.start() if named else len(text)
            ranked.append((not breaks, -bool(named) - echoed, position, path))
    if not ranked and len(values) == 1 and any(rule.kind == "said" for rule in traits):
        return next(iter(values))
    return min(ranked)[-1] if ranked else ""
