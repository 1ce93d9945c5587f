"""The JSON in a model's reply, and the plain schema that asks for it."""

import json
import re
from typing import Any

from distill.gateway.errors import ModelError

_THINKING = re.compile(r"\A.*?</think>", re.DOTALL)
_OPENING = re.compile(r"\{\s*[\"}]|\[\s*[{\]]")


class BadReply(ModelError):
    """The provider answered, but not with what was asked for."""


class CutOff(BadReply):
    """The reply ends before it is whole."""


def json_in(text: str) -> Any:
    """The first JSON object or list, fenced or not. A broken one is never repaired."""
    if not _OPENING.match(text.lstrip()):
        text = _THINKING.sub("", text)
    fence = text.find("```json\n")
    opening = _OPENING.search(text, max(fence, 0))
    if opening is None:
        raise BadReply("the reply holds no JSON")
    try:
        return json.JSONDecoder(strict=False).raw_decode(text, opening.start())[0]
    except (ValueError, RecursionError):
        raise BadReply("the reply's JSON is broken or unfinished") from None


def plain_schema(node: Any, definitions: dict[str, Any] | None = None) -> Any:
    """A pydantic schema with no references, titles or defaults, and every field required.

    That is the form which OpenAI's strict mode, llama.cpp's grammars and the rest all take.
    """
    definitions = definitions or node.get("$defs", {})
    if "$ref" in node:
        return plain_schema(definitions[node["$ref"].rpartition("/")[2]], definitions)
    kept = ("type", "enum", "maxLength", "maxItems")
    schema = {key: node[key] for key in kept if key in node}
    if "items" in node:
        schema["items"] = plain_schema(node["items"], definitions)
    if "properties" in node:
        fields = {name: plain_schema(f, definitions) for name, f in node["properties"].items()}
        schema |= {"properties": fields, "required": list(fields), "additionalProperties": False}
    return schema
