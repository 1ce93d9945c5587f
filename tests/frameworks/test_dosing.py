"""Each framework's real package runs an agent against a scripted server on loopback."""

import asyncio
import json
import logging
from dataclasses import replace
from itertools import pairwise

import pytest

import memdose
from memdose_distill.library.store import Store
from memdose_dosing.pack import build_pack
from memdose_dosing.pack_file import write_pack
from tests.packs.examples import BRAKE, MINED_SINCE, PAYMENT_TASK, prescribe
from tests.support.model_server import Scripted, ScriptedServer, prompt_text

pytestmark = pytest.mark.slow

TEXTS = {guideline.id: guideline.text for guideline in MINED_SINCE}
DOSE = [TEXTS[id] for id in ("confirm", "payment", "brake")]


def start_engine() -> str:
    """Start the engine."""
    return BRAKE


def press_brake() -> str:
    """Press the brake."""
    return "Pressed."


def book_trip() -> str:
    """Book a trip."""
    raise ValueError("No seats are left.")


def reply(request):
    done = sum(message["role"] == "tool" for message in request["messages"])
    if done == 2:
        return "Done."
    tool = ("start_engine", "book_trip")[done]
    call = {"id": f"c{done}", "type": "function", "function": {"name": tool, "arguments": "{}"}}
    message = {"role": "assistant", "content": None, "tool_calls": [call]}
    body = {"id": f"r{done}", "object": "chat.completion", "created": 1, "model": "weak"}
    body["choices"] = [{"index": 0, "message": message, "finish_reason": "tool_calls"}]
    body["usage"] = {"prompt_tokens": 9, "completion_tokens": 1, "total_tokens": 10}
    return Scripted(body=json.dumps(body))


def openai_agent(url, api="OpenAIChatCompletionsModel"):
    import agents
    from openai import AsyncOpenAI

    agents.set_tracing_disabled(True)
    model = getattr(agents, api)("weak", AsyncOpenAI(base_url=url, api_key="none"))
    tools = list(map(agents.function_tool, (start_engine, press_brake, book_trip)))
    return agents.Agent(name="driver", instructions="Be kind.", model=model, tools=tools)


def openai_agents(url, *pack, **settings):
    from agents import Runner

    from memdose.integrations.openai_agents import Memdose

    dosing = Memdose(*pack, **settings)

    def chat(id, *requests):
        history = []
        for request in requests:
            history.append({"role": "user", "content": request})
            result = asyncio.run(Runner.run(openai_agent(url), history, **dosing.options(id)))
            history = result.to_input_list()
        return history

    return chat


def langchain(url, *pack, run=lambda agent, *given: agent.invoke(*given), **settings):
    from langchain.agents import create_agent
    from langchain.agents.middleware import ToolRetryMiddleware
    from langchain_openai import ChatOpenAI
    from langgraph.checkpoint.memory import InMemorySaver

    from memdose.integrations.langchain import Memdose

    agent = create_agent(
        ChatOpenAI(model="weak", base_url=url, api_key="none"),
        [start_engine, press_brake, book_trip],
        system_prompt="Be kind.",
        middleware=[Memdose(*pack, **settings), ToolRetryMiddleware(max_retries=0)],
        checkpointer=InMemorySaver(),
    )

    def chat(id, *requests):
        config = {"configurable": {"thread_id": id}}
        return [run(agent, {"messages": [("user", text)]}, config) for text in requests][-1]

    return chat


def pydantic_ai(url, *pack, retries=1, **settings):
    from pydantic_ai import Agent, ModelRetry, Tool
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    from memdose.integrations.pydantic_ai import Memdose

    def refused() -> str:
        raise ModelRetry("No seats are left.")

    agent = Agent(
        OpenAIChatModel("weak", provider=OpenAIProvider(base_url=url, api_key="none")),
        instructions="Be kind.",
        tools=[start_engine, press_brake, Tool(refused, name="book_trip", max_retries=retries)],
        capabilities=[Memdose(*pack, **settings)],
    )

    def chat(id, *requests):
        history = None
        for text in requests:
            result = agent.run_sync(text, message_history=history, conversation_id=id)
            history = result.all_messages()
        return history

    return chat


each_framework = pytest.mark.parametrize("framework", [openai_agents, langchain, pydantic_ai])


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MEMDOSE_LIBRARY", str(tmp_path / "library"))
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    export(MINED_SINCE)
    with ScriptedServer(reply) as scripted:
        yield scripted


def export(guidelines):
    prescription = prescribe("weak", "curated:recall=turn", guidelines)
    write_pack(build_pack(guidelines, [prescription]), "pack.json")


def runs():
    with Store.open(memdose.Library().path) as store:
        return list(store.runs())


