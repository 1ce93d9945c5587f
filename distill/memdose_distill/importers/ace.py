"""Reads the playbooks (text) and skillbooks (JSON) of ACE, Agentic Context Engineering."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from memdose_distill.importers.records import Candidate, Skipped, kind_from_label

_ID = r"\[(?P<id>[^\[\]\n]{1,80}-\d{3,})\](?!\()"
_ENTRY = re.compile(rf"[ \t]{{0,3}}(?:[-*] )?{_ID}")
_LEADING_ID = re.compile(rf"\A(?:\s*{_ID})+")
_COUNTER = r"(helpful|harmful|neutral)=(\d{1,9})"
_COUNTERS = re.compile(rf"\A\s*(?:{_COUNTER}[ ,]*)+::|\((?:{_COUNTER}[ ,]*)+\)\s*\Z")
_RECORDED_FIELDS = (
    "section",
    "helpful",
    "harmful",
    "neutral",
    "justification",
    "evidence",
    "keywords",
)


def is_playbook(text: str) -> bool:
    """Whether the first list item has an ACE id. Later plain items may be part of an entry."""
    items = (line for line in text.split("\n") if _ENTRY.match(line) or line[:2] in ("- ", "* "))
    return bool(_ENTRY.match(next(items, "")))


def read_playbook(text: str) -> Iterator[Candidate | Skipped]:
    """Yield each entry, which runs from its id to the next id or heading."""
    blocks: list[tuple[int, str, list[str]]] = []
    section, lines, fenced = "", None, False
    for number, line in enumerate(text.split("\n"), 1):
        if _ENTRY.match(line):
            lines, fenced = [line], False
            blocks.append((number, section, lines))
        elif not fenced and re.match(r"#{2,6} " if lines else r"#{1,6} ", line):
            section, lines = line.strip("#: \t"), None
        elif lines is not None:
            lines.append(line)
            fenced ^= line.lstrip().startswith("```")
        elif line.strip():
            yield Skipped(f"line {number}", "it is not part of an entry")
    for number, section, lines in blocks:
        found = _ENTRY.match(lines[0])
        assert found
        advice, counters = _strip_counters("\n".join(lines)[found.end() :])
        recorded = {"id": found["id"], "section": section} | counters
        yield Candidate(
            where=f"line {number}", text=advice, kind=kind_from_label(section), recorded=recorded
        )


def skills_of(document: Mapping[str, Any]) -> Any:
    """Return a skillbook's skills. Older versions of ACE call them bullets."""
    return document.get("skills", document.get("bullets"))


def read_skillbook(skills: Mapping[str, Any] | list[Any]) -> Iterator[Candidate | Skipped]:
    """Yield each active skill."""
    for name, skill in enumerate(skills, 1) if isinstance(skills, list) else skills.items():
        where = f"entry {name}"
        skill = skill if isinstance(skill, dict) else {"content": skill}
        text, when = skill.get("insight") or skill.get("content"), skill.get("issue")
        if not isinstance(text, str):
            yield Skipped(where, "it has no text in `content` or `insight`")
        elif not _is_active(skill):
            marks = {key: skill[key] for key in ("status", "active") if key in skill}
            yield Skipped(where, f"the skillbook does not mark it as active: {marks}")
        else:
            advice, counters = _strip_counters(text)
            given = {key: skill.get(key, skill.get(f"{key}_count")) for key in _RECORDED_FIELDS}
            given = {key: value for key, value in given.items() if value is not None}
            yield Candidate(
                where=where,
                text=advice,
                when=when if isinstance(when, str) else "",
                kind=kind_from_label(skill.get("section")),
                recorded={"id": skill.get("id", name)} | counters | given,
            )


def _is_active(skill: Mapping[str, Any]) -> bool:
    status = str(skill.get("status") or "active").strip().lower()
    return status == "active" and str(skill.get("active")).lower() not in ("false", "0")


def _strip_counters(text: str) -> tuple[str, dict[str, Any]]:
    """Return the text without the id and counters that ACE copies into it, and the counters."""
    text = _LEADING_ID.sub("", text)
    written = " ".join(found[0] for found in _COUNTERS.finditer(text))
    counters = {name: int(count) for name, count in re.findall(_COUNTER, written)}
    return _COUNTERS.sub("", text).strip(), counters
