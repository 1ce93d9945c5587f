"""Codex CLI rollouts. One file is one run."""

from collections.abc import Iterator
from typing import Any

from distill.readers.draft import Draft, Format, Log
from distill.readers.fields import as_list, as_map, count, dig, first, has, label, maps, tokens_in
from distill.readers.messages import is_message, text_of, transcript_of

_ENVELOPES = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")
_INJECTED = ("<environment_context>", "<turn_aborted>", "<skill>", "<subagent_notification>")
_INSTRUCTIONS = ("<user_instructions>", "# AGENTS.md instructions")


def _matches(line: Any) -> bool:
    early = has(line, "id", "timestamp", "instructions") and len(line) <= 4
    return early or (has(line, "payload") and line.get("type") in _ENVELOPES)


def _read(lines: list[Any], log: Log) -> Iterator[Draft]:
    session: dict[str, Any] = {}
    items: list[Any] = []
    unknown: list[dict[str, Any]] = []
    model, tokens = "", None
    for line in maps(lines):
        # The first versions wrote the session's facts and its items with no envelope.
        kind, payload = line.get("type"), as_map(line.get("payload", line))
        if kind == "session_meta" or (kind is None and has(line, "id", "timestamp")):
            session = session or payload
        elif kind == "turn_context":
            model = model or label(payload.get("model"))
        elif payload.get("type") == "token_count":
            tokens = tokens_in(dig(payload, "info", "total_token_usage")) or tokens
        elif payload.get("type") == "thread_rolled_back":
            asked = [at for at, item in enumerate(items) if item.get("role") == "user"]
            undone = asked[::-1][: count(payload.get("num_turns")) or 0]
            items = items[: undone[-1]] if undone else items
        elif (kind == "response_item" or "payload" not in line) and is_message(payload):
            items += _without_injected(payload)
        elif kind == "response_item":
            unknown.append(payload)
    transcript = transcript_of(items)
    for item in unknown:
        transcript.pass_over(item)
    transcript.literal = True
    prompt = first(session, "base_instructions", "instructions")
    if prompt := text_of(dig(prompt, "text") or prompt):
        transcript.system.insert(0, prompt)
    name = label(session.get("id"))
    yield Draft(
        transcript=transcript,
        model=model,
        agent="codex",
        tokens=tokens,
        project=label(session.get("cwd")),
        time=session.get("timestamp") or dig(lines[0], "timestamp"),
        name=name,
        unique=bool(name),
    )


def _without_injected(item: dict[str, Any]) -> Iterator[dict[str, Any]]:
    if item.get("role") != "user":
        yield item
        return
    texts = [text_of(part) for part in as_list(item.get("content")) or [item.get("content")]]
    for text in texts:
        if text.lstrip().startswith(_INSTRUCTIONS):
            yield {"role": "system", "content": text}
    if said := [t for t in texts if not t.lstrip().startswith(_INJECTED + _INSTRUCTIONS)]:
        yield {"role": "user", "content": "\n".join(said)}


CODEX = Format("codex", _matches, _read, lambda line: [("", line)], owns_file=True)