@each_framework
def test_the_server_sees_the_dose_and_the_run_is_recorded_once_without_it(server, framework):
    history = framework(server.url, "pack.json")("t1", PAYMENT_TASK, "Wake me up at seven.")
    sent = [request["messages"] for request in server.requests]
    assert len(sent) == 4
    assert all(later[: len(earlier)] == earlier for earlier, later in pairwise(sent))
    shown = prompt_text(server.requests[-1])
    assert [shown.count(text) for text in DOSE] == [1, 1, 1]
    assert shown.index("Be kind.") < shown.index(DOSE[0]) < shown.index(PAYMENT_TASK)
    assert sent[-1][0]["role"] == "system"
    assert "create_alarm" not in shown  # a tool that this agent lacks

    memdose.Library().record_outcome("t1", False)
    (run,) = runs()
    assert (run.id, run.task, run.model, run.success) == ("t1", PAYMENT_TASK, "weak", False)
    assert run.instructions == "Be kind."
    first, second = (step for step in run.steps if step.kind == "call")
    assert (first.tool, first.text) == ("start_engine", BRAKE)
    assert (second.tool, second.error) == ("book_trip", True)
    assert "Guidelines" not in str(run) + str(history)
    assert memdose.mine().runs == 1


@each_framework
def test_a_new_export_is_picked_up_and_no_fault_reaches_the_agent(
    server, framework, tmp_path, caplog
):
    (tmp_path / "pack.json").unlink()
    (tmp_path / "a-file").touch()
    chat = framework(server.url, "pack.json", library=tmp_path / "a-file/library")
    with caplog.at_level(logging.ERROR):
        chat("t1", PAYMENT_TASK)
    assert caplog.text.count("undosed") == caplog.text.count("not recorded") == 1
    for id, text in (("t2", "Ask first."), ("t3", "Ask twice.")):
        export([replace(MINED_SINCE[0], text=text)])
        chat(id, PAYMENT_TASK)
        assert text in prompt_text(server.requests[-1])


@each_framework
def test_a_held_out_conversation_gets_no_dose_and_is_recorded_as_that(server, framework):
    pack, chat = memdose.load_pack("pack.json"), framework(server.url, "pack.json", holdout=0.5)
    ids = {pack.assign(f"t{n}", "weak", 0.5): f"t{n}" for n in range(9)}
    for dose, id in ids.items():
        chat(id, PAYMENT_TASK)
        assert ("Guidelines" in prompt_text(server.requests[-1])) == (dose != "none")
    assert {run.dose: run.id for run in runs()} == ids
    assert {run.pack for run in runs()} == {pack.fingerprint}


@each_framework
def test_a_trial_gives_each_conversation_one_of_two_packs_and_records_which(server, framework):
    trial = memdose.PackTrial(build_pack([]), memdose.load_pack("pack.json", follow=True))
    chat, ids = framework(server.url, trial), {trial.assign(f"t{n}")[1]: f"t{n}" for n in range(19)}
    for label, id in ids.items():
        chat(id, PAYMENT_TASK)
        assert ("Guidelines" in prompt_text(server.requests[-1])) == label.endswith(":new")
    assert len(ids) == 2 and {run.pack: run.id for run in runs() if run.dose} == ids


def test_langchain_runs_asynchronously_too(server):
    def run(agent, *given):
        return asyncio.run(agent.ainvoke(*given))

    langchain(server.url, "pack.json", run=run)("t1", PAYMENT_TASK)
    assert all(text in prompt_text(server.requests[-1]) for text in DOSE)
    assert len(runs()) == 1


def test_pydantic_ai_records_a_run_that_gave_up(server):
    from pydantic_ai import UnexpectedModelBehavior

    with pytest.raises(UnexpectedModelBehavior):
        pydantic_ai(server.url, retries=0)("t1", PAYMENT_TASK)
    assert BRAKE in str(runs())


def test_a_conversation_that_the_server_holds_and_the_users_own_hooks(server):
    from agents import RunConfig, RunHooks, Runner

    from memdose.integrations.openai_agents import Memdose

    def respond(request):
        n = len(server.requests)
        call = {"type": "function_call", "call_id": f"c{n}", "name": "start_engine"}
        text = {"type": "output_text", "text": "Done.", "annotations": []}
        said = {"type": "message", "id": "m", "role": "assistant", "content": [text]}
        output = [call | {"arguments": "{}"} if n < 3 else said | {"status": "completed"}]
        return Scripted(body=json.dumps({"id": f"r{n}", "object": "response", "output": output}))

    class Theirs(RunHooks):
        async def on_tool_end(self, context, agent, tool, result):
            seen.append(tool.name)

    def their_filter(call):
        return replace(call.model_data, instructions="Be brief.")

    server.reply, seen = respond, []
    config = RunConfig(call_model_input_filter=their_filter)
    options = Memdose("pack.json").options(run_config=config, hooks=Theirs())
    agent = openai_agent(server.url, "OpenAIResponsesModel")
    asyncio.run(Runner.run(agent, PAYMENT_TASK, auto_previous_response_id=True, **options))
    assert [len(request["input"]) for request in server.requests] == [1, 1, 1]
    assert [DOSE[2] in request["input"][0].get("output", "") for request in server.requests] == [
        False,
        True,
        False,
    ]
    assert all(request["instructions"].startswith("Be brief.\n\n") for request in server.requests)
    assert seen == ["start_engine"] * 2
    (run,) = runs()
    assert [step.text for step in run.steps] == [PAYMENT_TASK, BRAKE, BRAKE, "Done."]
