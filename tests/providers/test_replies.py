"""Thinking, tools and parameters, against each simulated provider. Its module names its source."""

import json

import pytest

from memdose_distill.llm.conversation import Conversation
from memdose_distill.llm.errors import ContextExceeded, NoAnswer, ProviderDown
from memdose_distill.miners.llm.mine import mine_with_model
from memdose_distill.records import Run, Step
from tests.support.providers.anthropic import Anthropic, Bedrock
from tests.support.providers.base import Says
from tests.support.providers.gemini import Gemini
from tests.support.providers.ollama import Ollama
from tests.support.providers.openai import VLLM, Azure, OpenAI, OpenRouter
from tests.support.teaching import Paid

pytestmark = pytest.mark.slow

MODELS = {
    "anthropic/claude-sonnet-5-5": Anthropic,
    "openai/gpt-5.6": OpenAI,
    "gemini/gemini-3.1-pro-preview": Gemini,
    "openrouter/anthropic/claude-sonnet-5.5": OpenRouter,
    "hosted_vllm/openai/gpt-oss-120b": VLLM,
    "ollama_chat/qwen3:8b": Ollama,
    "azure/my-deployment": Azure,
    "bedrock/us.anthropic.claude-sonnet-5": Bedrock,
}
every_model = pytest.mark.parametrize("name", MODELS)
TASK = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Book a seat."}]
SEAT = {"type": "object", "properties": {"seat": {"type": "integer"}}}
TOOLS = [{"type": "function", "function": {"name": "book", "description": "", "parameters": SEAT}}]
RUN = Run(id="r", task_id="t", scenario="t", task="Book.", steps=(Step("call", "Done", "book"),))


def ask(model, messages=TASK, **options):
    return Conversation(model.llm, Paid(), "e").reply(messages, max_tokens=2000, **options)


def mine(model):
    return mine_with_model([[RUN]], model.llm, Paid())


def last_chat(model):
    return json.dumps([request for request in model.server.requests if "name" not in request][-1])


@every_model
def test_a_model_that_thinks_has_room_whether_or_not_litellm_knows_it(hosted, name):
    """Thinking counts against the limit; litellm's table flags no reasoner under most hosts."""
    model = hosted(MODELS[name](lambda _: Says('{"lessons": []}', thinks=9000)), name)
    reply = ask(model)
    assert (reply.text, reply.usage.calls, reply.usage.output) == ('{"lessons": []}', 1, 9004)
    assert mine(model).failed == []
    assert not model.server.refused


@every_model
def test_longer_thinking_gets_a_second_try_and_endless_thinking_stops_the_job(hosted, name):
    model = hosted(MODELS[name](lambda _: Says("Yes.", thinks=25_000)), name)
    reply = ask(model)
    assert (reply.text, reply.usage.calls, reply.usage.output) == ("Yes.", 2, 18_000 + 25_001)
    model.server.script = lambda _: Says("Never.", thinks=10**6)
    for error in (NoAnswer, NoAnswer, ProviderDown):
        with pytest.raises(error, match=r"before it began to answer.*--reply-tokens"):
            ask(model)


@every_model
def test_tool_calls_go_round_with_their_thinking(hosted, name):
    def script(turn):
        return Says(calls=[("book", {"seat": turn})] * 2, thinks=9) if turn < 2 else Says("Booked.")

    model = hosted(MODELS[name](script), name, args={"reasoning_effort": "low"})
    talk, messages, seats = Conversation(model.llm, Paid(), "e"), list(TASK), []
    while (reply := talk.reply(messages, max_tokens=500, tools=TOOLS)).tool_calls:
        seats += [call.arguments["seat"] for call in reply.tool_calls]
        messages.append(reply.message)
        messages += [
            {"role": "tool", "tool_call_id": c.id, "content": "ok"} for c in reply.tool_calls
        ]
    assert (seats, reply.text, model.server.refused) == ([0, 0, 1, 1], "Booked.", [])
    if MODELS[name] is Anthropic:
        assert last_chat(model).count('"signature"') == 2
    elif MODELS[name] is not Azure:  # whose route returns no thinking
        assert "signed-0" in last_chat(model) and "signed-1" in last_chat(model)


@every_model
def test_a_tool_call_after_a_preamble_is_kept(hosted, name):
    """OpenAI's Responses route returns the two as separate items, which litellm must join."""
    says = Says("I will book it.", calls=[("book", {"seat": 1}), ("book", {"seat": 2})], thinks=9)
    model = hosted(MODELS[name](lambda _: says), name, args={"reasoning_effort": "low"})
    reply = ask(model, tools=TOOLS)
    assert reply.text == "I will book it."
    assert [call.arguments for call in reply.tool_calls] == [{"seat": 1}, {"seat": 2}]
    if MODELS[name] is OpenAI:
        assert "input" in model.server.requests[-1]  # the Responses route was really taken


@every_model
def test_claude_gets_cache_marks_through_any_host_and_no_other_model_does(hosted, name):
    model = hosted(MODELS[name](lambda _: Says(calls=[("book", {})])), name)
    reply = ask(model, tools=TOOLS)
    result = {"role": "tool", "tool_call_id": reply.tool_calls[0].id, "content": "ok"}
    ask(model, [*TASK, reply.message, result], tools=TOOLS)
    marks = sum(map(last_chat(model).count, ('"cache_control"', '"cachePoint"')))
    assert marks == (3 if "claude" in name else 0)


