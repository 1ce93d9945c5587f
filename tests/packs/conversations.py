"""A conversation with arguments and parallel calls, written in each dialect that `check` takes.

An event is ("user" | "reply", text) or ("calls", [Use, ...]). A dialect gives the messages in which
the model makes the calls, and then those for their results, of which there may be fewer.
"""

import json
from typing import NamedTuple

import pytest


class Use(NamedTuple):
    id: str
    name: str
    arguments: dict
    result: str = "ok"
    flagged: bool = False

    @property
    def call(self):
        return {"name": self.name, "arguments": self.arguments}


class Chat:
    def say(self, role, text):
        return [{"role": "assistant" if role == "reply" else role, "content": text}]

    def calls(self, uses):
        calls = [
            {
                "id": use.id,
                "type": "function",
                "function": {"name": use.name, "arguments": json.dumps(use.arguments)},
            }
            for use in uses
        ]
        return [{"role": "assistant", "content": None, "tool_calls": calls}]

    def results(self, uses):
        return [{"role": "tool", "tool_call_id": use.id, "content": use.result} for use in uses]


class Anthropic(Chat):
    def calls(self, uses):
        blocks = [
            {"type": "tool_use", "id": use.id, "name": use.name, "input": use.arguments}
            for use in uses
        ]
        return [
            {"role": "assistant", "content": [{"type": "text", "text": "Let me see."}, *blocks]}
        ]

    def results(self, uses):
        blocks = [
            {"type": "tool_result", "tool_use_id": u.id, "content": u.result, "is_error": u.flagged}
            for u in uses
        ]
        return [{"role": "user", "content": blocks}] if blocks else []


class Responses(Chat):
    def calls(self, uses):
        return [
            {
                "type": "function_call",
                "call_id": use.id,
                "name": use.name,
                "arguments": json.dumps(use.arguments),
            }
            for use in uses
        ]

    def results(self, uses):
        return [{"type": "function_call_output", "call_id": u.id, "output": u.result} for u in uses]


class OpenAIObjects(Chat):
    def calls(self, uses):
        from openai.types.chat import ChatCompletionMessage

        return [ChatCompletionMessage(**message) for message in super().calls(uses)]


class LangChain:
    def say(self, role, text):
        from langchain_core.messages import AIMessage, HumanMessage

        return [(AIMessage if role == "reply" else HumanMessage)(text)]

    def calls(self, uses):
        from langchain_core.messages import AIMessage

        calls = [{"id": use.id, "name": use.name, "args": use.arguments} for use in uses]
        return [AIMessage("", tool_calls=calls)]

    def results(self, uses):
        from langchain_core.messages import ToolMessage

        return [
            ToolMessage(
                use.result, tool_call_id=use.id, status="error" if use.flagged else "success"
            )
            for use in uses
        ]


class PydanticAI:
    def say(self, role, text):
        from pydantic_ai import messages as m

        if role == "reply":
            return [m.ModelResponse([m.TextPart(text)])]
        return [m.ModelRequest([m.UserPromptPart(text)])]

    def calls(self, uses):
        from pydantic_ai import messages as m

        return [m.ModelResponse([m.ToolCallPart(use.name, use.arguments, use.id) for use in uses])]

    def results(self, uses):
        from pydantic_ai import messages as m

        parts = [
            m.ToolReturnPart(u.name, u.result, u.id, outcome="failed" if u.flagged else "success")
            for u in uses
        ]
        return [m.ModelRequest(parts)] if parts else []


def write(dialect, events):
    messages = []
    for kind, value in events:
        if kind == "calls":
            messages += dialect.calls(value) + dialect.results(value)
        else:
            messages += dialect.say(kind, value)
    return messages


DIALECTS = [
    pytest.param(dialect(), id=dialect.__name__, marks=[pytest.mark.slow] * slow)
    for slow, dialects in enumerate(
        [(Chat, Anthropic, Responses), (OpenAIObjects, LangChain, PydanticAI)]
    )
    for dialect in dialects
]
