"""Cursor rules: one that always applies, and beside it one for each topic, asked for by need."""

import glob
from pathlib import Path

from memdose_dosing.errors import InputError
from memdose_dosing.exporters.markup import (
    TITLE,
    bullets,
    comment,
    front_matter,
    paragraphs,
    section,
)
from memdose_dosing.exporters.material import Files, Material, located
from memdose_dosing.exporters.ownership import GENERATED, leftovers, whole_files
from memdose_dosing.exporters.topics import members, split, topic_page

_LINES = 500
_FRAME_LINES = 15


def cursor(material: Material, output: Path) -> Files:
    path = located(output, ".cursor/rules/memdose.mdc")
    if path.suffix != ".mdc":
        raise InputError(f"--output {output}: give a folder, or a file that ends in .mdc.")
    always, topics = split(material, lambda some: bullets(some).count("\n") < _LINES - _FRAME_LINES)
    texts = {
        path: paragraphs(
            front_matter(description=TITLE, globs="", alwaysApply=True),
            GENERATED,
            comment(material.provenance),
            section(f"# {TITLE}", bullets(always)),
        )
    }
    for topic in topics:
        head = front_matter(description=topic.about, globs="", alwaysApply=False)
        texts[path.with_suffix(f".{topic.name}.mdc")] = f"{head}\n\n{topic_page(topic)}"
    obsolete = leftovers(path.parent, f"{glob.escape(path.stem)}.*.mdc", texts)
    return Files(whole_files(texts), always, members(topics), f"a rule's {_LINES} lines", obsolete)
