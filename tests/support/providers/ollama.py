"""Ollama's own API. Its context: docs/context-length.mdx in github.com/ollama/ollama"""

from tests.support.providers.base import Provider, tokens, turn_of


class Ollama(Provider):
    needs_key = False
    cut_prompts = 0

    def respond(self, request, path):
        if path.endswith("/api/show"):
            return {"template": "{{ .Tools }}", "model_info": {}}
        options, messages = request["options"], request["messages"]
        given, context = tokens(messages), options.get("num_ctx", 4096)
        self.cut_prompts += given > context
        turn = turn_of(messages)
        says = self.says(request, turn, options["num_predict"])
        message = {"role": "assistant", "content": says.text}
        message |= {"thinking": f"signed-{turn}"} if says.thinks else {}
        if says.calls:
            message["tool_calls"] = [
                {"function": {"name": n, "arguments": a}} for n, a in says.calls
            ]
        usage = {"prompt_eval_count": min(given, context), "eval_count": says.tokens}
        ending = {"done": True, "done_reason": "length" if says.cut else "stop"}
        return {"model": request["model"], "message": message} | ending | self.billed(usage)
