"""The messages in a model API's request and reply, streamed or not."""

from typing import Any

from memdose_distill.readers.fields import (
    as_list,
    as_map,
    dig,
    first,
    has,
    label,
    maps,
    parsed,
    tokens_in,
)
from memdose_distill.readers.messages import add_message, is_message, role_of, unwrap
from memdose_distill.readers.shapes import ARGUMENTS, NAME, text_of
from memdose_distill.readers.tools import tools_in
from memdose_distill.readers.transcript import Transcript


def request_transcript(request: Any) -> Transcript:
    transcript = Transcript()
    request = parsed(parsed(request))
    prompt = first(request, "system", "instructions", "system_instruction", "systemInstruction")
    prompt = prompt or dig(request, "config", "system_instruction")
    transcript.instruct(text_of(dig(prompt, "parts") or prompt))
    transcript.model = label(dig(request, "model"))
    offered = first(request, "tools", "functions") or dig(request, "config", "tools")
    transcript.tools = tools_in(offered)
    if isinstance(request, dict) and not is_message(request):
        request = parsed(first(request, "messages", "input", "contents", "prompt"))
    _add_all(transcript, request, "user")
    return transcript


def reply_transcript(reply: Any) -> Transcript:
    transcript = Transcript()
    if isinstance(reply, str) and reply.lstrip().startswith(("event:", "data:")):
        reply = _assembled([parsed(x[5:]) for x in reply.splitlines() if x.startswith("data:")])
    body = parsed(parsed(reply))
    messages = body
    if isinstance(body, dict) and not is_message(body):
        choices = as_list(first(body, "choices", "candidates", "generations"))
        choices = choices[0] if choices and isinstance(choices[0], list) else choices
        choice = next(iter(maps(choices)), body)
        messages = first(choice, "message", "messages", "output", "content", "text", "completion")
        if isinstance(messages, list) and not any(map(is_message, messages)):
            messages = {"role": "assistant", "content": messages}
        transcript.instruct(text_of(body.get("instructions")))
        if messages is None:
            transcript.search(choice, "a model's reply")
    if (bare := maps(messages)) and all(_is_bare_call(item) for item in bare):
        messages = {"role": "assistant", "tool_calls": bare}
    _add_all(transcript, messages, "assistant")
    if not transcript.turns and isinstance(reply, str) and not has(body, "usage"):
        transcript.say("agent", reply)  # the model's own answer was JSON
    if (tokens := tokens_in(dig(body, "usage"))) is not None:
        transcript.tokens = [tokens]
    transcript.model = label(dig(body, "model")) or transcript.model
    return transcript


def _is_bare_call(item: dict[str, Any]) -> bool:
    return not is_message(item) and bool(first(item, *NAME)) and any(map(item.get, ARGUMENTS))


def _add_all(transcript: Transcript, messages: Any, role: str) -> None:
    if isinstance(messages, str):
        messages = [{"role": role, "content": messages}]
    if isinstance(messages, list) and len(messages) == 1 and isinstance(messages[0], list):
        messages = messages[0]  # LangChain sends a batch of one conversation
    for message in maps(messages if isinstance(messages, list) else [messages]):
        if has(message.get("content"), "type", "function"):
            # Langfuse lists the tools on offer as if they were messages.
            transcript.tools |= tools_in([message["content"]])
            continue
        if not role_of(unwrap(message)) and "type" not in message:
            message = {**message, "role": role}
        if is_message(message):
            add_message(transcript, message)
        else:
            transcript.pass_over(unwrap(message))


def _assembled(events: list[Any]) -> dict[str, Any]:
    """The reply that a stream of server-sent events adds up to."""
    reply: dict[str, Any] = {"role": "assistant", "usage": {}}
    blocks: dict[str, dict[str, Any]] = {}

    def extend(index: str, key: str, more: Any) -> None:
        block = blocks.setdefault(index, {"type": "text"})
        if more and isinstance(more, str):
            block[key] = text_of(block.get(key)) + more

    for event in maps(events):
        if label(event.get("type")) in ("response.completed", "response.incomplete"):
            return as_map(event.get("response"))
        start = as_map(event.get("message")) or event
        reply["model"] = start.get("model") or reply.get("model")
        reply["usage"] |= as_map(start.get("usage"))
        index = label(event.get("index"))
        if has(event, "content_block"):
            blocks[index] = dict(as_map(event["content_block"]))
        elif has(event, "delta", "index"):
            extend(index, "text", dig(event, "delta", "text"))
            extend(index, "arguments", dig(event, "delta", "partial_json"))
        for choice in as_list(event.get("choices"))[:1]:
            extend("", "text", dig(choice, "delta", "content"))
            for call in maps(dig(choice, "delta", "tool_calls")):
                index = label(call.get("index", 0))
                blocks.setdefault(index, {"type": "tool_use", "id": call.get("id")})
                extend(index, "name", dig(call, "function", "name"))
                extend(index, "arguments", dig(call, "function", "arguments"))
    return reply | {"content": list(blocks.values())}