def test_thinking_from_before_an_edit_of_the_history_is_left_out(hosted):
    """Claude's "Preserved thinking": a block is refused once anything before it has changed."""
    model = hosted(Anthropic(lambda _: Says("Next.", thinks=9)), "claude-sonnet-5-5")
    talk, messages, kept = Conversation(model.llm, Paid(), "e"), list(TASK), []
    for step in range(6):
        if step == 3:
            messages[3] = {"role": "user", "content": "[removed]"}
        messages += [
            talk.reply(messages, max_tokens=99).message,
            {"role": "user", "content": "On."},
        ]
        kept.append(last_chat(model).count('"signature"'))
    assert (kept, model.server.refused) == ([0, 1, 2, 1, 2, 3], [])


@pytest.mark.parametrize(
    ("name", "server", "sent"),
    [
        ("gpt-5.2", OpenAI, '"reasoning_effort": "high"'),
        ("openai/not-in-the-table", OpenAI, '"reasoning_effort": "high"'),
        ("azure/my-deployment", Azure, '"reasoning_effort": "high"'),
        ("hosted_vllm/openai/gpt-oss-120b", VLLM, '"reasoning_effort": "high"'),
        ("openrouter/deepseek/deepseek-v4", OpenRouter, '"reasoning_effort": "high"'),
        ("claude-sonnet-5-5", Anthropic, '"effort": "high"'),
        ("claude-sonnet-4-5", Anthropic, '"budget_tokens"'),
        ("gemini/gemini-3.1-pro-preview", Gemini, '"thinkingLevel": "high"'),
        ("ollama_chat/gpt-oss:20b", Ollama, '"think": "high"'),
    ],
)
def test_an_effort_reaches_every_request(hosted, name, server, sent):
    """gpt-5.2 does not reason unless told to: `default_reasoning_effort` in litellm's table."""
    model = hosted(
        server(lambda _: Says('{"lessons": []}')), name, args={"reasoning_effort": "high"}
    )
    ask(model)
    assert mine(model).failed == []
    chats = [json.dumps(request) for request in model.server.requests if "name" not in request]
    assert [sent in chat for chat in chats] == [True] * 3
    assert not model.server.refused


def test_a_thinking_budget_above_the_usual_room_fits(hosted):
    thinking = {"type": "enabled", "budget_tokens": 30_000}
    model = hosted(Anthropic(), "claude-sonnet-4-5", args={"thinking": thinking})
    assert (ask(model).text, model.server.refused) == ("OK", [])


def test_gemini_3_keeps_its_own_temperature_unless_the_user_chooses(hosted):
    """litellm's Gemini client warns that it loops below temperature 1."""
    model = hosted(Gemini(lambda _: Says("no JSON")), "gemini/gemini-3.1-pro-preview")
    ask(model)
    mine(model)
    assert {r["generationConfig"].get("temperature", 1) for r in model.server.requests} == {1}
    ask(model, temperature=0.7)
    assert model.server.requests[-1]["generationConfig"]["temperature"] == 0.7


@pytest.mark.parametrize(("context", "asked"), [(None, 32_768), (12_000, 12_000)])
def test_ollama_is_told_its_context_and_never_cuts_a_prompt(hosted, context, asked):
    """docs/context-length.mdx: the default is 4K below 24 GiB of VRAM."""
    model = hosted(Ollama(), "ollama_chat/qwen3:8b", context=context)
    ask(model, [{"role": "user", "content": "word " * 6000}])
    with pytest.raises(ContextExceeded, match="--context"):
        ask(model, [{"role": "user", "content": "word " * 60_000}])
    assert {r["options"]["num_ctx"] for r in model.server.requests if "options" in r} == {asked}
    assert not model.server.cut_prompts


def test_a_request_over_the_minutes_allowance_is_a_context_error(hosted):
    """Worded as in https://github.com/continuedev/continue/issues/10602."""
    model = hosted(OpenAI(), "gpt-4.1")
    model.server.tokens_a_minute = 30_000
    with pytest.raises(ContextExceeded):
        ask(model, [{"role": "user", "content": "word " * 30_000}])
    assert len(model.server.refused) == 1


@pytest.mark.parametrize(
    ("name", "server", "limit"),
    [("gpt-5.2", OpenAI, "tokens_a_minute"), ("hosted_vllm/openai/gpt-oss-120b", VLLM, "context")],
)
def test_room_to_think_gives_way_to_a_limit_that_the_server_states(hosted, name, server, limit):
    model = hosted(server(lambda _: Says("Yes.", thinks=6000)), name)
    setattr(model.server, limit, 8192)
    assert [ask(model).text for _ in range(3)] == ["Yes."] * 3
    assert len(model.server.refused) == 1


def test_a_vllm_name_that_starts_with_openai_gets_a_hint(hosted):
    """vLLM serves a model under its hub id, and litellm strips the prefix `openai/`."""
    with pytest.raises(ProviderDown, match="--model hosted_vllm/openai/gpt-oss-120b"):
        ask(hosted(VLLM(), "openai/gpt-oss-120b"))


def test_bedrock_gets_the_schema_without_its_bounds(hosted):
    """https://github.com/vercel/ai/issues/17197"""
    name = "bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0"
    model = hosted(Bedrock(lambda _: Says('{"lessons": []}')), name)
    assert (mine(model).failed, model.server.refused) == ([], [])
    assert "additionalProperties" in last_chat(model)


@pytest.mark.parametrize(
    ("key", "args", "words"),
    [("wrong", {}, "refused the key"), (None, {"reasoning_effort": "hihg"}, "--model-arg")],
)
def test_a_wrong_key_or_argument_stops_the_job_before_any_task_is_sent(
    hosted, monkeypatch, key, args, words
):
    model = hosted(OpenAI(), "openai/mine", args=args)
    if key:
        monkeypatch.setenv("OPENAI_API_KEY", key)
    assert words in mine_with_model([[RUN]] * 20, model.llm, Paid()).stopped
    assert len(model.server.requests) <= 2
    assert "Book" not in json.dumps(model.server.requests)
