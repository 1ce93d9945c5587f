"""A scripted order desk. It makes episodes to save, and says nothing of real models."""

import json
import sys

TOOLS = {
    "status": "set_status",
    "country": "set_country",
    "pickup": "book_pickup",
    "tags": "add_tag",
    "notes": "add_note",
}

request = json.load(sys.stdin)
task, advice = request["task"], request["guidelines"]
[field] = task["expect"]["changes"]
tool = TOOLS[field]
success = request["model"] == "scripted-strong" or tool in advice
call = {"id": "1", "type": "function", "function": {"name": tool, "arguments": "{}"}}
answer = "Done" if success else f"Error: {field} is required"
messages = [
    {"role": "user", "content": task["instruction"]},
    {"role": "assistant", "tool_calls": [call]},
    {"role": "tool", "tool_call_id": "1", "content": answer},
]
tokens = {"input": 100 + len(advice) // 4, "output": 20}
print(json.dumps({"success": success, "tokens": tokens, "messages": messages}))
