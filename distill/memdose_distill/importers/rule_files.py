"""Reads the rules that a repository writes down for agents and for contributors."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import PurePosixPath

from memdose_distill.importers.markdown import front_matter, read_markdown
from memdose_distill.importers.records import Candidate, Skipped
from memdose_dosing.exporters.protocol import BEGIN, END, GENERATED

RULE_FILES_ANYWHERE = ("AGENTS.md", "CLAUDE.md", "GEMINI.md")
RULE_FILES_AT_TOP = (
    *(".claude/CLAUDE.md", ".claude/rules/**/*.md", ".cursorrules", ".cursor/rules/**/*.md*"),
    *(".github/copilot-instructions.md", ".github/instructions/**/*.md"),
    *(".windsurfrules", ".windsurf/rules/*.md", ".clinerules", ".clinerules/*.md"),
)
"""Coding agents read all of these by themselves."""
CONVENTIONS = "CONVENTIONS.md"
CONTRIBUTOR_GUIDES = (
    "CONTRIBUTING.md",
    ".github/CONTRIBUTING.md",
    "docs/[Cc][Oo][Nn][Tt][Rr][Ii]*.md",
)

_EXPORTED_BLOCK = re.compile(rf"^[ \t]*{BEGIN}.*?{END}", re.M | re.S)
_RULES_HEADING = re.compile(
    r"(?:\S+ ){0,3}(?:rules|conventions|style|standards|formatting)(?: \S+)?", re.I
)
_CODE_HEADING = re.compile(r"cod(?:e|ing)|test(?:s|ing)|(?:\S+ ){0,2}guidelines", re.I)
_INSTRUCTION_WORDS = re.compile(
    r"\b(?:always|never|must|should|do not|don.t)\b|^(?:use|write|prefer)\b", re.I
)


def read_rules(text: str, file: str) -> Iterator[Candidate | Skipped]:
    """Yield the rules in a file, each with the folder or files that it is limited to.

    What memdose exported there is left out, or its own words would come back as the user's.
    """
    front, body = front_matter(without_exports(text))
    path = PurePosixPath(file)
    when = file_condition(front)
    if path.name in RULE_FILES_ANYWHERE and path.parent.name not in ("", ".claude"):
        when = f"working in {path.parent}/"
    for item in limited_to(read_markdown(body), when):
        if isinstance(item, Candidate) and re.fullmatch(r"\W*[a-z]*\W*|@\S+", item.text, re.I):
            yield Skipped(item.where, "it says nothing alone")
        else:
            yield item


def without_exports(text: str) -> str:
    """Blank out what memdose exported into a file, keeping the line numbers of the rest."""
    if GENERATED in text:
        return ""
    return _EXPORTED_BLOCK.sub(lambda found: "\n" * found[0].count("\n"), text)


def file_condition(front: Mapping[str, str]) -> str:
    """Word the file patterns in a rule file's front matter as a condition, if it has any."""
    files = front.get("globs") or front.get("applyTo") or front.get("paths") or ""
    files = re.sub("[\"']", "", files.removeprefix("- ").replace(" - ", ", ").strip("[]"))
    everywhere = front.get("alwaysApply") == "true" or files.strip("*/") in ("", "null")
    return "" if everywhere else f"working on files that match {files}"


def limited_to(items: Iterable[Candidate | Skipped], when: str) -> Iterator[Candidate | Skipped]:
    """Add a condition to each rule."""
    for item in items:
        if isinstance(item, Candidate):
            yield replace(item, when=", ".join(filter(None, [item.when, when])))
        else:
            yield item


def is_under_rules_heading(item: Candidate) -> bool:
    """Whether a passage of a contributor guide is about code, and not accounts or manners."""
    heading = item.recorded.get("section", "")
    about_code = _CODE_HEADING.fullmatch(heading) and _INSTRUCTION_WORDS.search(item.text)
    return bool(about_code or _RULES_HEADING.fullmatch(heading))
