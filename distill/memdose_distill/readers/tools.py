"""The tools that an agent was offered, in any provider's or framework's spelling."""

from typing import Any

from memdose_distill.readers.fields import as_map, first, label, parsed, storable

_SCHEMA = (
    *("parameters", "input_schema", "inputSchema", "parametersJsonSchema"),
    *("parameters_json_schema", "params_json_schema", "args_schema"),
)
_GROUPS = ("functionDeclarations", "function_declarations", "tools")


def tools_in(listed: Any) -> dict[str, Any]:
    """Each tool's JSON schema with its description inside, or else its description alone."""
    listed = parsed(listed)
    if isinstance(listed, dict):
        return {
            label(name): storable(tool) if isinstance(tool, dict | str) else ""
            for name, tool in listed.items()
        }
    tools: dict[str, Any] = {}
    for item in map(parsed, listed if isinstance(listed, list) else ()):
        tool = as_map(first(item, "function", "toolSpec", "custom") or item)
        if group := first(tool, *_GROUPS):
            tools |= tools_in(group)
        elif name := label(tool.get("name") or item):
            schema, about = as_map(parsed(first(tool, *_SCHEMA))), label(tool.get("description"))
            described = schema | {"description": about} if about else schema
            tools[name] = storable(described) if schema else about
    return tools
