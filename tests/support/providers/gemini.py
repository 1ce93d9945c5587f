"""Gemini's API. Signatures: https://ai.google.dev/gemini-api/docs/thought-signatures"""

from tests.support.providers.base import Provider, Refusal, tokens, turn_of


class Gemini(Provider):
    path = "/v1beta"

    def respond(self, request, path):
        replies = [content for content in request["contents"] if content["role"] == "model"]
        for turn, reply in enumerate(replies):
            calls = [p for p in reply["parts"] if "function_call" in p or "functionCall" in p]
            if calls and calls[0].get("thoughtSignature") != f"signed-{turn}":
                raise Refusal(400, "Function call is missing a thought_signature.")
        config = request["generationConfig"]
        turn = turn_of(request["contents"])
        says = self.says(
            request, turn, config.get("max_output_tokens") or config["maxOutputTokens"]
        )
        parts = [{"functionCall": {"name": name, "args": given}} for name, given in says.calls]
        parts += [{"text": says.text}] * bool(says.text)
        if parts:
            parts[0]["thoughtSignature"] = f"signed-{turn}"
        content = {"role": "model", "parts": parts} if parts else {"role": "model"}
        usage = {
            "promptTokenCount": tokens(request["contents"]),
            "candidatesTokenCount": says.tokens - says.thinks,
            "thoughtsTokenCount": says.thinks,
        }
        return {
            "candidates": [
                {"content": content, "finishReason": "MAX_TOKENS" if says.cut else "STOP"}
            ],
            "usageMetadata": self.billed(usage | {"totalTokenCount": sum(usage.values())}),
        }
