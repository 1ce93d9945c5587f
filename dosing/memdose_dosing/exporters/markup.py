"""Guidelines as Markdown that stays text, whatever they contain."""

import json
import re
from collections.abc import Sequence

from memdose_dosing.guideline import Guideline
from memdose_dosing.render import render_line

TITLE = "Learned guidelines"

# HTML, images, and the `@path` by which Claude Code and Cursor pull in a file, outside code.
_ACTIVE = re.compile(
    r"(?P<code>(?<![`\\])(`+)[^`\n]+\2(?!`))|\\*(?:<(?=[a-zA-Z/!?])|(?<=!)\[|(?<![\w.])@(?=\S))"
)


def escaped(text: str) -> str:
    text = text.replace("<!-- memdose", "&lt;!-- memdose")
    return _ACTIVE.sub(lambda m: m["code"] or f"{m[0][:-1] * 2}\\{m[0][-1]}", text)


def one_line(text: str) -> str:
    return escaped(" ".join(text.split()))


def bullet(guideline: Guideline) -> str:
    """Later lines are indented, so that none can leave the list item."""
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
    """JSON strings are valid YAML. Some readers end the front matter at any `---`."""

    def value(field: str | bool) -> str:
        if isinstance(field, str):
            field = re.sub("-{3,}", "-", "".join(c if c.isprintable() else " " for c in field))
            if re.fullmatch(r"(?:[a-z]+(?:-[a-z0-9]+)+)?", field):
                return field
        return json.dumps(field, ensure_ascii=False)

    return "\n".join(["---", *(f"{k}: {value(v)}".rstrip() for k, v in fields.items()), "---"])
