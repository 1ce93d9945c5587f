"""An Agents SDK agent that sends its traces to Phoenix. Its model is SCRIPTED.

It runs in Phoenix's virtual environment: python shop_agent.py FIRST LAST
It holds one conversation of two turns for each order, and prints the trace ids of the last turns.
"""

import asyncio
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool
from openai import AsyncOpenAI
from openinference.instrumentation import using_metadata, using_session
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor
from opentelemetry.sdk.trace import SpanProcessor
from phoenix.otel import register

ITEMS = ("lamp", "kettle", "backpack", "chair", "radio", "blanket", "clock", "teapot")
verified = set()


@function_tool
def get_order(order_id: int) -> str:
    """Look up an order."""
    return json.dumps({"order_id": order_id, "status": "delivered"})


@function_tool
def verify_customer(order_id: int) -> str:
    """Verify the customer of an order."""
    verified.add(order_id)
    return "Verified."


@function_tool
def refund(order_id: int) -> str:
    """Refund an order."""
    if order_id not in verified:
        raise ValueError("Customer is not verified. Call verify_customer first.")
    return "Refunded."


def scripted_reply(messages):
    """It refunds before it verifies. For every fourth order it then gives up."""
    asks = [at for at, message in enumerate(messages) if message["role"] == "user"]
    order = int(messages[asks[0]]["content"].split()[-1].rstrip("?"))
    plan = ["get_order"] if len(asks) == 1 else ["refund", "verify_customer", "refund"]
    plan = plan[:1] if order % 4 == 0 else plan
    done = sum(message["role"] == "tool" for message in messages[asks[-1] :])
    if done == len(plan):
        return {"role": "assistant", "content": f"The shop says: {messages[-1]['content']}"}
    call = {"name": plan[done], "arguments": json.dumps({"order_id": order})}
    call = {"id": f"call-{order}-{len(messages)}", "type": "function", "function": call}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        choice = {"index": 0, "finish_reason": "stop"}
        answer = {"id": "r", "object": "chat.completion", "created": 0, "model": "scripted"}
        answer["choices"] = [choice | {"message": scripted_reply(request["messages"])}]
        answer["usage"] = {"prompt_tokens": 90, "completion_tokens": 10, "total_tokens": 100}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *arguments):
        pass


class LatestRoot(SpanProcessor):
    def on_end(self, span):
        if span.parent is None:
            self.ids = {"trace": f"{span.context.trace_id:032x}"}
            self.ids["span"] = f"{span.context.span_id:016x}"


async def main(first, last):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    provider = register(project_name="shop", protocol="http/protobuf", batch=True, verbose=False)
    provider.add_span_processor(latest := LatestRoot(), replace_default_processor=False)
    OpenAIAgentsInstrumentor().instrument(tracer_provider=provider)
    client = AsyncOpenAI(base_url=f"http://127.0.0.1:{server.server_port}", api_key="unused")
    agent = Agent(
        name="shop",
        instructions="You are a shop's support agent.",
        model=OpenAIChatCompletionsModel("scripted", client),
        tools=[get_order, verify_customer, refund],
    )
    for order in range(first, last + 1):
        history = []
        with using_session(f"chat-{order}"), using_metadata({"memdose_dose": "none"}):
            for ask in (f"Where is my {ITEMS[order % 8]}, order {order}?", "Please refund it."):
                result = await Runner.run(agent, [*history, {"role": "user", "content": ask}])
                history = result.to_input_list()
        print(json.dumps(latest.ids | {"session": f"chat-{order}", "resolved": order in verified}))
    provider.force_flush()


if __name__ == "__main__":
    asyncio.run(main(*map(int, sys.argv[1:])))
