"""Recognise calls, results, text and tool definitions. Dialects differ mostly in names."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

from memdose_dosing.dialects.fields import (
    Json,
    as_dict,
    dig,
    first,
    has,
    label,
    parse_json,
    storable,
)

Kind = Literal["call", "result", "unspoken", ""]

CALL_ID = (
    *("call_id", "tool_call_id", "tool_use_id", "toolCallId", "toolUseId", "toolUseID"),
    *("callID", "callId", "tool_id", "toolId"),
)
NAME = ("name", "function", "toolName", "tool_name", "function_name", "tool", "tool.name")
ARGUMENTS = (
    *("arguments", "args", "input", "parameters", "action", "code", "queries", "params"),
    *("kwargs", "tool_input", "toolInput", "toolArgs", "tool_args", "argsText", "argumentsText"),
    *("action_input", "rawInput", "tool.args"),
)
OUTPUT = (
    *("content", "output", "response", "result", "parts", "contents", "value", "text", "outputs"),
    *("results", "tool_return", "return_value", "resultText", "tool_output", "tool_response"),
    *("observation", "rawOutput", "stdout"),
)
_CALL_HOLDERS = ("functionCall", "function_call", "toolUse", "tool_use", "toolCall", "tool_call")
_RESULT_HOLDERS = ("functionResponse", "function_response", "toolResult", "tool_result")
_HOLDERS = frozenset(
    (*_CALL_HOLDERS, *_RESULT_HOLDERS, "function", "custom", "toolInvocation", "state", "run")
) | {"data", "payload", "raw_item"}
_CALL = re.compile(
    r".*_call|dynamic_tool|(?:.*_)?(?:tool|function)(?:_call|_execution)?"
    r"_(?:use|request|invocation|start|started|begin)"
)
_RESULT = re.compile(
    r"retry_prompt|.*_call_output|(?:.*_)?(?:tool|function)(?:_call|_use|_search|_execution)?"
    r"_(?:result|response|return|output|error|execution|end|complete|completed|failed)"
)
_UNSPOKEN = re.compile(
    r"(?:redacted_)?thinking|think|reasoning|item_reference|compaction|step_(?:start|finish)"
    r"|snapshot|patch|finish|source_(?:url|document)"
)
_MEDIA = ("image", "audio", "file", "document", "video", "blob")


@lru_cache(maxsize=4096)
def snake(name: str) -> str:
    """`Task ID`, `taskId` and `task-id` are all `task_id`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\s./-]+", "_", name.strip()).lower()


def type_of(item: Json) -> str:
    """Give an item's type, under whichever key its dialect uses."""
    name = item.get("type") or first(item, "part_kind", "message_type", "event_type", "kind")
    return name if isinstance(name, str) else ""


@lru_cache(maxsize=4096)
def _kind_named(type: str) -> Kind:
    name = re.sub(r"_(?:message|event|item|block|content)$", "", snake(type))
    if _RESULT.fullmatch(name):
        return "result"
    return "call" if _CALL.fullmatch(name) else "unspoken" if _UNSPOKEN.fullmatch(name) else ""


def kind_of(item: Json) -> Kind:
    """Say whether an item is a call, a result, something never said (reasoning) or else ""."""
    type = type_of(item)
    if type.startswith("tool") and ("state" in item or (type == "tool" and "input" in item)):
        return "call"  # a part that holds its own result, as OpenCode's and Vercel's do
    if type == "function" and has(item.get("function"), "arguments"):
        return "call"
    if "request" in type and has(item.get("tool_call"), "name"):  # one that waited for approval
        return "call"
    if type or "role" in item:
        return _kind_named(type)
    if first(item, *_CALL_HOLDERS):
        return "call"
    return "result" if first(item, *_RESULT_HOLDERS) else ""


def flatten(item: Json) -> Json:
    """Bring the fields of a call or a result to the top, wherever they were nested."""
    if "value" in item and has(inner := parse_json(item["value"]), "name", "arguments"):
        return {**item, **inner, "value": None}  # LLaMA-Factory
    if len(item) == 1 and (name := next(iter(item))).endswith("ToolCall"):  # Cursor
        return {"name": name.removesuffix("ToolCall"), **as_dict(item[name])}
    if _HOLDERS.isdisjoint(item):
        return item
    fields = dict(item)
    for key, inner in item.items():
        if key in _HOLDERS and isinstance(inner, dict):
            fields |= {key: None} | {k: v for k, v in flatten(inner).items() if v is not None}
    return fields


def text_of(content: Any) -> str:
    """Give the text of a string, a block or a list of blocks. Other data becomes JSON."""
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list) and all(isinstance(b, str) or is_block(b) for b in content):
        return "\n".join(filter(None, map(text_of, content))) if content else "[]"
    if not is_block(content):
        return json.dumps(content, ensure_ascii=False, default=str)
    type = type_of(content)
    if _kind_named(type) == "unspoken" or content.get("thought") is True:
        return ""
    words = first(content, "text", "content", "value", "refusal") or first(
        content.get("data"), "text"
    )
    if any(medium in type for medium in _MEDIA):
        return f"[{type}]"
    if words is None and content.keys().isdisjoint(OUTPUT):  # its words are under another key
        words = {key: item for key, item in content.items() if key != "type" and item} or None
    return text_of(words)


