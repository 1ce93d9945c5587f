"""Grouping guidelines into the topic files that an agent opens when it needs them."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from textwrap import shorten

from memdose_dosing.exporters.markup import bullets, one_line, paragraphs, section
from memdose_dosing.exporters.material import Material, most_that_fit
from memdose_dosing.exporters.ownership import GENERATED
from memdose_dosing.guideline import Guideline

MAX_TOPICS = 40
"""The list of topics is always loaded, so the smallest are pooled beyond this."""
_POOL = "other-tools"
_KINDS = {
    "strategy": "Planning a task",
    "recovery": "Recovering from an error",
    "optimisation": "Saving steps and tokens",
}


@dataclass(frozen=True, slots=True)
class Topic:
    name: str
    """Safe as a file's name."""
    about: str
    guidelines: Sequence[Guideline]


def split(
    material: Material, fits: Callable[[Sequence[Guideline]], bool]
) -> tuple[Sequence[Guideline], list[Topic]]:
    """What is always loaded, and the topics, which also take what did not fit there."""
    always = most_that_fit(material.always, fits)
    kept = {guideline.id for guideline in always}
    rest = [g for g in (*material.always, *material.on_demand) if g.id not in kept]
    sizes = Counter(map(_topic_name, rest))
    own_file = {name for name, _ in sizes.most_common(MAX_TOPICS - 1)}
    groups = defaultdict(list)
    for guideline in rest:
        name = _topic_name(guideline)
        groups[name if name in own_file else _POOL].append(guideline)
    return always, [Topic(name, _about(groups[name]), groups[name]) for name in sorted(groups)]


def members(topics: Sequence[Topic]) -> list[Guideline]:
    return [guideline for topic in topics for guideline in topic.guidelines]


def topic_list(topics: Sequence[Topic], folder: str) -> str:
    lines = [f"- [{t.name}]({folder}/{t.name}.md): {one_line(t.about)}" for t in topics]
    return section("Read a topic's file before work that it covers:", "\n".join(lines))


def topic_page(topic: Topic) -> str:
    return paragraphs(GENERATED, f"# {one_line(topic.about)}", bullets(topic.guidelines))


def slug(text: str) -> str:
    return re.sub("[^a-z0-9]+", "-", text.lower())[:60].strip("-")


def _topic_name(guideline: Guideline) -> str:
    """Its tool or, for a dotted name, the tool's module; without a tool, its kind."""
    tool = guideline.tools[0] if guideline.tools else ""
    return slug(tool.rpartition(".")[0] or tool) or guideline.kind


def _about(guidelines: Sequence[Guideline]) -> str:
    tools = sorted({tool for guideline in guidelines for tool in guideline.tools})
    if tools:
        return shorten(f"Using {', '.join(tools)}", 240, placeholder=" and others")
    conditions = "; ".join(dict.fromkeys(g.when.rstrip(".") for g in guidelines if g.when))
    return shorten(
        f"{_KINDS[guidelines[0].kind]}: {conditions}".rstrip(": "), 240, placeholder=" ..."
    )
