"""Reads Markdown that `memdose export` wrote, without its escaping and its links."""

import re
from collections.abc import Iterator

from memdose_distill.importers.markdown import read_markdown
from memdose_distill.importers.records import Candidate, Skipped
from memdose_dosing.exporters.protocol import BEGIN, END, GENERATED
from memdose_dosing.records import Guideline
from memdose_dosing.render import render_line

_ESCAPED = re.compile(
    r"(?P<code>(?<![`\\])(`+)[^`\n]+\2(?!`))"
    r"|(?P<slashes>\\+)(?P<mark><(?=[a-zA-Z/!?])|(?<=!\\)\[|@(?=\S))"
)
_TOPIC_LINK = re.compile(r"\[[\w-]+\]\((?:references|topics)/[\w-]+\.md\): ")
_WHY_LINK = re.compile(r"\n\(\[why\]\(\S+\)\)\Z")
_MEMORY_BANK_INDEX = re.compile(rf"{re.escape(GENERATED)}\s+# (?:Memory bank|Timeline|Why)$", re.M)


def is_export(text: str) -> bool:
    return not {BEGIN, GENERATED}.isdisjoint(text.split("\n"))


def read_export(text: str) -> Iterator[Candidate | Skipped]:
    """Yield the exported guidelines. Text around the exported block is read as plain Markdown."""
    if _MEMORY_BANK_INDEX.search(text):
        yield Skipped(
            "", "it describes a memory bank, whose guidelines are in rules.md and topics/"
        )
        return
    lines = text.split("\n")
    first = lines.index(BEGIN) if BEGIN in lines else 0
    last = lines.index(END) if END in lines else len(lines)
    yield from read_markdown("\n".join(lines[:first]))
    for found in read_markdown("\n" * first + "\n".join(lines[first:last])):
        is_bullet = lines[int(found.where.split()[-1]) - 1].startswith("- ")
        if isinstance(found, Candidate) and is_bullet and not _TOPIC_LINK.match(found.text):
            yield _unescape(found)
    yield from read_markdown("\n" * last + "\n".join(lines[last:]))


def _unescape(entry: Candidate) -> Candidate:
    def unescape(found: re.Match[str]) -> str:
        return found["code"] or found["slashes"][: len(found["slashes"]) // 2] + found["mark"]

    line = _ESCAPED.sub(unescape, _WHY_LINK.sub("", entry.text))
    line = line.replace("&lt;!-- memdose", "<!-- memdose")
    when, colon, text = line.partition(": ")
    if not colon or render_line(Guideline(id="", text=text, when=when)) != f"- {line}":
        when, text = "", line
    return Candidate(where=entry.where, text=text, when=when)
