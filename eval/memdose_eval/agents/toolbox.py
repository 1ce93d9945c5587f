"""The two ways in which a model is offered tools: natively, or as text under a grammar.

Either way the agent's history is OpenAI's, with tool calls and tool results, so that advice finds
its place in the same way under both.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from distill.gateway.conversation import Conversation

Message = dict[str, Any]

END = "end_turn"
DONE: Message = {"role": "assistant", "content": "Done."}


@dataclass(frozen=True, slots=True)
class Tool:
    name: str
    description: str
    parameters: Mapping[str, Any]
    """A JSON schema."""


class Toolbox(Protocol):
    name: str
    reply_tokens: int
    instructions: str
    """What the system prompt has to say about the tools."""

    def ask(self, talk: Conversation, messages: Sequence[Message], temperature: float) -> Message:
        """The model's next message. One without `tool_calls` ends its turn."""


def calling(number: int, name: str, arguments: str) -> Message:
    """A message with one call. Its id is nine letters and digits, as some providers demand."""
    call = {"name": name, "arguments": arguments}
    calls = [{"id": f"call{number:05}", "type": "function", "function": call}]
    return {"role": "assistant", "content": None, "tool_calls": calls}


class Native:
    name = "tools"
    reply_tokens = 2000
    instructions = "When the request is fully done, or cannot be, reply without calling a tool."

    def __init__(self, tools: Sequence[Tool]) -> None:
        self._schemas = [
            {
                "type": "function",
                "function": {
                    "name": t.name,
                    "description": t.description,
                    "parameters": t.parameters,
                },
            }
            for t in tools
        ]

    def ask(self, talk: Conversation, messages: Sequence[Message], temperature: float) -> Message:
        reply = talk.reply(
            messages, max_tokens=self.reply_tokens, temperature=temperature, tools=self._schemas
        )
        # Providers refuse a history with an empty message in it.
        return dict(reply.message) if reply.text or reply.tool_calls else DONE


class Grammar:
    """For small local models: signatures cost fewer tokens, and every reply is a valid call."""

    name = "tools-grammar"
    reply_tokens = 300

    def __init__(self, tools: Sequence[Tool]) -> None:
        self.instructions = (
            'Reply with one call, as {"name": "<tool>", "arguments": {...}}, and you will be shown '
            f"its result. Once the request is fully done, reply with {_written(END, '{}')}.\n\n"
            "# Tools\n\n" + "\n".join(map(_signature, tools))
        )
        ending = Tool(END, "", {"type": "object", "properties": {}})
        self._schema = {"anyOf": [_call_schema(tool) for tool in (*tools, ending)]}

    def ask(self, talk: Conversation, messages: Sequence[Message], temperature: float) -> Message:
        reply = talk.reply(
            [_as_text(message) for message in messages],
            max_tokens=self.reply_tokens,
            temperature=temperature,
            schema=self._schema,
        )
        try:
            call = json.loads(reply.text)
            name, arguments = call["name"], json.dumps(call["arguments"], ensure_ascii=False)
        except (ValueError, LookupError, TypeError):  # it ran into the limit: a bad step
            name, arguments = "unfinished_call", "{}"
        return DONE if name == END else calling(len(messages), name, arguments)


def _written(name: str, arguments: str) -> str:
    return f'{{"name": "{name}", "arguments": {arguments}}}'


def _as_text(message: Message) -> Message:
    if message["role"] == "tool":
        return {"role": "user", "content": f"Result: {message['content']}"}
    if message["role"] != "assistant":
        return message
    [call] = message.get("tool_calls") or calling(0, END, "{}")["tool_calls"]
    return {"role": "assistant", "content": _written(**call["function"])}


def _signature(tool: Tool) -> str:
    return f"{tool.name}: {tool.description.strip()}" + _parameters(tool.parameters, "\n  ")


def _parameters(schema: Mapping[str, Any], indent: str) -> str:
    lines = []
    for name, part in schema.get("properties", {}).items():
        facts = [part["type"] + (f" of {part['items']['type']}" if "items" in part else "")]
        if name not in schema.get("required", ()):
            facts.append(f"default {part['default']!r}" if "default" in part else "optional")
        line = f"{indent}{name} ({', '.join(facts)}): {part.get('description', '').strip()}"
        lines.append(line + _parameters(part, indent + "  "))
    return "".join(lines)


def _call_schema(tool: Tool) -> dict[str, Any]:
    arguments = {**tool.parameters, "additionalProperties": False}
    return {
        "type": "object",
        "properties": {"name": {"const": tool.name}, "arguments": arguments},
        "required": ["name", "arguments"],
        "additionalProperties": False,
    }
