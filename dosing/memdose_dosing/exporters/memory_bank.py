"""A memory bank: what holds now (rules and topics), in what order it came, and why."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from textwrap import shorten

from memdose_dosing.digest import digest
from memdose_dosing.exporters.markup import bullet, one_line, paragraphs, section
from memdose_dosing.exporters.material import Files, Material
from memdose_dosing.exporters.ownership import GENERATED, leftovers, whole_files
from memdose_dosing.exporters.topics import members, slug, split, topic_list
from memdose_dosing.guideline import Guideline
from memdose_dosing.tokens import estimate_tokens

_ALWAYS_TOKENS = 10_000
_INDEX_TOKENS = 4_000  # the most that the list of topics can take

_GUIDE = """\
Always load this file and [the rules](rules.md). Open the others only when you need them:

- [Timeline](timeline.md): the order in which the guidelines came.
- [Why](why.md): the evidence for each guideline."""


def memory_bank(material: Material, output: Path) -> Files:
    room = _ALWAYS_TOKENS - _INDEX_TOKENS
    always, topics = split(material, lambda some: estimate_tokens(_linked(some, "why.md")) <= room)
    everything = [*always, *members(topics)]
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
    return Files(whole_files(texts), always, members(topics), limit, obsolete)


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
