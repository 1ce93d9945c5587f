"""Find tools, arguments and values that a lesson names but that its runs never show."""

import json
import re
from collections.abc import Iterator, Sequence

from memdose_distill.run import Run, Step

QUOTED = re.compile(r"""(?<!\w)[`'"‘“]([^\s`'"‘“][^`'"’”\n]{0,79})[`'"’”](?!\w)""")  # noqa: RUF001

_TOKEN = re.compile(r"(?<![\w-])--[a-z][\w-]+|\w+(?:\.\w+)*\(?")
_CODE_LIKE = re.compile(r"[^\W_]_+[^\W_]|^[a-z]{2,}[A-Z]|[a-z]{2}\.[a-z]{2}|^--")
_LISTED_VALUES = re.compile(
    r"(?:\b(?:be|to|use|pass) one of|\b(?:allowed|valid|accepted|permitted) (?:values|options)"
    r"[\w ]{0,30}?(?: are|:))[: ]+((?:[\w-]+(?:, (?:or |and )?| or | and ))+[\w-]+)(?=[.;)]|$)",
    re.IGNORECASE | re.MULTILINE,
)
_NAMED_IN_PROSE = re.compile(
    r"\b(?:the|its) ([a-z]\w+) (?:argument|parameter)\b|\b(?:[Cc]all|[Uu]se) the ([a-z]\w+) tool\b"
)
_ADJECTIVE = re.compile(
    r"\w+(?:ed|ing|al|ate)|same|right|correct|wrong|first|second|last|other|exact|proper|relevant"
)
_FORMAT = re.compile(r"[YMDHSXNTZhmsdy#:/+. ()-]{2,}|.*(?:[<{…*]|\.\.\.).*")
_COMMAND = re.compile(r"`[a-z][a-z\d-]*(?: [^`\n]+)?`")
_KEYWORDS = frozenset({"true", "false", "null", "none", "int", "str", "float", "bool", "list"})


def step_text(step: Step) -> str:
    """Give all of a step as text to search: a call's tool and arguments, and what was said."""
    arguments = json.dumps(dict(step.arguments), ensure_ascii=False, default=str)
    return f"{step.tool} {arguments}\n{step.text}" if step.kind == "call" else step.text


def unseen_name(
    text: str, tools: Sequence[str], runs: Sequence[Run], common: str, has_shell: bool
) -> str:
    """Give the reason to refuse a lesson that invents a name or a value, or an empty string.

    Args:
        text: The lesson's words.
        tools: The tools that it says it is about.
        runs: The runs that its writer read.
        common: Text that is the same for every task, such as the tools' schemas.
        has_shell: The agent can run any command, so commands in the lesson are not checked.
    """
    steps = [step for run in runs for step in run.steps]
    calls = "\n".join({common, *(step_text(step) for step in steps if step.kind == "call")})
    talk = "\n".join(step.text for step in steps if step.kind != "call").casefold()
    everything = f"{calls.casefold()}\n{talk}"
    if has_shell:
        text = _COMMAND.sub("", text)
    for tool in tools:
        if not all(_occurs(part, calls) for part in tool.split(".")):
            return f"names a tool that the agent did not have: {tool}"
    for name in _identifiers(text):
        if not all(_occurs(part.casefold(), everything) for part in name.split(".")):
            return f"names something that is not in the runs or the tools: {name}"
    for value in _values(text):
        # Letter case is often the very rule, so a single word has to match a call exactly.
        exact = _occurs(value, calls) or _occurs(value.casefold(), talk)
        if not exact and not (" " in value and value.casefold() in everything):
            return f"names a value that is not in the runs or the tools: {value}"
    return ""


def _identifiers(text: str) -> Iterator[str]:
    for token in _TOKEN.findall(text):
        name = token.removesuffix("(")
        if _CODE_LIKE.search(name) or (token != name and f"{token}s)" not in text):
            yield name
    for argument, tool in _NAMED_IN_PROSE.findall(text):
        if not _ADJECTIVE.fullmatch(argument or tool):
            yield argument or tool


def _values(text: str) -> Iterator[str]:
    listed = (
        re.split(r", (?:or |and )?| or | and ", found) for found in _LISTED_VALUES.findall(text)
    )
    for value in (*QUOTED.findall(text), *(value for values in listed for value in values)):
        value = value.strip(" .,")
        is_code = re.search(r"[=(\[|]", value)  # its identifiers are checked, not its spelling
        if value and not (is_code or _FORMAT.fullmatch(value) or value.lower() in _KEYWORDS):
            yield value


def _occurs(name: str, text: str) -> bool:
    """As a whole word, in the singular or the plural. Escaped line breaks also end a word."""
    stem = re.escape(name.removesuffix("s") or name)
    return bool(re.search(rf"(?:(?<![^\W_])|(?<=\\[nt])){stem}s?(?![^\W_])", text))
