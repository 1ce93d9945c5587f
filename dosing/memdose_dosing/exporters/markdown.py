"""Guidelines as Markdown that stays text whatever they contain, and their grouping into topics."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from textwrap import shorten

from memdose_dosing.exporters.protocol import GENERATED, Material, most_that_fit
from memdose_dosing.records import Guideline
from memdose_dosing.render import render_line

TITLE = "Learned guidelines"

# HTML, images, and the `@path` by which Claude Code and Cursor pull in a file, outside code.
_ACTIVE = re.compile(
    r"(?P<code>(?<![`\\])(`+)[^`\n]+\2(?!`))|\\*(?:<(?=[a-zA-Z/!?])|(?<=!)\[|(?<![\w.])@(?=\S))"
)


def escaped(text: str) -> str:
    """Escape whatever Markdown or an agent would act on."""
    text = text.replace("<!-- memdose", "&lt;!-- memdose")
    return _ACTIVE.sub(lambda m: m["code"] or f"{m[0][:-1] * 2}\\{m[0][-1]}", text)


def one_line(text: str) -> str:
    return escaped(" ".join(text.split()))


def bullet(guideline: Guideline) -> str:
    """Write a guideline as a list item. Later lines are indented, so none can leave it."""
    first, *rest = escaped(render_line(guideline)).splitlines()
    return "\n".join([first, *(f"  {line}".rstrip() for line in rest)])


def bullets(guidelines: Sequence[Guideline]) -> str:
    return "\n".join(map(bullet, guidelines))


def section(heading: str, body: str) -> str:
    return f"{heading}\n\n{body}" if body else ""


def comment(text: str) -> str:
    return f"<!-- {' '.join(text.split()).replace('>', '&gt;').replace('<', '&lt;')} -->"


def paragraphs(*parts: str) -> str:
    return "\n\n".join(part for part in parts if part) + "\n"


def front_matter(**fields: str | bool) -> str:
    """Write YAML front matter. Values hold no `---`, at which some readers would end it."""

    def value(field: str | bool) -> str:
        if isinstance(field, str):
            field = re.sub("-{3,}", "-", "".join(c if c.isprintable() else " " for c in field))
            if re.fullmatch(r"(?:[a-z]+(?:-[a-z0-9]+)+)?", field):
                return field
        return json.dumps(field, ensure_ascii=False)

    return "\n".join(["---", *(f"{k}: {value(v)}".rstrip() for k, v in fields.items()), "---"])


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


def split_into_topics(
    material: Material, fits: Callable[[Sequence[Guideline]], bool]
) -> tuple[Sequence[Guideline], list[Topic]]:
    """Return what is always loaded, and the topics, which also take what did not fit there."""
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


def topic_guidelines(topics: Sequence[Topic]) -> list[Guideline]:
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
