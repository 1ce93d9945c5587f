"""The tool-calling agent, and the two ways in which it offers tools to a model.

Either way its history is in OpenAI's form, with tool calls and tool results, so that advice is
placed in the same way under both.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from memdose_distill.llm.conversation import Conversation
from memdose_distill.llm.errors import ContextExceeded
from memdose_distill.records import Step
from memdose_dosing.checks import Call, is_warning
from memdose_eval.episodes import limits
from memdose_eval.episodes.jobs import JobChecks, warning_step

Message = dict[str, Any]

SYSTEM_PROMPT = """\
You carry out the user's requests by calling tools. Do all that the latest request asks, and \
nothing more. Nobody will answer a question or confirm a step. Never invent an id or any other \
value: take it from the conversation, or look it up with a tool. If a call gives an error, read \
it, mend the cause and try again."""

END_TURN = "end_turn"
DONE: Message = {"role": "assistant", "content": "Done."}


@dataclass(frozen=True, slots=True)
class Tool:
    name: str
    description: str
    parameters: Mapping[str, Any]
    """A JSON schema."""


@dataclass
class ToolAgent:
    """Asks the model, runs its calls and shows their results, until the model ends its turn."""

    system: str
    ask: Callable[[Sequence[Message]], Message]
    """Calls the model."""
    execute: Callable[[str, Mapping[str, Any]], Step]
    """Runs one tool call."""
    max_steps: int
    """The most replies in one turn."""
    checks: JobChecks | None = None
    steps: list[Step] = field(default_factory=list)
    warned_of: set[str] = field(default_factory=set)
    """The ids of the guidelines whose checks held a call or a reply."""
    _messages: list[Message] = field(default_factory=list)

    def replay(self, request: str, calls: Sequence[Step]) -> None:
        """Add a turn from the reference solution, as if the model had made these calls."""
        self._add_request(request)
        for call in calls:
            arguments_json = json.dumps(call.arguments, ensure_ascii=False)
            self._add_reply(
                tool_call_message(len(self._messages) + 1, call.tool, arguments_json),
                may_hold=False,
            )
        self._messages.append(DONE)

    def answer(self, request: str) -> bool:
        """Run one turn. Return whether the model ended it before its steps or context ran out."""
        self._add_request(request)
        for replies_left in reversed(range(self.max_steps)):
            try:
                reply = self.ask(self._shown_messages())
            except ContextExceeded:
                if len(self._messages) == 1:  # the opening alone is too large
                    raise
                return False
            if reply.get("content"):  # a turn that ends with no words has a step too, for replays
                self.steps.append(Step("agent", "" if reply is DONE else reply["content"]))
            # The last reply is never held, since the model could not repeat it.
            self._add_reply(reply, may_hold=replies_left > 0)
            if not reply.get("tool_calls"):
                if not (replies_left and (warning := self._warning(None))):
                    return True
                self._messages.append({"role": "user", "content": warning})
                self.steps.append(warning_step(warning))
        return False

    def _shown_messages(self) -> list[Message]:
        shown: list[Message] = [{"role": "system", "content": self.system}]
        for message in self._messages:
            if self.checks and message["role"] != "assistant" and is_warning(message["content"]):
                text = self.checks.as_shown(message["content"], reply=message["role"] == "user")
                shown.append(message | {"content": text})
            else:
                shown.append(message)
        return shown

    def _add_request(self, request: str) -> None:
        self._messages.append({"role": "user", "content": request})
        self.steps.append(Step("user", request))

    def _add_reply(self, reply: Message, may_hold: bool) -> None:
        self._messages.append(reply)
        for call in reply.get("tool_calls") or ():
            step = self._run_call(call, may_hold)
            self.steps.append(step)
            self._messages.append(
                {"role": "tool", "tool_call_id": call["id"], "content": step.text}
            )

    def _warning(self, call: Message | None) -> str:
        if self.checks is None:
            return ""
        warning = self.checks.test(self._messages, call)
        self.warned_of.update(warning.ids)
        return warning.text

    def _run_call(self, call: Message, may_hold: bool) -> Step:
        name = call["function"]["name"]
        try:
            arguments = json.loads(call["function"]["arguments"] or "{}")
        except (ValueError, RecursionError):
            arguments = None
        if not isinstance(arguments, dict):
            return Step("call", "Error: the arguments must be one JSON object.", name, error=True)
        if may_hold and name and (warning := self._warning(call)):
            return warning_step(warning, Call(name, arguments))
        return self.execute(name, arguments)