def is_block(value: Any) -> bool:
    """Say whether a value is a content block: text, reasoning or a medium."""
    if not isinstance(value, dict):
        return False
    type = label(type_of(value))
    if type in ("text", "input_text", "output_text", "refusal", "error-text", "user-prompt"):
        return True
    if _kind_named(type) == "unspoken":
        return True
    if any(medium in type for medium in _MEDIA):
        carriers = ("source", "image_url", "image", "data", "input_audio", "file", "file_data")
        return any(key in value for key in (*carriers, "file_id", "audio", "mime_type", "url"))
    spoken = {key for key, item in value.items() if item is not None}
    return "text" in spoken and spoken <= {
        "text",
        "thought",
        "thought_signature",
        "thoughtSignature",
    }


def field_name(name: str) -> str:
    """`Task ID`, `taskId` and `task-id` are all `task_id`. A dot belongs to a path, and stays."""
    return ".".join(map(snake, name.split("."))) if "." in name else snake(name)


# The tools that an agent was offered, in any provider's or framework's spelling.

_SCHEMA = (
    *("parameters", "input_schema", "inputSchema", "parametersJsonSchema"),
    *("parameters_json_schema", "params_json_schema", "args_schema"),
)
_GROUPS = ("functionDeclarations", "function_declarations", "tools")


def tools_in(listed: Any) -> dict[str, Any]:
    """Give each offered tool's JSON schema with its description, or the description alone."""
    listed = parse_json(listed)
    if isinstance(listed, dict):
        return {
            label(name): storable(tool) if isinstance(tool, dict | str) else ""
            for name, tool in listed.items()
        }
    tools: dict[str, Any] = {}
    for item in map(parse_json, listed if isinstance(listed, list) else ()):
        tool = as_dict(first(item, "function", "toolSpec", "custom") or item)
        if group := first(tool, *_GROUPS):
            tools |= tools_in(group)
        elif name := label(tool.get("name") or item):
            schema, about = (
                as_dict(parse_json(first(tool, *_SCHEMA))),
                label(tool.get("description")),
            )
            described = schema | {"description": about} if about else schema
            tools[name] = storable(described) if schema else about
    return tools


# Finds calls and results by their shape, in the parts of a log that no reader took.

_HOLDS_CALLS = re.compile(
    r"(?:tool|function)[_. -]?(?:call|use|invocation)s?$|tool_calls\.\d", re.I
)
# Calls that were on offer, or due, or shown as an example, are not calls that were made.
_NOT_MADE = re.compile(
    r"expect|ground|gold|target|answer$|reference|criteria|reward|schema|definition|example"
    r"|^(?:tools|functions|info|tasks|config|tool_choice|additional_kwargs|raw_data)$",
    re.IGNORECASE,
)
_OF_CALLS = re.compile(r"tool|call|action|invocation", re.IGNORECASE)
_ENDING = re.compile(r"exit_?code|return_?code|stdout|output", re.IGNORECASE)
_DEEPEST = 12


@dataclass(frozen=True, slots=True)
class Unparsed:
    """A call or a result that lies where no reader looks."""

    kind: str
    under: str
    """The key that it was found under."""
    id: str = ""
    tool: str = ""
    arguments: str = ""


def canonical_json(arguments: Any) -> str:
    """Write arguments so that equal ones are equal as text."""
    return json.dumps(parse_json(arguments) or {}, sort_keys=True, default=str)


def find_unparsed(value: Any, under: str, depth: int = 0) -> Iterator[Unparsed]:
    """Search a value for calls and results. `under` is the key that it lies under."""
    value = parse_json(value)
    if depth > _DEEPEST or dig(value, "requestor") == "user":  # tau2's simulated user
        return
    if isinstance(value, list):
        for item in value:
            yield from find_unparsed(item, under, depth + 1)
    elif isinstance(value, dict) and (entry := _as_unparsed(value, under)):
        yield entry
    elif isinstance(value, dict):
        quoted = value.get("role") in ("user", "system")  # JSON in a prompt is an example
        for key, item in value.items():
            if not item or _NOT_MADE.search(key := str(key)) or (quoted and isinstance(item, str)):
                continue
            found = list(find_unparsed(item, key, depth + 1))
            if not found and _HOLDS_CALLS.search(key) and _has_words(parse_json(item), "." in key):
                found = [Unparsed("call", key, arguments=canonical_json(item))]
            yield from found


def _has_words(value: Any, nested: bool) -> bool:
    """Unlike a count of calls, or a setting such as `function_call: auto`."""
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return any(_has_words(item, nested=True) for item in items)
    return nested and isinstance(value, str)


def _as_unparsed(item: dict[str, Any], under: str) -> Unparsed | None:
    fields, kind = flatten(item), kind_of(item)
    id, tool = label(first(fields, *CALL_ID)), label(first(fields, *NAME))
    arguments, output = parse_json(first(fields, *ARGUMENTS)), first(fields, *OUTPUT)
    if dig(arguments, "properties") is not None or dig(arguments, "type") == "object":
        return None  # a tool's definition
    if not tool and "observation" in fields and (action := label(fields.get("action"))):
        return Unparsed("call", under, tool=action)
    if "command" in fields and not tool and any(map(_ENDING.fullmatch, fields)):
        return Unparsed("call", under, id or label(fields.get("id")), "a command")
    any_id = id or label(fields.get("id"))
    if kind == "result" or fields.get("role") == "tool" or (id and output and not arguments):
        return Unparsed("result", under, any_id, tool, canonical_json(output)[:200])
    # Spans, models and scorers have a name and an input too.
    telling = "name" not in fields or "arguments" in fields or bool(_OF_CALLS.search(under))
    telling = telling or ("args" in fields and bool(any_id or output))
    named = tool and isinstance(arguments, dict) and telling
    if named or ((id or kind == "call") and (tool or arguments)):
        return Unparsed("call", under, any_id, tool, canonical_json(arguments))
    return None
