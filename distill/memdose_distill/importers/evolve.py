"""Reads altk-evolve's guidelines: entities in JSON, or one entity in a Markdown file."""

import re
from collections.abc import Mapping
from typing import Any

from memdose_distill.importers.records import Candidate, Skipped, kind_from_label

_RECORDED_FIELDS = ("id", "category", "rationale", "support", "evidence", "source_task_id", "agent")
_METADATA_HEADING = re.compile(
    r"^## +(Rationale|Used by|Sources|Related)[ \t]*$", re.I | re.MULTILINE
)


def read_entity(entity: Mapping[str, Any], where: str) -> Candidate | Skipped:
    if str(entity.get("type") or "guideline").lower() not in ("guideline", "tip"):
        return Skipped(where, f"it is a {entity['type']}, not a guideline")
    metadata = entity.get("metadata")
    fields = (metadata if isinstance(metadata, dict) else {}) | dict(entity)
    if not isinstance(text := fields.get("content"), str):
        return Skipped(where, "its `content` is not text")
    return Candidate(
        where=where,
        text=text,
        when=str(fields.get("trigger") or ""),
        kind=kind_from_label(fields.get("category")),
        recorded={key: fields[key] for key in _RECORDED_FIELDS if fields.get(key) is not None},
    )


def is_entity_page(front: Mapping[str, str]) -> bool:
    """Whether a Markdown file with this front matter is an entity."""
    # Windsurf's rule files have a `trigger` too, but it is one word such as `always_on`.
    return front.get("type") == "guideline" or " " in front.get("trigger", "")


def read_entity_page(front: Mapping[str, str], body: str) -> Candidate | Skipped:
    advice, *rest = _METADATA_HEADING.split(body)
    sections = {
        name.lower(): text.strip() for name, text in zip(rest[::2], rest[1::2], strict=True)
    }
    advice = advice.strip()
    if title := re.match(r"# +(.+)\s*", advice):  # it states the advice that the body details
        advice = f"{title[1].strip().rstrip('.')}. {advice[title.end() :]}"
    return read_entity({"rationale": sections.get("rationale"), **front, "content": advice}, "")
