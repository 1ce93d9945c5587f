"""The rules that a repository writes down for agents and for contributors."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePosixPath

from distill.importers.item import Item, Skip
from distill.importers.markdown import front_matter, read_markdown
from dosing.exports.ownership import BEGIN, END, GENERATED

IN_ANY_FOLDER = ("AGENTS.md", "CLAUDE.md", "GEMINI.md")
AT_THE_TOP = (
    *(".claude/CLAUDE.md", ".claude/rules/**/*.md", ".cursorrules", ".cursor/rules/**/*.md*"),
    *(".github/copilot-instructions.md", ".github/instructions/**/*.md", "CONVENTIONS.md"),
    *(".windsurfrules", ".windsurf/rules/*.md", ".clinerules", ".clinerules/*.md"),
)
FOR_PEOPLE = ("CONTRIBUTING.md", ".github/CONTRIBUTING.md", "docs/[Cc][Oo][Nn][Tt][Rr][Ii]*.md")

_EXPORTED = re.compile(rf"^[ \t]*{BEGIN}.*?{END}", re.M | re.S)
_RULES_HEADING = re.compile(
    r"(?:\S+ ){0,3}(?:rules|conventions|style|standards|formatting)(?: \S+)?", re.I
)
_CODE_HEADING = re.compile(r"cod(?:e|ing)|test(?:s|ing)|(?:\S+ ){0,2}guidelines", re.I)
_DIRECTS = re.compile(
    r"\b(?:always|never|must|should|do not|don.t)\b|^(?:use|write|prefer)\b", re.I
)


def rules_in(text: str, file: str) -> Iterator[Item | Skip]:
    """What memdose exported there is left out, or its own words would come back as the user's."""
    if GENERATED in text:
        return
    front, body = front_matter(_EXPORTED.sub(lambda found: "\n" * found[0].count("\n"), text))
    path = PurePosixPath(file)
    files = front.get("globs") or front.get("applyTo") or front.get("paths") or ""
    files = files.removeprefix("- ").replace(" - ", ", ").strip("[]").replace('"', "")
    when = f"working on files that match {files}" if files.strip("*/") else ""
    if front.get("alwaysApply") == "true":
        when = ""
    if path.name in IN_ANY_FOLDER and path.parent.name not in ("", ".claude"):
        when = f"working in {path.parent}/"
    for item in read_markdown(body):
        if isinstance(item, Skip):
            yield item
        elif re.fullmatch(r"\W*[a-z]*\W*|@\S+", item.text, re.I):
            yield Skip(item.where, "it says nothing alone")
        else:
            yield replace(item, when=", ".join(filter(None, [item.when, when])))


def is_headed_as_rule(item: Item) -> bool:
    """In a guide for people, most is about accounts, forks and manners."""
    heading = item.recorded.get("section", "")
    about_code = _CODE_HEADING.fullmatch(heading) and _DIRECTS.search(item.text)
    return bool(about_code or _RULES_HEADING.fullmatch(heading))
