"""An Agent Skill: SKILL.md, and topic files under references/."""

import re
from pathlib import Path
from textwrap import shorten

from memdose_dosing.errors import InputError
from memdose_dosing.exporters.markup import TITLE, bullets, comment, front_matter, paragraphs
from memdose_dosing.exporters.material import Files, Material
from memdose_dosing.exporters.ownership import GENERATED, leftovers, whole_files
from memdose_dosing.exporters.topics import MAX_TOPICS, members, slug, split, topic_list, topic_page

_LINES = 500
_FRAME_LINES = 20 + MAX_TOPICS
_DESCRIPTION_CHARACTERS = 1024


def skill(material: Material, output: Path) -> Files:
    folder = output.parent if output.name == "SKILL.md" else output
    name = folder.resolve().name
    if len(name) > 64 or not re.fullmatch("[a-z0-9]+(-[a-z0-9]+)*", name):
        raise InputError(
            f"--output {output}: a skill is named after its folder, with at most 64 of a-z, 0-9 "
            f"and single inner hyphens. Try {slug(name) or 'guidelines'}."
        )
    always, topics = split(material, lambda some: bullets(some).count("\n") < _LINES - _FRAME_LINES)
    tools = sorted({tool for g in (*always, *members(topics)) for tool in g.tools})
    description = (
        "Guidelines learned from this agent's earlier runs. Use before starting a task, and after "
        f"a tool call fails.{' Covers ' + ', '.join(tools) + '.' if tools else ''}"
    )
    page = paragraphs(
        front_matter(name=name, description=shorten(description, _DESCRIPTION_CHARACTERS)),
        GENERATED,
        comment(material.provenance),
        f"# {TITLE}",
        bullets(always),
        topic_list(topics, "references"),
    )
    references = {folder / "references" / f"{t.name}.md": topic_page(t) for t in topics}
    return Files(
        whole_files({folder / "SKILL.md": page} | references),
        always,
        members(topics),
        f"a skill's {_LINES} lines",
        leftovers(folder / "references", "*.md", references),
    )
