"""One conversation, written in each dialect that `apply` takes.

An event is ("system" | "user" | "reply", text), ("picture", text), or
("call", tool, result, flagged). Each function gives one list of messages for each event.
"""

from datetime import UTC, datetime

import pytest

PNG = "data:image/png;base64,"


def chat(n, kind, text, result="", flagged=False):
    if kind == "call":
        call = {"id": f"c{n}", "type": "function", "function": {"name": text, "arguments": "{}"}}
        return [
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": f"c{n}", "content": result},
        ]
    if kind == "picture":
        blocks = [{"type": "image_url", "image_url": {"url": PNG}}]
        return [{"role": "user", "content": blocks + [{"type": "text", "text": text}] * bool(text)}]
    return [{"role": "assistant" if kind == "reply" else kind, "content": text}]


def anthropic(n, kind, text, result="", flagged=False):
    if kind == "call":
        content = [{"type": "text", "text": result}] if n % 2 else result
        answer = {"type": "tool_result", "tool_use_id": f"c{n}", "content": content}
        use = {"type": "tool_use", "id": f"c{n}", "name": text, "input": {}}
        return [
            {"role": "assistant", "content": [use]},
            {"role": "user", "content": [answer | {"is_error": flagged}]},
        ]
    return [] if kind == "system" else chat(n, kind, text)


def responses(n, kind, text, result="", flagged=False):
    if kind == "call":
        output = [{"type": "input_text", "text": result}] if n % 2 else result
        return [
            {"type": "function_call", "call_id": f"c{n}", "name": text, "arguments": "{}"},
            {"type": "function_call_output", "call_id": f"c{n}", "output": output},
        ]
    if kind == "picture":
        words = [{"type": "input_text", "text": text}] * bool(text)
        return [{"role": "user", "content": [{"type": "input_image", "image_url": PNG}, *words]}]
    return chat(n, kind, text)


def sdk_objects(n, kind, text, result="", flagged=False):
    from openai.types.responses import EasyInputMessage, ResponseFunctionToolCall

    first, *rest = responses(n, kind, text, result)
    if kind == "picture":
        first["content"][0]["detail"] = "auto"
    return [(ResponseFunctionToolCall if kind == "call" else EasyInputMessage)(**first), *rest]


def code_agent(n, kind, text, result="", flagged=False):
    if kind != "call":
        return chat(n, kind, text)
    return [
        {"role": "assistant", "content": f"```python\napis.car.{text}()\n```"},
        {"role": "user", "content": f"{'Error' if flagged else 'Output'}:\n{result}"},
    ]


def langchain(n, kind, text, result="", flagged=False):
    from langchain_core.messages import convert_to_messages

    messages = chat(n, kind, text, result)
    return convert_to_messages(
        [*messages[:-1], messages[-1] | {"status": "error"} if flagged else messages[-1]]
    )


def pydantic_ai(n, kind, text, result="", flagged=False):
    from pydantic_ai import messages as m

    at = {"timestamp": datetime(2026, 1, 1, tzinfo=UTC)}
    if kind == "call":
        content = {"detail": result} if n % 2 else result
        outcome = "failed" if flagged else "success"
        return [
            m.ModelResponse([m.ToolCallPart(text, {}, f"c{n}")], **at),
            m.ModelRequest([m.ToolReturnPart(text, content, f"c{n}", outcome=outcome, **at)]),
        ]
    if kind == "reply":
        return [m.ModelResponse([m.TextPart(text)], **at)]
    content = [m.ImageUrl("http://127.0.0.1/a.png"), text] if kind == "picture" else text
    part = m.SystemPromptPart if kind == "system" else m.UserPromptPart
    return [m.ModelRequest([part(content, **at)])]


def written(dialect, events):
    return [message for n, event in enumerate(events) for message in dialect(n, *event)]


DIALECTS = [
    chat,
    anthropic,
    responses,
    code_agent,
    *(
        pytest.param(dialect, marks=pytest.mark.slow)
        for dialect in (sdk_objects, langchain, pydantic_ai)
    ),
]
