"""The built-in exporters. Each is a function that follows the public `Exporter` protocol."""

import glob
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from textwrap import shorten

from memdose_dosing.errors import InputError
from memdose_dosing.exporters.markdown import (
    MAX_TOPICS,
    TITLE,
    bullet,
    bullets,
    comment,
    front_matter,
    one_line,
    paragraphs,
    section,
    slug,
    split_into_topics,
    topic_guidelines,
    topic_list,
    topic_page,
)
from memdose_dosing.exporters.protocol import (
    BLOCK_NOTE,
    GENERATED,
    Files,
    Material,
    existing,
    leftovers,
    located,
    most_that_fit,
    whole_files,
    with_block,
)
from memdose_dosing.records import Guideline
from memdose_dosing.storage import digest
from memdose_dosing.text import estimate_tokens

_CODEX_BYTES = 32 * 1024
_CLAUDE_LINES = 200
_COPILOT_CHARACTERS = 4000


def markdown(material: Material, output: Path) -> Files:
    """Draft a marked block in a Markdown file of any length."""
    return _marked_block(material, located(output, "guidelines.md"), lambda content: True, "")


def agents_md(material: Material, output: Path) -> Files:
    """Draft a marked block in AGENTS.md."""
    path = located(output, "AGENTS.md")
    limit = "the 32 KiB that Codex reads"
    return _marked_block(material, path, lambda content: len(content) <= _CODEX_BYTES, limit)


def claude(material: Material, output: Path) -> Files:
    """Draft a rule file for Claude Code."""
    # Not CLAUDE.md: a new one would hide the project's AGENTS.md.
    path = located(output, ".claude/rules/memdose.md")
    limit = f"the {_CLAUDE_LINES} lines advised for Claude Code"
    return _marked_block(
        material, path, lambda content: content.count(b"\n") < _CLAUDE_LINES, limit
    )


def copilot(material: Material, output: Path) -> Files:
    """Draft a marked block in Copilot's instructions."""
    path = located(output, ".github/copilot-instructions.md")
    draft = _marked_block(material, path, lambda content: True, "")
    size = len(draft.files[path].decode(errors="replace"))
    if size <= _COPILOT_CHARACTERS:
        return draft
    warning = (
        f"{path} has {size:,} characters, and Copilot may read only the first "
        f"{_COPILOT_CHARACTERS:,}. The least confident guidelines are last."
    )
    return replace(draft, warnings=[warning])


def _marked_block(
    material: Material, path: Path, fits: Callable[[bytes], bool], limit: str
) -> Files:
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


_SKILL_LINES = 500
_SKILL_FRAME_LINES = 20 + MAX_TOPICS
_DESCRIPTION_CHARACTERS = 1024


def skill(material: Material, output: Path) -> Files:
    """Draft an Agent Skill: SKILL.md, and topic files under references/."""
    folder = output.parent if output.name == "SKILL.md" else output
    name = folder.resolve().name
    if len(name) > 64 or not re.fullmatch("[a-z0-9]+(-[a-z0-9]+)*", name):
        raise InputError(
            f"--output {output}: a skill is named after its folder, with at most 64 of a-z, 0-9 "
            f"and single inner hyphens. Try {slug(name) or 'guidelines'}."
        )
    always, topics = split_into_topics(
        material, lambda some: bullets(some).count("\n") < _SKILL_LINES - _SKILL_FRAME_LINES
    )
    tools = sorted({tool for g in (*always, *topic_guidelines(topics)) for tool in g.tools})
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
        topic_guidelines(topics),
        f"a skill's {_SKILL_LINES} lines",
        leftovers(folder / "references", "*.md", references),
    )


_CURSOR_LINES = 500
_CURSOR_FRAME_LINES = 15


