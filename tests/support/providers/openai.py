"""OpenAI's API, and the providers that speak it."""

import json

from tests.support.providers.base import Provider, Refusal, tokens, turn_of


class ChatCompletions(Provider):
    path = "/v1"
    drops_choices = 0
    """So many of the next replies have a usage and no choices."""

    def respond(self, request, path):
        limit = request.get("max_completion_tokens") or request["max_tokens"]
        given = tokens([request["messages"], request.get("tools", [])])
        self.validate(request, given, limit)
        turn = turn_of(request["messages"])
        says = self.says(request, turn, limit)
        message = {"role": "assistant", "content": says.text or None}
        if says.calls:
            message["tool_calls"] = [
                {"id": f"call_{turn}_{n}", "type": "function"}
                | {"function": {"name": name, "arguments": json.dumps(arguments)}}
                for n, (name, arguments) in enumerate(says.calls)
            ]
        message |= self.thinking(turn) if says.thinks else {}
        ending = "length" if says.cut else "tool_calls" if says.calls else "stop"
        choices = [{"index": 0, "message": message, "finish_reason": ending}]
        if self.drops_choices:
            choices, self.drops_choices = [], self.drops_choices - 1
        usage = {"prompt_tokens": given, "completion_tokens": says.tokens}
        usage |= {"total_tokens": given + says.tokens} | self.more_usage(request, given, says)
        reply = {"id": "c", "object": "chat.completion", "created": 0, "model": self.model(request)}
        return reply | {"choices": choices, "usage": self.billed(usage)}

    def validate(self, request, given, limit):
        pass

    def model(self, request):
        return request["model"]

    def thinking(self, turn):
        return {}

    def more_usage(self, request, given, says):
        return {}


class OpenAI(ChatCompletions):
    """Caching: https://developers.openai.com/api/docs/guides/prompt-caching"""

    tokens_a_minute = 10**7
    _last = 0

    def respond(self, request, path):
        return self._responses(request) if "input" in request else super().respond(request, path)

    def validate(self, request, given, limit):
        if request.get("reasoning_effort") not in (None, "none", "low", "medium", "high"):
            raise Refusal(400, "Unsupported value: 'reasoning_effort' does not support that.")
        if given + limit > self.tokens_a_minute:
            raise Refusal(
                429,
                f"Request too large for {request['model']} on tokens per min (TPM): Limit "
                f"{self.tokens_a_minute}, Requested {given + limit}. The input or output tokens "
                "must be reduced in order to run successfully.",
            )

    def more_usage(self, request, given, says):
        """Each conversation is taken to continue the one before it."""
        cached, self._last = min(self._last, given), given if given >= 1024 else 0
        details = {"cached_tokens": cached}
        if "5.6" in self.model(request):
            details["cache_write_tokens"] = self._last and given - cached
        thought = {"reasoning_tokens": says.thinks}
        return {"prompt_tokens_details": details, "completion_tokens_details": thought}

    def _responses(self, request):
        """litellm takes tools to this route for the newer models."""
        turn = len(
            {item["call_id"].split("_")[1] for item in request["input"] if "call_id" in item}
        )
        says = self.says(request, turn, request["max_output_tokens"])
        thought = {"type": "reasoning", "id": f"rs_{turn}", "summary": []}
        output = [thought | {"encrypted_content": f"signed-{turn}"}] * (says.thinks > 0)
        text = {"type": "output_text", "text": says.text, "annotations": []}
        done = {"id": "m", "status": "completed"}
        output += [done | {"type": "message", "role": "assistant", "content": [text]}] * bool(
            says.text
        )
        output += [
            done
            | {"type": "function_call", "call_id": f"call_{turn}_{n}", "name": name}
            | {"arguments": json.dumps(arguments)}
            for n, (name, arguments) in enumerate(says.calls)
        ]
        usage = {"input_tokens": tokens(request["input"]), "output_tokens": says.tokens}
        return {
            "id": "resp",
            "object": "response",
            "created_at": 0,
            "model": request["model"],
            "status": "incomplete" if says.cut else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if says.cut else None,
            "output": output,
            "usage": self.billed(usage | {"total_tokens": sum(usage.values())}),
        }


class Azure(OpenAI):
    """A deployment has a name of the user's choosing, and answers with its model's."""

    path = ""

    def model(self, request):
        return "gpt-5.2"


class OpenRouter(ChatCompletions):
    """Cost: https://www.openrouter.ai/docs/use-cases/usage-accounting"""

    path = "/api/v1"

    def thinking(self, turn):
        details = [{"type": "reasoning.encrypted", "data": f"signed-{turn}"}]
        return {"reasoning": "Hm.", "reasoning_details": details}

    def more_usage(self, request, given, says):
        return {"cost": (3 * given + 15 * says.tokens) / 1e6}


class VLLM(ChatCompletions):
    """Its refusal is worded as in https://github.com/vllm-project/vllm/issues/20409."""

    needs_key = False
    serves, context = "openai/gpt-oss-120b", 131_072

    def validate(self, request, given, limit):
        if request["model"] != self.serves:
            raise Refusal(404, f"The model `{request['model']}` does not exist.")
        if given + limit > self.context:
            raise Refusal(
                400,
                f"This model's maximum context length is {self.context} tokens. However, you "
                f"requested {given + limit} tokens ({given} in the messages, {limit} in the "
                "completion). Please reduce the length of the messages or completion.",
            )

    def thinking(self, turn):
        return {"reasoning_content": f"signed-{turn}"}
