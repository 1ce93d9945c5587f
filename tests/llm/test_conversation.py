"""What the agents share: tool calls, whole replies, and resuming."""

import pytest

from memdose_distill.llm.conversation import Conversation
from memdose_distill.llm.errors import NoAnswer, ProviderDown
from tests.support.model_server import Scripted
from tests.support.teaching import Paid, in_turn, scripted

TASK = [{"role": "user", "content": "Book it."}]
TOOLS = [{"type": "function", "function": {"name": "book", "parameters": {"type": "object"}}}]


def ask(llm, messages=TASK, journal=None, **options):
    talk = Conversation(llm, Paid() if journal is None else journal, "episode")
    return talk.reply(messages, max_tokens=100, **options)


def test_tool_calls_come_back_and_can_be_replayed_even_when_broken():
    calls = [("book", {"seat": 3}), ("book", '{"seat": '), ("book", "[1]"), ("book", "")]
    with scripted(in_turn(Scripted(calls=calls), "")) as (llm, server):
        reply = ask(llm, tools=TOOLS)
        results = [
            {"role": "tool", "tool_call_id": c.id, "content": "ok"} for c in reply.tool_calls
        ]
        last = ask(llm, [*TASK, reply.message, *results], tools=TOOLS)
    assert [call.arguments for call in reply.tool_calls] == [{"seat": 3}, None, None, {}]
    assert last.is_empty  # which ends a turn, after a tool's result
    assert server.requests[0]["tools"] == TOOLS
    replayed = server.requests[1]["messages"][1]["tool_calls"]
    assert [call["function"]["arguments"] for call in replayed] == ['{"seat": 3}', *["{}"] * 3]


def test_a_saved_reply_is_the_same_and_is_not_paid_for_again():
    journal = Paid()
    with scripted(lambda _: Scripted("On it.", calls=[("book", {})])) as (llm, server):
        assert ask(llm, journal=journal, tools=TOOLS) == ask(llm, journal=journal, tools=TOOLS)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "bad",
    [
        Scripted("", finish_reason="length"),
        Scripted("Half an ans", finish_reason="length"),
        Scripted("<think>So I should", finish_reason="length"),
        Scripted(calls=[("book", '{"se')], finish_reason="length"),
        Scripted(" \n"),
    ],
)
def test_a_cut_off_or_empty_reply_gets_more_room_and_both_are_counted(bad):
    with scripted(in_turn(bad, "Whole.")) as (llm, server):
        reply = ask(llm)
    assert (reply.text, reply.usage.calls) == ("Whole.", 2)
    assert [request["max_tokens"] for request in server.requests] == [16_100, 64_400]


def test_a_cut_off_reply_that_holds_enough_is_not_bought_again():
    with scripted(lambda _: Scripted("Done. And", finish_reason="length")) as (llm, server):
        assert ask(llm, enough=lambda text: "Done." in text).text == "Done. And"
    assert len(server.requests) == 1


def test_the_users_limit_is_never_passed_and_meeting_it_again_and_again_stops_the_job():
    cut = Scripted("", finish_reason="length")
    with scripted(lambda _: cut, reply_tokens=500) as (llm, server):
        for error in (NoAnswer, NoAnswer, ProviderDown, ProviderDown):
            with pytest.raises(error, match=r"cut off at 500 tokens.*--reply-tokens"):
                ask(llm)
    assert [request["max_tokens"] for request in server.requests] == [500] * 3


@pytest.mark.parametrize(
    ("written", "answer"),
    [
        ("<think>Try\n```python\nno()\n```\n</think>\n\nYes.", "Yes."),
        ("Opened by the template.</think>\nYes.", "Yes."),
        ('print("</think>")', 'print("</think>")'),
    ],
)
def test_thinking_is_no_part_of_the_answer(written, answer):
    with scripted(lambda _: written) as (llm, _):
        assert ask(llm).text.strip() == answer
