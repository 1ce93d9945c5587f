"""altk-evolve's guidelines: entities in JSON, or one to a Markdown file."""

import re
from collections.abc import Mapping
from typing import Any

from distill.importers.item import Item, Skip, kind_named

_RECORDED = ("id", "category", "rationale", "support", "evidence", "source_task_id", "agent")
_NOT_ADVICE = re.compile(r"^## +(Rationale|Used by|Sources|Related)[ \t]*$", re.I | re.MULTILINE)


def read_entity(entity: Mapping[str, Any], where: str) -> Item | Skip:
    if str(entity.get("type") or "guideline").lower() not in ("guideline", "tip"):
        return Skip(where, f"it is a {entity['type']}, not a guideline")
    metadata = entity.get("metadata")
    fields = (metadata if isinstance(metadata, dict) else {}) | dict(entity)
    if not isinstance(text := fields.get("content"), str):
        return Skip(where, "its `content` is not text")
    return Item(
        where=where,
        text=text,
        when=str(fields.get("trigger") or ""),
        kind=kind_named(fields.get("category")),
        recorded={key: fields[key] for key in _RECORDED if fields.get(key) is not None},
    )


def is_entity_page(front: Mapping[str, str]) -> bool:
    # Windsurf's rule files have a `trigger` too, which is one word such as `always_on`.
    return front.get("type") == "guideline" or " " in front.get("trigger", "")


def read_entity_page(front: Mapping[str, str], body: str) -> Item | Skip:
    advice, *rest = _NOT_ADVICE.split(body)
    sections = {
        name.lower(): text.strip() for name, text in zip(rest[::2], rest[1::2], strict=True)
    }
    advice = advice.strip()
    if title := re.match(r"# +(.+)\s*", advice):  # it states the advice that the body details
        advice = f"{title[1].strip().rstrip('.')}. {advice[title.end() :]}"
    return read_entity({"rationale": sections.get("rationale"), **front, "content": advice}, "")
