"""Formats that are one block in a file which the user may write in too. None loads on demand."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from memdose_dosing.exporters.markup import TITLE, bullets, comment, paragraphs, section
from memdose_dosing.exporters.material import Files, Material, located, most_that_fit
from memdose_dosing.exporters.ownership import BLOCK_NOTE, existing, with_block
from memdose_dosing.guideline import Guideline

_CODEX_BYTES = 32 * 1024
_CLAUDE_LINES = 200
_COPILOT_CHARACTERS = 4000


def markdown(material: Material, output: Path) -> Files:
    return _block(material, located(output, "guidelines.md"), lambda content: True, "")


def agents_md(material: Material, output: Path) -> Files:
    path = located(output, "AGENTS.md")
    limit = "the 32 KiB that Codex reads"
    return _block(material, path, lambda content: len(content) <= _CODEX_BYTES, limit)


def claude(material: Material, output: Path) -> Files:
    # Not CLAUDE.md: a new one would hide the project's AGENTS.md.
    path = located(output, ".claude/rules/memdose.md")
    limit = f"the {_CLAUDE_LINES} lines advised for Claude Code"
    return _block(material, path, lambda content: content.count(b"\n") < _CLAUDE_LINES, limit)


def copilot(material: Material, output: Path) -> Files:
    path = located(output, ".github/copilot-instructions.md")
    draft = _block(material, path, lambda content: True, "")
    size = len(draft.files[path].decode(errors="replace"))
    if size <= _COPILOT_CHARACTERS:
        return draft
    warning = (
        f"{path} has {size:,} characters, and Copilot may read only the first "
        f"{_COPILOT_CHARACTERS:,}. The least confident guidelines are last."
    )
    return replace(draft, warnings=[warning])


def _block(material: Material, path: Path, fits: Callable[[bytes], bool], limit: str) -> Files:
    old = existing(path)

    def content(guidelines: Sequence[Guideline]) -> bytes:
        note = comment(f"{BLOCK_NOTE} {material.provenance}")
        return with_block(path, old, paragraphs(note, section(f"## {TITLE}", bullets(guidelines))))

    wanted = [*material.always, *material.own]
    users_words = _words(with_block(path, old, "").decode(errors="replace"))
    there = {g.id: g for g in wanted if g.imported_from and _as_written(g) in users_words}
    new = [guideline for guideline in wanted if guideline.id not in there]
    kept = most_that_fit(new, lambda guidelines: fits(content(guidelines)))
    return Files({path: content(kept)}, kept, limit=limit, already_there=[*there.values()])


def _as_written(guideline: Guideline) -> str:
    """Importing puts these words before a bullet that stood under a heading such as "Don't"."""
    return _words(guideline.text.removeprefix("Avoid this: "))


def _words(text: str) -> str:
    """Without markup and line breaks, which importing drops."""
    return " ".join(["", *re.findall(r"[^\W_]+", text.casefold()), ""])
