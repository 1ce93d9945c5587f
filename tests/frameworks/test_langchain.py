"""LangChain's own ways of rewriting, pausing and nesting a run."""

import pytest

from tests.support.checked import LOOK_FIRST, library_with
from tests.support.frameworks import (
    BAD_DATE,
    CHECKS,
    GOOD_DATE,
    LOOK,
    REFUND,
    langchain_agent,
    runs,
    story,
)

pytestmark = pytest.mark.slow

THREAD = {"configurable": {"thread_id": "t"}}


def asking(content):
    return {"messages": [{"role": "user", "content": content}]}


@pytest.fixture
def dosing():
    from memdose.integrations.langchain import Memdose

    return Memdose


@pytest.fixture
def saver():
    from langgraph.checkpoint.memory import InMemorySaver

    return InMemorySaver()


@pytest.mark.parametrize("config", [THREAD, None])
def test_a_summary_takes_nothing_from_the_record_or_from_checks(shop, dosing, saver, config):
    from langchain.agents.middleware import SummarizationMiddleware
    from langchain_openai import ChatOpenAI

    writer = ChatOpenAI(model="weak", base_url=shop.url, api_key="none")
    summary = SummarizationMiddleware(writer, trigger=("messages", 5), keep=("messages", 2))
    agent = langchain_agent(shop, summary, dosing(**CHECKS), checkpointer=config and saver)
    shop.will(LOOK, BAD_DATE, GOOD_DATE, REFUND, "Done.", "Bye.")
    assert "summary" in agent.invoke(asking("Book it."), config)["messages"][0].content
    expected = ["Book it.", "get_order", "book failed", "book", "refund", "Done."]
    if config:
        agent.invoke(asking("Thanks."), config)
        expected += ["Thanks.", "Bye."]
    assert list(map(story, runs())) == [expected]


@pytest.mark.parametrize("same_process", [True, False])
def test_a_rejection_keeps_its_reason(shop, dosing, saver, same_process):
    from langchain.agents.middleware import HumanInTheLoopMiddleware
    from langgraph.types import Command

    def build():
        review = HumanInTheLoopMiddleware({"refund": True})
        return langchain_agent(shop, dosing(), review, checkpointer=saver)

    shop.will([LOOK, REFUND], REFUND, "Done.")
    agent = build()
    agent.invoke(asking("Refund 7."), THREAD)
    for decision in ({"type": "reject", "message": "Not on Sundays."}, {"type": "approve"}):
        agent = agent if same_process else build()
        agent.invoke(Command(resume={"decisions": [decision]}), THREAD)
    (run,) = runs()
    assert story(run) == ["Refund 7.", "get_order", "refund rejected", "refund", "Done."]
    assert (run.steps[2].text, run.tokens) == ("Not on Sundays.", 30)


def test_a_subagent_is_a_run_of_its_own_that_no_person_asked_for(shop, dosing, saver):
    shared = dosing()
    helper = langchain_agent(shop, shared)

    def ask(question: str) -> str:
        """Ask the helper."""
        return helper.invoke(asking(question))["messages"][-1].content

    shop.will(("ask", {"question": "Book a day."}), GOOD_DATE, "Booked it.", "Done.")
    langchain_agent(shop, shared, tools=[ask], checkpointer=saver).invoke(asking("Plan."), THREAD)
    main, inner = runs()
    assert (main.id, story(main)) == ("t", ["Plan.", "ask", "Done."])
    assert inner.id.startswith("t/") and story(inner) == ["(Book a day.)", "book", "Booked it."]


def test_a_call_that_is_tried_again_is_recorded_each_time(shop, dosing):
    from langchain.agents.middleware import ToolRetryMiddleware

    results = iter([None, "Up."])

    def ping() -> str:
        """Ping."""
        return next(results).strip()

    shop.will(("ping", {}), "Done.")
    retry = ToolRetryMiddleware(initial_delay=0)
    langchain_agent(shop, retry, dosing(), tools=[ping]).invoke(asking("Ping."))
    assert story(runs()[0]) == ["Ping.", "ping failed", "ping", "Done."]


def test_a_call_whose_result_goes_to_the_user_is_never_held(shop, dosing):
    from langchain_core.tools import tool

    shop.will(REFUND)
    agent = langchain_agent(
        shop, dosing(**CHECKS), tools=[shop.tools[0], tool(return_direct=True)(shop.tools[1])]
    )
    assert agent.invoke(asking("Refund 7."))["messages"][-1].content == "Refunded."
    assert story(runs()[0]) == ["Refund 7.", "refund"]


def test_a_structured_reply_is_held_once(shop, dosing):
    from langchain.agents.structured_output import ToolStrategy
    from pydantic import BaseModel

    class Answer(BaseModel):
        booked: bool

    shop.will(BAD_DATE, ("Answer", {"booked": True}), GOOD_DATE, ("Answer", {"booked": False}))
    agent = langchain_agent(shop, dosing(**CHECKS), response_format=ToolStrategy(Answer))
    assert agent.invoke(asking("Book it."))["structured_response"] == Answer(booked=False)
    assert story(runs()[0]) == ["Book it.", "book failed", "Answer", "held reply", "book", "Answer"]


def test_a_picture_is_named_and_not_stored(shop, dosing):
    picture = {"type": "image", "base64": "QUJD" * 5000, "mime_type": "image/png"}
    shop.will("A cat.")
    langchain_agent(shop, dosing()).invoke(asking([{"type": "text", "text": "What?"}, picture]))
    assert story(runs()[0]) == ["What?\n[image]", "A cat."]


def test_a_streamed_run_is_checked_and_recorded(shop, dosing):
    shop.will([REFUND, BAD_DATE], REFUND, "Done.", "I could not book it.")
    agent = langchain_agent(shop, dosing(**CHECKS))
    assert list(agent.stream(asking("Refund 7."), stream_mode="messages"))
    assert story(runs()[0]) == [
        *("Refund 7.", "held refund", "book failed", "refund"),
        *("Done.", "held reply", "I could not book it."),
    ]


def test_status_counts_the_warnings_and_mining_takes_none_for_an_error(shop, dosing, cli, tmp_path):
    library_with(tmp_path / "library", LOOK_FIRST)
    agent = langchain_agent(shop, dosing(**CHECKS))
    shop.will(REFUND, LOOK, REFUND, "Done.", REFUND, REFUND, "Done.")
    for text in ("Refund 7.", "Pay 7 back."):
        agent.invoke(asking(text))
    (count,) = cli("status", "--json", "--library", "library").json["checks"]
    assert (count["fired"], count["changed_course"]) == (2, 1)
    cli("mine", "--library", "library")
    assert "memdose check" not in cli("list", "--all", "--json", "--library", "library").out
