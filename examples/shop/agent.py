"""An order-desk agent for `memdose --env command`, on the standard library alone.

It reads one request from standard input, and prints the result as its last line. It talks to the
OpenAI-compatible server at OPENAI_BASE_URL, which memdose sets for `local/` models and --api-base.
"""

import json
import os
import sys
import urllib.request

from orders import TOOLS, Orders, RefusedError, passed

MAX_STEPS = 2
PROMPT = """\
You work a shop's order desk. Answer with one tool call, as JSON on one line. Tools:
set_status(order, status): hold, release, ship or cancel an order
set_country(order, country): change the country it goes to
book_pickup(order, time): book the time of day when it is collected
add_tag(order, tag): tag it
add_note(order, text): only when asked for a note
Example: Cancel order 7.
{"tool":"set_status","order":7,"status":"cancelled"}"""
SCHEMA = {
    "anyOf": [
        {
            "type": "object",
            "properties": {
                "tool": {"const": tool},
                "order": {"type": "integer"},
                argument: {"type": "string", "maxLength": 30},
            },
            "required": ["tool", "order", argument],
            "additionalProperties": False,
        }
        for tool, argument in TOOLS.items()
    ]
}


def complete(model, chat, tokens):
    """A failure here crashes the agent on purpose: memdose then retries, and scores nothing."""
    body = {
        "model": model.removeprefix("openai/"),
        "messages": chat,
        "temperature": 0,
        "max_tokens": 60,
        "response_format": {
            "type": "json_schema",
            "json_schema": {"name": "call", "schema": SCHEMA},
        },
    }
    request = urllib.request.Request(
        os.environ["OPENAI_BASE_URL"].rstrip("/") + "/chat/completions",
        json.dumps(body).encode(),
        {
            "Content-Type": "application/json",
            "Authorization": f"Bearer {os.environ.get('OPENAI_API_KEY', 'unused')}",
        },
    )
    with urllib.request.urlopen(request) as response:
        reply = json.load(response)
    usage = reply["usage"]
    tokens["input"] += usage["prompt_tokens"]
    tokens["output"] += usage["completion_tokens"]
    tokens["cached"] += (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
    return reply["choices"][0]["message"]["content"] or ""


def check(request, log, function):
    """Ask memdose about a call that is about to run. It gives a warning, or None to go ahead."""
    if "check" not in request:  # this dose has no checks
        return None
    body = json.dumps({"messages": log, "call": function}).encode()
    with urllib.request.urlopen(request["check"], body) as response:
        return json.load(response)["warning"]


def attempt(request):
    task, orders = request["task"], Orders()
    # The guidelines come after the fixed prompt, so that the server can cache the prefix.
    chat = [
        {"role": "system", "content": f"{PROMPT}\n\n{request['guidelines']}".strip()},
        {"role": "user", "content": task["instruction"]},
    ]
    log = list(chat)  # the same conversation with proper tool calls, for memdose to mine
    tokens = {"input": 0, "output": 0, "cached": 0}
    for step in range(MAX_STEPS):
        text = complete(request["model"], chat, tokens)
        try:
            arguments = dict(json.loads(text))
            tool = str(arguments.pop("tool"))
        except (ValueError, TypeError, KeyError):  # the model's fault, so the task fails
            log.append({"role": "assistant", "content": text})
            break
        function = {"name": tool, "arguments": json.dumps(arguments)}
        # A held call uses a step, so nothing is held at the last one.
        answer = check(request, log, function) if step + 1 < MAX_STEPS else None
        done = False
        if answer is None:
            try:
                answer, done = orders.call(tool, arguments), True
            except RefusedError as refusal:
                answer = f"Error: {refusal}"
        call = {"id": f"call_{step}", "type": "function", "function": function}
        log.append({"role": "assistant", "content": None, "tool_calls": [call]})
        log.append({"role": "tool", "tool_call_id": call["id"], "content": answer})
        if done:
            break
        chat += [{"role": "assistant", "content": text}, {"role": "user", "content": answer}]
    return {"success": passed(orders, task["expect"]), "tokens": tokens, "messages": log}


if __name__ == "__main__":
    if "OPENAI_BASE_URL" not in os.environ:
        sys.exit("No model server: give memdose a local/ model or --api-base.")
    print(json.dumps(attempt(json.load(sys.stdin))))
