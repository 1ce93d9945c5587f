"""The Agents SDK's own ways of rewriting, pausing and nesting a run."""

import asyncio
import sys
from dataclasses import replace

import pytest

from memdose_dosing.pack import build_pack
from tests.packs.examples import BRAKE, MINED_SINCE
from tests.support.frameworks import (
    BAD_DATE,
    CHECKS,
    CRASH,
    GOOD_DATE,
    LOOK,
    REFUND,
    runs,
    sdk_agent,
    story,
)
from tests.support.model_server import prompt_text

pytestmark = pytest.mark.slow


@pytest.fixture
def dosing():
    from memdose.integrations.openai_agents import Memdose

    return Memdose


def run(agent, given, **options):
    from agents import Runner

    return asyncio.run(Runner.run(agent, given, **options))


@pytest.mark.parametrize("how", ["filter", "nest", "trim"])
def test_a_changed_history_takes_nothing_from_the_record_or_from_checks(shop, dosing, how):
    from agents import handoff
    from agents.extensions.handoff_filters import remove_all_tools

    def trim(call):
        return replace(call.model_data, input=call.model_data.input[:1])

    config = {"nest": {"nest_handoff_history": True}, "trim": {"call_model_input_filter": trim}}
    till = handoff(
        sdk_agent(shop, "till"), input_filter=remove_all_tools if how == "filter" else None
    )
    shop.will(LOOK, BAD_DATE, ("transfer_to_till", {}), REFUND, "Done.", "Bye.")
    agent, memdose = sdk_agent(shop, handoffs=[till]), dosing(**CHECKS)
    result = run(agent, "Refund 7.", **memdose.options("t", run_config=config.get(how)))
    again = [*result.to_input_list(mode="normalized"), {"role": "user", "content": "Thanks."}]
    run(result.last_agent, again, **memdose.options("t"))
    (stored,) = runs()
    steps = ["Refund 7.", "get_order", "book failed", "transfer_to_till", "refund", "Done."]
    assert (story(stored), stored.agent, stored.tokens) == ([*steps, "Thanks.", "Bye."], "till", 60)


@pytest.mark.parametrize("same_options", [True, False])
def test_a_rejection_keeps_its_reason(shop, dosing, same_options):
    from agents import function_tool

    tools = [function_tool(shop.tools[0]), function_tool(shop.tools[1], needs_approval=True)]
    agent, options = sdk_agent(shop, tools=tools), dosing().options("t")
    shop.will([LOOK, REFUND], REFUND, "Done.")
    result = run(agent, "Refund 7.", **options)
    for approved in (False, True):
        state, (asked,) = result.to_state(), result.interruptions
        if approved:
            state.approve(asked)
        else:
            state.reject(asked, rejection_message="Not on Sundays.")
        result = run(agent, state, **(options if same_options else dosing().options("t")))
    (stored,) = runs()
    assert story(stored) == ["Refund 7.", "get_order", "refund rejected", "refund", "Done."]
    assert (stored.steps[2].text, stored.tokens) == ("Not on Sundays.", 30)


def test_an_agent_that_is_a_tool_is_checked_and_recorded_apart(shop, dosing):
    agent = sdk_agent(shop, tools=[sdk_agent(shop, "till").as_tool("ask", "Ask the till.")])
    shop.will(("ask", {"input": "Refund 7."}), REFUND, [LOOK, REFUND], "Refunded it.", "Done.")
    run(agent, "Plan.", **dosing(**CHECKS).options("t"))
    main, inner = runs()
    assert (main.id, story(main)) == ("t", ["Plan.", "ask", "Done."])
    assert story(inner) == ["(Refund 7.)", "held refund", "get_order", "refund", "Refunded it."]
    assert (inner.id[:2], inner.agent) == ("t/", "till")


def test_a_call_whose_result_ends_the_run_is_recorded_and_never_held(shop, dosing):
    shop.will([REFUND, BAD_DATE])
    agent = sdk_agent(shop, tool_use_behavior="stop_on_first_tool")
    assert run(agent, "Refund 7.", **dosing(**CHECKS).options()).final_output == "Refunded."
    assert story(runs()[0]) == ["Refund 7.", "refund", "book failed"]


def test_an_exception_is_recorded_and_brings_its_fix_but_the_model_never_sees_it(shop, dosing):
    from agents import function_tool

    def start_engine() -> str:
        raise ValueError(f"{BRAKE} (till 4)")

    def press_brake() -> str:
        return "Pressed."

    agent = sdk_agent(shop, tools=[function_tool(start_engine), function_tool(press_brake)])
    (fix,) = (guideline for guideline in MINED_SINCE if guideline.id == "brake")
    memdose = dosing(build_pack(MINED_SINCE), dose="curated:recall=turn")
    shop.will(("start_engine", {}), "Sorry.", "Bye.")
    history = run(agent, "Go.", **memdose.options("t")).to_input_list()
    run(agent, [*history, {"role": "user", "content": "Thanks."}], **memdose.options("t"))
    _, after, later = (request["messages"] for request in shop.requests)
    assert fix.text in after[-1]["content"] and later[: len(after)] == after
    assert "till 4" not in prompt_text(shop.requests[-1])
    assert runs()[0].steps[1].text == f"ValueError: {BRAKE} (till 4)"


def test_a_run_without_the_options_is_not_checked(shop, dosing):
    agent = sdk_agent(shop)
    shop.will(GOOD_DATE, "Done.", REFUND, "Done.")
    run(agent, "Book it.", **dosing(**CHECKS).options())
    run(agent, "Refund 7.")
    assert shop.ran == ["book", "refund"] and len(runs()) == 1


def test_the_tools_of_an_mcp_server_are_checked(shop, dosing):
    from agents import Runner, function_tool
    from agents.mcp import MCPServerStdio

    program = (
        "from mcp.server import MCPServer; server = MCPServer('till')\n"
        "@server.tool()\ndef refund(id: int) -> str: return 'Refunded.'\nserver.run('stdio')"
    )

    async def chat():
        given = {"command": sys.executable, "args": ["-c", program]}
        async with MCPServerStdio(given, client_session_timeout_seconds=120) as till:
            agent = sdk_agent(shop, tools=[function_tool(shop.tools[0])], mcp_servers=[till])
            await Runner.run(agent, "Refund 7.", **dosing(**CHECKS).options())

    shop.will(REFUND, REFUND, "Done.")
    asyncio.run(chat())
    (stored,) = runs()
    assert story(stored) == ["Refund 7.", "held refund", "refund", "Done."]
    assert stored.steps[2].text == "Refunded."


def test_a_streamed_run_is_checked_and_recorded(shop, dosing):
    from agents import Runner

    async def stream():
        result = Runner.run_streamed(sdk_agent(shop), "Refund 7.", **dosing(**CHECKS).options())
        async for _ in result.stream_events():
            pass

    shop.will([REFUND, GOOD_DATE], REFUND, "Done.")
    asyncio.run(stream())
    assert story(runs()[0]) == ["Refund 7.", "held refund", "book", "refund", "Done."]


def test_the_users_own_error_formatter_keeps_working(shop, dosing):
    shop.will(CRASH, "Sorry.")
    config = {"tool_error_formatter": lambda failed: "Try later."}
    run(sdk_agent(shop), "Pay.", **dosing().options(run_config=config))
    assert shop.requests[-1]["messages"][-1]["content"] == "Try later."
    assert runs()[0].steps[1].text == "ValueError: The till is closed."
