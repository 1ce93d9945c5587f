"""Claude's Messages API, and Bedrock's Converse API in front of it.

Caching: https://platform.claude.com/docs/en/build-with-claude/prompt-caching
Preserved thinking:
https://docs.aws.amazon.com/bedrock/latest/userguide/claude-messages-thinking-block-binding.html
"""

import json
from itertools import accumulate

from memdose_dosing.storage import digest
from tests.support.providers.base import Provider, Refusal, tokens, turn_of

LOOKBACK, MOST_MARKS, SHORTEST_CACHED = 20, 4, 1024
READ, WRITE = 0.1, 1.25
"""Times the price of input."""


def blocks_of(request):
    """Each block without its mark, its role, and whether it is marked, in the cache's order."""

    def listed(content):
        return [{"type": "text", "text": content}] if isinstance(content, str) else content

    parts = [("tools", request.get("tools", [])), ("system", request.get("system", []))]
    parts += [(message["role"], message["content"]) for message in request["messages"]]
    return [
        ({k: v for k, v in block.items() if k != "cache_control"}, role, "cache_control" in block)
        for role, content in parts
        for block in listed(content)
    ]


def prefixes(blocks):
    """For each block, a hash of all up to its end, and the tokens up to there."""
    hashes = accumulate(blocks, lambda before, b: digest(before, b[:2]), initial="")
    return list(zip(list(hashes)[1:], accumulate(tokens(b[0]) for b in blocks), strict=True))


def input_units(usage):
    """What a request's input cost, in tokens at the plain price."""
    cache = READ * usage["cache_read_input_tokens"] + WRITE * usage["cache_creation_input_tokens"]
    return usage["input_tokens"] + cache


class Anthropic(Provider):
    def __init__(self, *script):
        super().__init__(*script)
        self.cached = set()

    def respond(self, request, path):
        if not (path.endswith("/v1/messages") and request["model"].startswith("claude-")):
            raise Refusal(404, f"model: {request['model']}")
        blocks = blocks_of(request)
        ends = prefixes(blocks)
        self._validate(request, blocks, ends)
        turn = turn_of(request["messages"])
        says = self.says(request, turn, request["max_tokens"])
        content = [{"type": "thinking", "thinking": "Hm.", "signature": ends[-1][0]}] * (
            says.thinks > 0
        )
        content += [{"type": "text", "text": says.text}] * bool(says.text)
        content += [
            {"type": "tool_use", "id": f"toolu_{turn}_{n}", "name": name, "input": given}
            for n, (name, given) in enumerate(says.calls)
        ]
        ending = "max_tokens" if says.cut else "tool_use" if says.calls else "end_turn"
        usage = self.billed(self._cache(blocks, ends) | {"output_tokens": says.tokens})
        reply = {"id": "msg", "type": "message", "role": "assistant", "model": request["model"]}
        return reply | {"content": content, "stop_reason": ending, "usage": usage}

    def _validate(self, request, blocks, ends):
        thinking = request.get("thinking", {})
        if thinking.get("budget_tokens", 0) >= request["max_tokens"]:
            raise Refusal(400, "`max_tokens` must be greater than `thinking.budget_tokens`.")
        if thinking and request.get("temperature", 1) != 1:
            raise Refusal(400, "`temperature` may only be set to 1 when thinking is enabled.")
        if sum(marked for *_, marked in blocks) > MOST_MARKS:
            raise Refusal(400, "A maximum of 4 blocks with cache_control may be provided.")
        for (block, *_), (before, _) in zip(blocks[1:], ends, strict=False):
            if block.get("type") == "thinking" and block["signature"] != before:
                raise Refusal(400, "Invalid `signature` in `thinking` block.")
            if block.get("text") == "":
                raise Refusal(400, "text content blocks must be non-empty")

    def _cache(self, blocks, ends):
        marks = [i for i, b in enumerate(blocks) if b[2] and ends[i][1] >= SHORTEST_CACHED]
        seen = (end for i in marks for end in ends[max(0, i - LOOKBACK + 1) : i + 1])
        read = max((size for prefix, size in seen if prefix in self.cached), default=0)
        written = ends[marks[-1]][1] - read if marks else 0
        self.cached.update(ends[i][0] for i in marks)
        return {
            "input_tokens": ends[-1][1] - read - written,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": written,
        }


class Bedrock(Provider):
    """Its refusal of `maxItems` is as reported in https://github.com/vercel/ai/issues/17197."""

    def respond(self, request, path):
        if "maxItems" in json.dumps(request):
            raise Refusal(400, "For 'array' type, property 'maxItems' is not supported")
        turn = turn_of(request["messages"])
        says = self.says(request, turn, request["inferenceConfig"]["maxTokens"])
        thought = {"reasoningText": {"text": "Hm.", "signature": f"signed-{turn}"}}
        content = [{"reasoningContent": thought}] * (says.thinks > 0)
        content += [{"text": says.text}] * bool(says.text)
        content += [
            {"toolUse": {"toolUseId": f"use_{turn}_{n}", "name": name, "input": given}}
            for n, (name, given) in enumerate(says.calls)
        ]
        usage = {"inputTokens": tokens(request), "outputTokens": says.tokens}
        return {
            "output": {"message": {"role": "assistant", "content": content}},
            "stopReason": "max_tokens" if says.cut else "tool_use" if says.calls else "end_turn",
            "usage": self.billed(usage | {"totalTokens": sum(usage.values())}),
            "metrics": {"latencyMs": 1},
        }