def cursor(material: Material, output: Path) -> Files:
    """Draft Cursor rules: one that always applies, and one for each topic."""
    path = located(output, ".cursor/rules/memdose.mdc")
    if path.suffix != ".mdc":
        raise InputError(f"--output {output}: give a folder, or a file that ends in .mdc.")
    always, topics = split_into_topics(
        material, lambda some: bullets(some).count("\n") < _CURSOR_LINES - _CURSOR_FRAME_LINES
    )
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
    return Files(
        whole_files(texts),
        always,
        topic_guidelines(topics),
        f"a rule's {_CURSOR_LINES} lines",
        obsolete,
    )


_ALWAYS_TOKENS = 10_000
_INDEX_TOKENS = 4_000  # the most that the list of topics can take

_GUIDE = """\
Always load this file and [the rules](rules.md). Open the others only when you need them:

- [Timeline](timeline.md): the order in which the guidelines came.
- [Why](why.md): the evidence for each guideline."""


def memory_bank(material: Material, output: Path) -> Files:
    """Draft a memory bank: the rules and topics, the order in which they came, and why."""
    room = _ALWAYS_TOKENS - _INDEX_TOKENS
    always, topics = split_into_topics(
        material, lambda some: estimate_tokens(_linked(some, "why.md")) <= room
    )
    everything = [*always, *topic_guidelines(topics)]
    pages = {
        "index.md": ["# Memory bank", one_line(material.provenance), _GUIDE],
        "rules.md": ["# Rules", _linked(always, "why.md") or "No guideline is always loaded."],
        "timeline.md": ["# Timeline", *_timeline(everything)],
        "why.md": ["# Why", *map(_why, everything)],
    }
    pages["index.md"].append(topic_list(topics, "topics"))
    for topic in topics:
        title = f"# {one_line(topic.about)}"
        pages[f"topics/{topic.name}.md"] = [title, _linked(topic.guidelines, "../why.md")]
    texts = {output / name: paragraphs(GENERATED, *parts) for name, parts in pages.items()}
    limit = f"the {_ALWAYS_TOKENS:,} tokens that a bank always loads"
    obsolete = leftovers(output / "topics", "*.md", texts)
    return Files(whole_files(texts), always, topic_guidelines(topics), limit, obsolete)


def _anchor(id: str) -> str:
    return id if slug(id) == id else f"{slug(id)}-{digest(id, length=6)}"


def _linked(guidelines: Sequence[Guideline], why: str) -> str:
    return "\n".join(f"{bullet(g)}\n  ([why]({why}#{_anchor(g.id)}))" for g in guidelines)


def _timeline(guidelines: Sequence[Guideline]) -> list[str]:
    def entry(guideline: Guideline) -> str:
        replaced = ", ".join(guideline.supersedes)
        text = shorten(guideline.text, 120) + (f" Replaces {replaced}." if replaced else "")
        return f"- [{_anchor(guideline.id)}](why.md#{_anchor(guideline.id)}): {one_line(text)}"

    ordered = sorted(guidelines, key=lambda g: (g.since, g.id))
    return [
        section(f"## Library version {version}", "\n".join(map(entry, group)))
        for version, group in groupby(ordered, key=lambda g: g.since)
    ]


def _why(guideline: Guideline) -> str:
    scope = guideline.scope
    marks = [mark for mark in ("pinned", "edited") if getattr(guideline, mark)]
    facts = {
        "Status": ", ".join([guideline.status, *marks]),
        "Confidence": f"{guideline.confidence:.2f}",
        "Scenarios": f"{guideline.support} for, {guideline.against} against",
        "Source": ", ".join(guideline.origins),
        "Learned from": ", ".join((*scope.agents, *scope.environments, *scope.models)),
        "In doubt": guideline.stale,
        "Supersedes": ", ".join(guideline.supersedes),
        "Conflicts with": ", ".join(guideline.conflicts),
        "Runs and steps": f"`memdose why {guideline.id}`",
    }
    lines = [f"  - {name}: {one_line(fact)}" for name, fact in facts.items() if fact]
    return section(f"## {_anchor(guideline.id)}", "\n".join([bullet(guideline), *lines]))