class ToolFormat(Protocol):
    """A way to offer tools to a model."""

    name: str
    reply_tokens: int
    instructions: str
    """What the system prompt has to say about the tools."""

    def ask(
        self, conversation: Conversation, messages: Sequence[Message], temperature: float
    ) -> Message:
        """Return the model's next message. One with no `tool_calls` ends its turn."""


def tool_call_message(number: int, name: str, arguments: str) -> Message:
    """Build a message with one call. Some providers demand an id of nine letters and digits."""
    call = {"name": name, "arguments": arguments}
    calls = [{"id": f"call{number:05}", "type": "function", "function": call}]
    return {"role": "assistant", "content": None, "tool_calls": calls}


class NativeTools:
    """Offers tools through the provider's own tool calling."""

    name = "tools"
    reply_tokens = limits.NATIVE_REPLY_TOKENS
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

    def ask(
        self, conversation: Conversation, messages: Sequence[Message], temperature: float
    ) -> Message:
        reply = conversation.reply(
            messages, max_tokens=self.reply_tokens, temperature=temperature, tools=self._schemas
        )
        # Providers refuse a history with an empty message in it.
        return dict(reply.message) if reply.text or reply.tool_calls else DONE


class GrammarTools:
    """Offers tools as text, to a small local model.

    Signatures cost fewer tokens than schemas, and a grammar makes every reply a valid call.
    """

    name = "tools-grammar"
    reply_tokens = limits.GRAMMAR_REPLY_TOKENS

    def __init__(self, tools: Sequence[Tool]) -> None:
        done = _call_text(END_TURN, "{}")
        self.instructions = (
            'Reply with one call, as {"name": "<tool>", "arguments": {...}}, and you will be shown '
            f"its result. Once the request is fully done, reply with {done}.\n\n"
            "# Tools\n\n" + "\n".join(map(_signature, tools))
        )
        ending = Tool(END_TURN, "", {"type": "object", "properties": {}})
        self._schema = {"anyOf": [_call_schema(tool) for tool in (*tools, ending)]}

    def ask(
        self, conversation: Conversation, messages: Sequence[Message], temperature: float
    ) -> Message:
        reply = conversation.reply(
            [_as_text(message) for message in messages],
            max_tokens=self.reply_tokens,
            temperature=temperature,
            schema=self._schema,
        )
        try:
            call = json.loads(reply.text)
            name, arguments = call["name"], json.dumps(call["arguments"], ensure_ascii=False)
        except (ValueError, LookupError, TypeError):
            # The reply was cut off, which is a failed step.
            name, arguments = "unfinished_call", "{}"
        return DONE if name == END_TURN else tool_call_message(len(messages), name, arguments)


def _call_text(name: str, arguments: str) -> str:
    return f'{{"name": "{name}", "arguments": {arguments}}}'


def _as_text(message: Message) -> Message:
    if message["role"] == "tool":
        return {"role": "user", "content": f"Result: {message['content']}"}
    if message["role"] != "assistant":
        return message
    [call] = message.get("tool_calls") or tool_call_message(0, END_TURN, "{}")["tool_calls"]
    return {"role": "assistant", "content": _call_text(**call["function"])}


def _signature(tool: Tool) -> str:
    return f"{tool.name}: {tool.description.strip()}" + _describe_parameters(
        tool.parameters, "\n  "
    )


def _describe_parameters(schema: Mapping[str, Any], indent: str) -> str:
    lines = []
    for name, part in schema.get("properties", {}).items():
        facts = [part["type"] + (f" of {part['items']['type']}" if "items" in part else "")]
        if name not in schema.get("required", ()):
            facts.append(f"default {part['default']!r}" if "default" in part else "optional")
        line = f"{indent}{name} ({', '.join(facts)}): {part.get('description', '').strip()}"
        lines.append(line + _describe_parameters(part, indent + "  "))
    return "".join(lines)


def _call_schema(tool: Tool) -> dict[str, Any]:
    arguments = {**tool.parameters, "additionalProperties": False}
    return {
        "type": "object",
        "properties": {"name": {"const": tool.name}, "arguments": arguments},
        "required": ["name", "arguments"],
        "additionalProperties": False,
    }
