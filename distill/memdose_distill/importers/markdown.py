"""Reads Markdown and plain lists. A guideline is a top-level item with all that is nested in it."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from markdown_it import MarkdownIt

from memdose_distill.importers.records import (
    GENERAL_HEADINGS,
    MAX_LABEL_WORDS,
    MAX_WHOLE_LIST_LENGTH,
    WRAPPED_LINE_LENGTH,
    WRAPPED_PROSE_LENGTH,
    Candidate,
    Skipped,
    kind_from_label,
)

_UNICODE_BULLET = re.compile(r"^([ \t]*)[•◦▪‣●·–—][ \t]+", re.MULTILINE)  # noqa: RUF001
_LIST_MARKER = re.compile(r"\s*(?:[-*+]|\d{1,9}[.)])(?:[ \t]+|$)(?:\[[ xX]\] +)?")
_CONDITION_HEADING = re.compile(
    r"(?:when(?:ever)?|if|before|after|while|once)\b(?! to\b).{3,}", re.I
)
_FORBIDDING_HEADING = re.compile(
    r"(?:you (?:must|should) )?(?:never|not|do ?n[o']t'?s?|must not|avoid|forbidden|prohibited"
    r"|anti-?patterns?|(?:what|things) (?:not to do|to avoid))"
    r"(?: do)?(?: (?:any of )?(?:this|these|the following))?",
    re.IGNORECASE,
)
_WARNING_HEADING = re.compile(
    r"\b(?:never|not to|(?:do|must|should) not|don'?ts?|avoid|bad|wrong|incorrect|mistakes?"
    r"|pitfalls?|forbidden|prohibited|disallowed|banned|not allowed|anti-?patterns?)\b",
    re.IGNORECASE,
)
_APPROVING_HEADING = re.compile(
    r"\b(?:do'?s|do(?! not)|instead|good|better|prefer\w*|always|correct|allowed|fix(?:es)?)\b",
    re.IGNORECASE,
)
_ALREADY_FORBIDS = re.compile(r"\W*(?:never|do not|don.t|avoid|no)\b", re.IGNORECASE)
_HAS_OWN_VERDICT = re.compile(
    r"\b(?:always|never|must|should|not|don't|make sure)\b", re.IGNORECASE
)
_DOS_AND_DONTS_HEADING = re.compile(
    r"\b(?:do'?s?|good|right|always) ?(?:and|&|/|vs\.?) ", re.IGNORECASE
)
_ADVICE_WORDS = re.compile(
    r"\b(?:always|never|must|should|do not|don't|make sure)\b"
    r"|^(?:use|prefer|avoid|check|call|run|keep|ask|confirm|when|if|before|after)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class _Block:
    kind: str
    line: int
    text: str


def front_matter(text: str) -> tuple[dict[str, str], str]:
    """Split off the front matter, and return its fields and the rest of the text.

    The rest keeps its line numbers. No YAML parser is used, because many rule files have front
    matter that is not valid YAML.
    """
    found = re.match(r"\s*---[ \t]*\n(\w[\w -]*:.*?\n)---[ \t]*(?=\n|\Z)", text, re.DOTALL)
    if not found:
        return {}, text
    fields = {}
    for name, value in re.findall(r"^(\w+):(.*(?:\n[ \t]+.*)*)", found[1], re.MULTILINE):
        value = re.sub(r"^[>|][-+]? ", "", " ".join(value.split()))
        quoted = len(value) > 1 and value[0] == value[-1] in "'\"" and value[0] not in value[1:-1]
        fields[name] = value[1:-1] if quoted else value
    return fields, "\n" * found[0].count("\n") + text[found.end() :]


def read_markdown(text: str) -> Iterator[Candidate | Skipped]:
    """Yield each list item, and each paragraph that gives advice."""
    blocks = _blocks(_UNICODE_BULLET.sub(r"\1- ", text))
    has_lists = any(block.kind == "list_item" for block in blocks)
    blocks = list(_with_lead_ins(blocks))
    headings: dict[int, str] = {}
    lead = ""
    for block, following in zip(blocks, [*blocks[1:], None], strict=False):
        where, lead = f"line {block.line}", lead if block.kind == "list_item" else ""
        if block.kind.startswith("h") and block.kind[1:].isdigit():
            level = int(block.kind[1:])
            headings = {k: v for k, v in headings.items() if k < level} | {
                level: _heading_text(block.text)
            }
        elif block.kind == "list_item":
            yield _candidate(where, _item_text(block.text), [*headings.values(), lead])
        elif block.kind != "paragraph":
            yield Skipped(where, f"it is a {block.kind}, not a list item or a paragraph")
        elif following and following.kind == "list_item" and _introduces_list(block.text):
            lead = _heading_text(block.text)
        else:
            for line, sentence in _paragraph_lines(block):
                if has_lists and not _ADVICE_WORDS.search(sentence):
                    yield Skipped(
                        f"line {line}", "it is prose beside the lists, and gives no advice"
                    )
                else:
                    yield _candidate(f"line {line}", sentence, list(headings.values()))


def _blocks(text: str) -> list[_Block]:
    text = textwrap.dedent(text)
    lines = text.split("\n")
    blocks: list[_Block] = []
    for token in MarkdownIt().enable("table").disable(["inline", "code"]).parse(text):
        kind = token.type.removesuffix("_open")
        top = token.level == (1 if kind == "list_item" else 0)
        if not token.map or not top or kind.endswith("_list") or kind == "hr":
            continue
        source = "\n".join(lines[token.map[0] : token.map[1]]).rstrip()
        if kind == "html_block" and source.lstrip().startswith("<!--") and source.endswith("-->"):
            continue
        if kind == "fence" and blocks and blocks[-1].text.endswith(":"):
            blocks[-1] = replace(blocks[-1], text=f"{blocks[-1].text}\n{source}")
            continue
        if kind == "blockquote":
            kind, source = "paragraph", re.sub(r"(?m)^\s*> ?", "", source)
        names = {"heading": token.tag, "fence": "code block", "html_block": "block of HTML"}
        blocks.append(_Block(names.get(kind, kind), token.map[0] + 1, source))
    return blocks


def _with_lead_ins(blocks: Sequence[_Block]) -> Iterator[_Block]:
    """Keep a list with the sentence that leads into it, since its items say little without it.

    A short list becomes one item. In a long one, each item repeats the sentence.
    """
    groups = [list(group) for _, group in groupby(blocks, lambda b: b.kind == "list_item")]
    for others, items in zip([[], *groups], [*groups, []], strict=True):
        if others and others[0].kind == "list_item":
            continue
        if not (others and items and _is_lead_in(others[-1])):
            yield from others
            yield from (item for item in items if item.kind == "list_item")
            continue
        yield from others[:-1]
        lead = " ".join(others[-1].text.split())
        whole = "\n".join([lead, *(item.text for item in items)])
        if len(whole) <= MAX_WHOLE_LIST_LENGTH:
            yield _Block("list_item", others[-1].line, "- " + whole.replace("\n", "\n  "))
        else:
            yield from (replace(i, text=f"- {lead} {_item_text(i.text)}") for i in items)


def _is_lead_in(block: _Block) -> bool:
    """A short label, a condition or a prohibition before a list is treated as a heading instead."""
    label = _heading_text(block.text)
    return (
        block.kind == "paragraph"
        and block.text.rstrip("*_").endswith(":")
        and len(block.text.split()) > MAX_LABEL_WORDS
        and not (_CONDITION_HEADING.fullmatch(label) or _FORBIDDING_HEADING.fullmatch(label))
    )


def _item_text(source: str) -> str:
    first, _, rest = source.partition("\n")
    marker = _LIST_MARKER.match(first)
    indent = marker.end() if marker else 0
    return "\n".join([first[indent:], re.sub(rf"(?m)^(?: {{1,{indent}}}|\t)", "", rest)]).strip()


def _paragraph_lines(paragraph: _Block) -> Iterator[tuple[int, str]]:
    """Yield each line of a plain list with its number. Lines of wrapped prose are joined."""
    words, fence, code = paragraph.text.partition("\n```")
    statements: list[tuple[int, str]] = []
    previous = ""
    is_prose = words.rstrip().endswith((".", "!", "?"))
    wrapped = WRAPPED_PROSE_LENGTH if is_prose else WRAPPED_LINE_LENGTH
    for number, line in enumerate(map(str.strip, words.split("\n")), paragraph.line):
        unfinished = not previous.endswith((".", "!", "?"))
        continues = previous.endswith((",", ":")) or (
            len(previous) >= wrapped and not line.istitle()
        )
        if unfinished and continues and not re.match(r"[A-Z][a-z]*\b", line):
            statements[-1] = statements[-1][0], f"{statements[-1][1]} {line}"
        else:
            statements.append((number, line))
        previous = line
    yield from statements[:-1]
    yield statements[-1][0], statements[-1][1] + fence + code


def _introduces_list(text: str) -> bool:
    return "\n" not in text and (text.rstrip("*_").endswith(":") or text[:2] == text[-2:] == "**")


def _heading_text(text: str) -> str:
    line = text.strip().split("\n")[0].replace("\u2019", "'")
    return re.sub(r"^[^\w`]+|[#*_:\s]+$", "", line)


def _candidate(where: str, text: str, context: Sequence[str]) -> Candidate:
    """Give an item the condition, the negation and the topic of the headings that it is under."""
    context = [label for label in context if label]
    when = next((label for label in reversed(context) if _CONDITION_HEADING.fullmatch(label)), "")
    original, last = text, context[-1] if context else ""
    if text and not _ALREADY_FORBIDS.match(text):
        if _FORBIDDING_HEADING.fullmatch(last):
            text = f"Avoid this: {text}"
        elif last != when and re.match(r"(?:never|do not|don't|avoid) \w", last, re.IGNORECASE):
            text = f"{last}: {text}"
        elif warning := _warning_prefix(text, [label for label in context if label != when]):
            text = f"{warning}: {text}"
    topics = [label for label in context[GENERAL_HEADINGS:] if label != when]
    if text and topics and text == original:
        text = f"{' / '.join(topics)}: {text}"
    return Candidate(
        where=where,
        text=text,
        when=when,
        kind=kind_from_label(" ".join(context)),
        recorded={"section": last} if last else {},
    )


def _warning_prefix(text: str, context: Sequence[str]) -> str:
    """Return the headings without which an item could read as its own opposite.

    They are quoted as they stand, since "Common mistakes" may list either mistakes or fixes.
    """
    for at in reversed(range(len(context))):
        label = re.sub(r"\s*\(.*\)$", "", context[at])
        warns = _WARNING_HEADING.search(label)
        if not warns and _APPROVING_HEADING.search(label):
            break
        nearest = at == len(context) - 1 and not _HAS_OWN_VERDICT.search(text)
        if _FORBIDDING_HEADING.fullmatch(label) or (
            warns and nearest and not _DOS_AND_DONTS_HEADING.search(label)
        ):
            return " / ".join(context[at:])
    return ""
