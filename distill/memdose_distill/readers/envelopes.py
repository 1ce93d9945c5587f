"""A result out of the JSON that a protocol or a harness wrapped it in."""

import re
from typing import Any

from memdose_distill.readers.fields import dig, first, has, maps, parsed
from memdose_distill.readers.shapes import text_of

_TRANSPORT = re.compile(r"""[\[\s]*\{\s*"(?:type|text|name|tool_call_id|content|query)":""")
_PAYLOAD = ("error", "content", "output", "result", "llmContent")
_FRAME = {
    *_PAYLOAD,
    *("name", "tool_call_id", "isError", "is_error", "structuredContent", "structured_content"),
    *("detailedContent", "display", "message", "extras", "_meta", "meta"),
}


def unwrapped(text: str, by_harness: bool) -> str:
    """What the tool said. Only a harness that wraps every result is believed about `{"output"}`."""
    if not (_TRANSPORT.match(text) or (by_harness and text.startswith("{"))):
        return text
    value = parsed(text)
    items = value if isinstance(value, list) else [value]
    if all(dig(item, "type") == "text" and has(item, "text") for item in items):  # MCP
        return unwrapped(text_of(items), by_harness=False)
    if all(has(item, "query", "success") for item in items):  # Cline's SDK
        failed = [item for item in items if item["success"] is False]
        return "\n".join(_payload(item) for item in failed) or text
    if isinstance(value, dict) and _FRAME.issuperset(value):
        hermes, mcp = (
            has(value, "name", "content"),
            has(value, "isError") and maps(value.get("content")),
        )
        if (hermes or mcp or by_harness) and first(value, *_PAYLOAD, "message") is not None:
            return unwrapped(_payload(value), by_harness=False)
    return text


def _payload(envelope: dict[str, Any]) -> str:
    parts = (envelope.get(key) for key in (*_PAYLOAD, "message"))
    return "\n".join(text_of(part) for part in parts if part and part is not True)
