"""The final answer in a model's reply, and the plain schema that asks for it."""

import json
import re
from collections.abc import Collection
from typing import Any

from distill.gateway.errors import ModelError

_THOUGHT = "(?:think|thinking|thought|reasoning|analysis|scratchpad)"
_LANDMARK = re.compile(
    rf"(?P<thinks><{_THOUGHT}>|\[THINK\]|<\|channel\|>analysis)"
    rf"|(?P<answers></{_THOUGHT}>|\[/THINK\]|<\|channel\|>final)"
    r"|\{\s*[\"}]|\[\s*\{",
    re.IGNORECASE,
)
_SECOND_THOUGHTS = re.compile(
    r"(?:^|[.!?]\s)\W*(?:(?:no|but|oh)\W+wait|wait[,.!:]|actually|hmm|on (?:second|reflection)"
    r"|scratch that|(?:no\W+)?that(?:'s| is| was) (?:wrong|backwards|not right|(?:only )?a draft)"
    r"|let me (?:re|try|fix|correct))",
    re.IGNORECASE | re.MULTILINE,
)


class BadReply(ModelError):
    """The provider answered, but not with what was asked for."""


class CutOff(BadReply):
    """The reply ends before it is whole."""


def json_in(text: str, fields: Collection[str] = ()) -> Any:
    """The last JSON object (with one of `fields`, if any) or list of objects, after all thinking.

    What came before it is a draft. A broken answer is never repaired, nor replaced by a draft.
    """
    if re.fullmatch(r"(?s)(?:.*</\w+>)?\s*(?:```\w*)?\s*\[\s*\]\s*(?:```)?\s*", text):
        return []
    nothing = "the reply holds no JSON" + "".join(f" with '{name}'" for name in list(fields)[:1])
    answer, problem, thinking, position, end = None, nothing, False, 0, 0
    while mark := _LANDMARK.search(text, position):
        position = mark.end()
        if mark.lastgroup:
            if mark["answers"]:
                answer, problem = None, nothing
            thinking = bool(mark["thinks"])
            continue
        try:
            value, position = json.JSONDecoder(strict=False).raw_decode(text, mark.start())
        except (ValueError, RecursionError):
            if mark[0][0] == "[" or text.startswith(tuple(fields) or "", position):
                answer, problem = None, "the reply's JSON is broken or unfinished"
            continue
        if isinstance(value, dict):
            answers = bool(value.keys() & fields) if fields else problem == nothing
        else:  # after a broken opening, a list is the inside of it
            answers = problem == nothing and not isinstance(answer, dict)
        if answers:
            answer, end = value, position
    if thinking:
        raise BadReply("the reply ends while the model is still thinking")
    if answer is None:
        raise BadReply(problem)
    if _SECOND_THOUGHTS.search(text[end:]):
        raise BadReply("the reply withdraws its answer, and gives no other")
    return answer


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
