"""Reads JSON: skillbooks, altk-evolve's libraries, packs, and plain lists of texts or objects."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from memdose_distill.importers import ace, evolve
from memdose_distill.importers.records import Candidate, Skipped, kind_from_label
from memdose_distill.readers.files import BadFile
from memdose_dosing.records import DELIVERED

_SPACE = re.compile(r"[\s\ufeff\x1a]*")
_LIST_KEYS = ("entities", "guidelines", "tips", "rules", "lessons")
_UNKNOWN_FORMAT = (
    "it is JSON, but no playbook, skillbook, altk-evolve library, pack or list of guidelines"
)
_DECODER = json.JSONDecoder(
    strict=False,
    parse_constant=lambda name: None,
    parse_float=lambda digits: number if math.isfinite(number := float(digits)) else None,
)


def read_json(text: str, path: Path | None) -> Iterator[Candidate | Skipped]:
    """Recognise the format from the content, and read it. Raises `BadFile` for other JSON."""
    values = list(_json_values(text))
    document = values[0] if len(values) == 1 else values
    if isinstance(document, dict):
        if document.get("format") == "memdose-pack":
            return _read_pack(path)
        if isinstance(skills := ace.skills_of(document), dict | list):
            return ace.read_skillbook(skills)
        lists = [document[key] for key in _LIST_KEYS if isinstance(document.get(key), list)]
        if not lists and not {"text", "content"} & set(document):
            raise BadFile(_UNKNOWN_FORMAT)
        document = [item for items in lists for item in items] if lists else [document]
    if not isinstance(document, list):
        raise BadFile(_UNKNOWN_FORMAT)
    return (_read_item(item, f"item {number}") for number, item in enumerate(document, 1))


def _json_values(text: str) -> Iterator[Any]:
    """Yield the one value of a JSON file, or each value of JSON Lines."""
    at = 0
    while (gap := _SPACE.match(text, at)) and gap.end() < len(text):
        try:
            value, at = _DECODER.raw_decode(text, gap.end())
        except json.JSONDecodeError as error:
            raise BadFile(f"line {error.lineno} is not valid JSON ({error.msg})") from None
        except (ValueError, RecursionError):
            raise BadFile("its JSON is nested too deeply, or holds a huge number") from None
        yield value


def _read_item(item: Any, where: str) -> Candidate | Skipped:
    if isinstance(item, str):
        return Candidate(where=where, text=item)
    if not isinstance(item, Mapping):
        return Skipped(where, "it is neither text nor an object")
    if "role" in item or "messages" in item:
        return Skipped(where, "it is part of a run, which `memdose mine` reads")
    if "content" in item:
        return evolve.read_entity(item, where)
    if not isinstance(text := item.get("text"), str):
        return Skipped(where, "it has no `text` or `content`")
    if item.get("private") or item.get("status", "active") not in DELIVERED:
        return Skipped(where, f"it is {'private' if item.get('private') else item['status']}")
    return Candidate(
        where=where,
        text=text,
        when=str(item.get("when") or ""),
        kind=kind_from_label(item.get("kind")),
        recorded={key: item[key] for key in ("id", "confidence", "support") if key in item},
    )


def _read_pack(path: Path | None) -> Iterator[Candidate]:
    from memdose_dosing.pack_file import read_pack

    if path is None:
        raise BadFile("a pack is imported from its file")
    for guideline in read_pack(path).guidelines:
        facts = asdict(guideline)
        kept = ("id", "status", "confidence", "support", "against", "origins", "scope")
        yield Candidate(
            where=guideline.id,
            text=guideline.text,
            when=guideline.when,
            kind=guideline.kind,
            tools=guideline.tools,
            recorded={key: facts[key] for key in (*kept, "withheld_from")},
        )
