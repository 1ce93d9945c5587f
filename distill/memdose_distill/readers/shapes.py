"""What calls, results and words look like. Dialects differ in names, and seldom in more."""

import json
import re
from functools import lru_cache
from typing import Any, Literal

from memdose_distill.readers.fields import Json, as_map, first, has, label, parsed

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
    name = item.get("type") or first(item, "part_kind", "message_type", "event_type", "kind")
    return name if isinstance(name, str) else ""


@lru_cache(maxsize=4096)
def _kind_named(type: str) -> Kind:
    name = re.sub(r"_(?:message|event|item|block|content)$", "", snake(type))
    if _RESULT.fullmatch(name):
        return "result"
    return "call" if _CALL.fullmatch(name) else "unspoken" if _UNSPOKEN.fullmatch(name) else ""


def kind_of(item: Json) -> Kind:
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


def flat(item: Json) -> Json:
    """A call or a result with its fields at the top, wherever they were nested."""
    if "value" in item and has(inner := parsed(item["value"]), "name", "arguments"):
        return {**item, **inner, "value": None}  # LLaMA-Factory
    if len(item) == 1 and (name := next(iter(item))).endswith("ToolCall"):  # Cursor
        return {"name": name.removesuffix("ToolCall"), **as_map(item[name])}
    if _HOLDERS.isdisjoint(item):
        return item
    fields = dict(item)
    for key, inner in item.items():
        if key in _HOLDERS and isinstance(inner, dict):
            fields |= {key: None} | {k: v for k, v in flat(inner).items() if v is not None}
    return fields


def text_of(content: Any) -> str:
    """The words in a string, a block or a list of blocks. Other data is kept as JSON."""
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
