"""One small agent in each real framework. Its model is a script on loopback."""

import asyncio
import json
import time

import memdose
from memdose_dosing.pack import build_pack
from tests.support.checked import LOOK_FIRST, checked
from tests.support.model_server import Scripted, ScriptedServer

MEND_FIRST = checked("mend", "Redo the call that failed.", "reply", {"unresolved": True})
CHECKS = {"pack": build_pack([LOOK_FIRST, MEND_FIRST]), "dose": "none:checks=on"}

LOOK, REFUND = ("get_order", {"id": 7}), ("refund", {"id": 7})
BAD_DATE, GOOD_DATE = ("book", {"date": "1/2"}), ("book", {"date": "2026-01-02"})
CRASH = ("crash", {})


class Shop(ScriptedServer):
    """The model's server, and the agent's tools. `ran` lists the tools that ran."""

    def __init__(self):
        super().__init__(self._next)
        self.script, self.ran = [], []

        def get_order(id: int) -> str:
            """Look an order up."""
            time.sleep(0.05)  # so that a parallel call ends first
            self.ran.append("get_order")
            return f"Order {id} is open."

        def refund(id: int) -> str:
            """Refund an order."""
            self.ran.append("refund")
            return "Refunded."

        def book(date: str) -> str:
            """Book a day."""
            self.ran.append("book")
            return f"Error: bad date {date}" if "/" in date else "Booked."

        def crash() -> str:
            """Raise an exception."""
            time.sleep(0.3)  # so that a parallel call ends first
            raise ValueError("The till is closed.")

        def login(password: str) -> str:
            """Log in."""
            return "Welcome."

        self.tools = [get_order, refund, book, crash, login]

    def will(self, *responses):
        """Script the next responses: a text, a call, parallel calls, a `Scripted` or a function."""
        self.script += responses

    def _next(self, request):
        step = self.script.pop(0) if request.get("tools") else "The user wants bookings."
        step = step(request) if callable(step) else step
        if isinstance(step, Scripted):
            return step
        message = {"role": "assistant", "content": step if isinstance(step, str) else None}
        if not isinstance(step, str):
            message["tool_calls"] = [
                {
                    "id": f"call_{len(self.requests)}_{number}",  # unlike any earlier one
                    "index": number,
                    "type": "function",
                    "function": {"name": name, "arguments": json.dumps(arguments)},
                }
                for number, (name, arguments) in enumerate(step if type(step) is list else [step])
            ]
        body = {"id": "r", "object": "chat.completion", "created": 1, "model": "weak"}
        body["choices"] = [{"index": 0, "message": message, "finish_reason": "stop"}]
        body["usage"] = {"prompt_tokens": 9, "completion_tokens": 1, "total_tokens": 10}
        # A connection that is kept would outlive its event loop.
        headers = {"Connection": "close"}
        if not request.get("stream"):
            return Scripted(body=json.dumps(body), headers=headers)
        body["choices"] = [{"index": 0, "delta": message, "finish_reason": "stop"}]
        events = f"data: {json.dumps(body)}\n\ndata: [DONE]\n\n"
        return Scripted(body=events, headers=headers | {"Content-Type": "text/event-stream"})


def runs():
    return list(memdose.Library().runs())


def story(run):
    """One word or text for each step."""

    def word(step):
        if step.kind == "call":
            return step.tool + (" rejected" if step.rejected else " failed" if step.error else "")
        if step.text.startswith("[memdose check]") and step.harness:
            return f"held {step.arguments.get('name', 'reply')}"
        return f"({step.text})" if step.harness else step.text

    return [word(step) for step in run.steps]


def langchain_agent(shop, *middleware, tools=None, **options):
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(model="weak", base_url=shop.url, api_key="none", max_retries=0)
    return create_agent(model, tools or shop.tools, middleware=middleware, **options)


def pydantic_agent(shop, *capabilities, tools=None, **options):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIChatModel("weak", provider=OpenAIProvider(base_url=shop.url, api_key="none"))
    return Agent(model, tools=tools or shop.tools, capabilities=capabilities, **options)


def sdk_agent(shop, name="clerk", tools=None, **options):
    import agents
    from openai import AsyncOpenAI

    agents.set_tracing_disabled(True)
    model = agents.OpenAIChatCompletionsModel(
        "weak", AsyncOpenAI(base_url=shop.url, api_key="none")
    )
    tools = tools or [agents.function_tool(tool) for tool in shop.tools]
    return agents.Agent(name=name, model=model, tools=tools, **options)


# Each of these gives `say(text, limit)`, which takes one turn of the conversation "t" and returns
# the reply. Each turn has a new adapter, as if another process served it.


def langchain(shop, *, sync, **settings):
    from langgraph.checkpoint.memory import InMemorySaver

    from memdose.integrations.langchain import Memdose

    saver = InMemorySaver()

    def say(text, limit=20):
        agent = langchain_agent(shop, Memdose(**settings), checkpointer=saver)
        config = {"configurable": {"thread_id": "t"}, "recursion_limit": 2 * limit}
        given = {"messages": [("user", text)]}, config
        state = agent.invoke(*given) if sync else asyncio.run(agent.ainvoke(*given))
        return state["messages"][-1].content

    return say


def pydantic_ai(shop, *, sync, **settings):
    from pydantic_ai import UsageLimits

    from memdose.integrations.pydantic_ai import Memdose

    history = []

    def say(text, limit=20):
        agent = pydantic_agent(shop, Memdose(**settings))
        given = {"message_history": history, "usage_limits": UsageLimits(request_limit=limit)}
        run = agent.run_sync if sync else lambda *a, **k: asyncio.run(agent.run(*a, **k))
        result = run(text, conversation_id="t", **given)
        history[:] = result.all_messages()
        return result.output

    return say


def openai_agents(shop, *, sync, **settings):
    from agents import Runner, function_tool

    from memdose.integrations.openai_agents import Memdose

    history = []

    def say(text, limit=20):
        tools = [function_tool(tool, failure_error_function=None) for tool in shop.tools]
        given = sdk_agent(shop, tools=tools), [*history, {"role": "user", "content": text}]
        run = Runner.run_sync if sync else lambda *a, **k: asyncio.run(Runner.run(*a, **k))
        result = run(*given, max_turns=limit, **Memdose(**settings).options("t"))
        history[:] = result.to_input_list()
        return result.final_output

    return say


FRAMEWORKS = (langchain, pydantic_ai, openai_agents)
