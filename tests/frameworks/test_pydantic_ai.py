"""Pydantic AI's own ways of rewriting, pausing and nesting a run."""

import datetime

import pytest

from tests.support.frameworks import (
    BAD_DATE,
    CHECKS,
    GOOD_DATE,
    LOOK,
    REFUND,
    pydantic_agent,
    runs,
    story,
)

pytestmark = pytest.mark.slow


@pytest.fixture
def dosing():
    from memdose.integrations.pydantic_ai import Memdose

    return Memdose


@pytest.mark.parametrize("first", [True, False])
def test_trimming_takes_nothing_from_the_record_or_from_checks(shop, dosing, first):
    from pydantic_ai import ModelRequest, UserPromptPart
    from pydantic_ai.capabilities import ProcessHistory

    def trim(history):
        summary = ModelRequest([UserPromptPart("So far: bookings.")])
        return [summary, *history[-2:]] if len(history) > 3 else history

    both = [ProcessHistory(trim), dosing(**CHECKS)]
    agent = pydantic_agent(shop, *(both if first else both[::-1]))
    shop.will(LOOK, BAD_DATE, GOOD_DATE, REFUND, "Done.", "Bye.")
    history = agent.run_sync("Book it.").all_messages()
    agent.run_sync("Thanks.", message_history=history, conversation_id=history[-1].conversation_id)
    steps = ["Book it.", "get_order", "book failed", "book", "refund", "Done.", "Thanks.", "Bye."]
    assert list(map(story, runs())) == [steps]


def test_a_rejection_keeps_its_reason(shop, dosing):
    from pydantic_ai import DeferredToolRequests, DeferredToolResults, Tool, ToolDenied

    tools = [shop.tools[0], Tool(shop.tools[1], requires_approval=True)]
    agent = pydantic_agent(shop, dosing(), tools=tools, output_type=[str, DeferredToolRequests])
    shop.will([LOOK, REFUND], REFUND, "Done.")
    result = agent.run_sync("Refund 7.")
    for decision in (ToolDenied("Not on Sundays."), True):
        answers = DeferredToolResults(approvals={result.output.approvals[0].tool_call_id: decision})
        result = agent.run_sync(
            message_history=result.all_messages(), deferred_tool_results=answers
        )
    (run,) = runs()
    assert story(run) == ["Refund 7.", "get_order", "refund rejected", "refund", "Done."]
    assert (run.steps[2].text, run.tokens) == ("Not on Sundays.", 30)


def test_a_subagent_is_a_run_of_its_own_that_no_person_asked_for(shop, dosing):
    shared = dosing()
    helper = pydantic_agent(shop, shared)

    async def ask(question: str) -> str:
        return (await helper.run(question)).output

    shop.will(("ask", {"question": "Book a day."}), GOOD_DATE, "Booked it.", "Done.")
    pydantic_agent(shop, shared, tools=[ask]).run_sync("Plan.", conversation_id="t")
    main, inner = runs()
    assert (main.id, story(main)) == ("t", ["Plan.", "ask", "Done."])
    assert inner.id.startswith("t/") and story(inner) == ["(Book a day.)", "book", "Booked it."]


def test_pictures_and_values_that_are_not_json(shop, dosing):
    from pydantic_ai import BinaryContent

    picture = BinaryContent(b"\x89PNG" + bytes(20_000), media_type="image/png")

    def prices():
        return {datetime.date(2026, 1, 2): 99}

    def photo():
        return picture

    shop.will([("prices", {}), ("photo", {})], "Done.")
    pydantic_agent(shop, dosing(), tools=[prices, photo]).run_sync(["How much?", picture])
    (run,) = runs()
    assert story(run) == ["How much?\n[image/png]", "prices", "photo", "Done."]
    assert run.steps[1].text == '{"2026-01-02":99}' and len(run.steps[2].text) < 100


def test_the_call_that_uses_up_the_retries_is_recorded(shop, dosing):
    from pydantic_ai import UnexpectedModelBehavior

    shop.will(*[("refund", {"id": "seven"})] * 2)
    with pytest.raises(UnexpectedModelBehavior):
        pydantic_agent(shop, dosing()).run_sync("Refund 7.")
    (run,) = runs()
    assert story(run) == ["Refund 7.", "refund failed", "refund failed"]
    assert all("valid integer" in step.text for step in run.steps[1:])


def test_a_structured_reply_is_held_once_and_uses_up_no_retry(shop, dosing):
    answers = [("final_result", {"response": value}) for value in (True, False)]
    shop.will(BAD_DATE, *answers)
    agent = pydantic_agent(shop, dosing(**CHECKS), output_type=bool, retries=0)
    assert agent.run_sync("Book it.").output is False
    steps = ["Book it.", "book failed", "final_result", "held reply", "final_result"]
    assert story(runs()[0]) == steps


def test_a_streamed_run_is_checked_and_recorded(shop, dosing):
    import asyncio

    from pydantic_ai import Agent
    from pydantic_ai.models.function import DeltaToolCall, FunctionModel

    async def respond(messages, info):
        yield {0: DeltaToolCall("refund", '{"id": 7}')} if len(messages) < 5 else "Done."

    async def stream():
        model = FunctionModel(stream_function=respond)
        agent = Agent(model, tools=shop.tools, capabilities=[dosing(**CHECKS)])
        async with agent.run_stream("Refund 7.") as result:
            return await result.get_output()

    assert asyncio.run(stream()) == "Done."
    assert story(runs()[0]) == ["Refund 7.", "held refund", "refund", "Done."]
