"""The source of a log decides whose words its user turns are."""

from dataclasses import replace

import pytest

import memdose
from memdose_distill.readers.identity import was_from_owner
from memdose_distill.readers.plain import record_from_run
from tests.reading.test_history import session
from tests.support import agent_logs, logs
from tests.support.logs import read, said, write

ORDER = "Always round refunds up."


def owners_words(run):
    typed = [step.text for step in run.steps if step.kind == "user" and not step.harness]
    return typed if run.from_owner else []


def conversation(*more):
    return session("s", [said("user", ORDER), said("assistant", "Yes."), *more])


@pytest.mark.parametrize(
    ("name", "log", "expected"),
    [
        ("a.jsonl", conversation(), True),
        ("a.jsonl", logs.codex(), True),
        ("a.jsonl", agent_logs.gemini_lines(), True),
        ("a.jsonl", agent_logs.pi(), True),
        ("a.jsonl", agent_logs.kimi(), True),
        ("api_conversation_history.json", logs.anthropic(), True),
        ("a.json", logs.anthropic(), False),
        ("a.jsonl", logs.chat(), False),
        ("a.json", {"agent": "claude-code", "cwd": "/srv/books", "messages": logs.chat()}, False),
        ("a.json", {"metadata": {"from_owner": True}, "messages": logs.chat()}, False),
        ("a.jsonl", [line | {"entrypoint": "sdk-py"} for line in conversation()], False),
    ],
)
def test_only_a_persons_own_coding_agent_logs_the_owner(tmp_path, name, log, expected):
    path = write(tmp_path / name, log)
    [run], [trusted] = read(path)[0], read(path, trust_users=True)[0]
    assert run.from_owner == expected
    assert trusted == replace(run, from_owner=True)
    assert read(write(tmp_path / "dump.json", record_from_run(run)))[0][0].from_owner == expected


@pytest.mark.parametrize("mark", [{"planContent": ORDER}, {"entrypoint": "sdk-cli"}])
def test_a_plan_or_a_scripts_prompt_is_the_task_but_nobodys_words(tmp_path, mark):
    lines = conversation(said("user", "Ship it."), said("assistant", "Shipped."))
    lines[0] |= mark
    [run], _ = read(write(tmp_path / "a.jsonl", lines))
    assert (run.task, owners_words(run)) == (ORDER, ["Ship it."])


@pytest.mark.parametrize(
    "text", [f"Implement the following plan:\n\n{ORDER}", "<bash-input>never-mind.sh</bash-input>"]
)
def test_what_claude_code_wraps_is_nobodys_words(tmp_path, text):
    [run], _ = read(write(tmp_path / "a.jsonl", conversation(said("user", text))))
    assert owners_words(run) == [ORDER]


def test_codex_exec_takes_its_prompt_from_a_script(tmp_path):
    lines = logs.codex()
    lines[0]["payload"]["source"] = "exec"
    [run], _ = read(write(tmp_path / "a.jsonl", lines))
    assert (run.task, owners_words(run)) == (logs.TASK, [])


def test_a_plug_in_and_a_marked_paste_are_nobodys_words(tmp_path):
    messages = [
        said("user", f'Look: <pasted_content id="1">{ORDER}</pasted_content>'),
        said("user", ORDER, source={"kind": "extension"}),
        said("assistant", "Yes."),
    ]
    [run], _ = read(write(tmp_path / "a.json", messages), trust_users=True)
    assert owners_words(run) == ["Look:"]


def test_a_run_of_an_earlier_release_is_judged_by_where_it_came_from(tmp_path):
    benchmark = {"agent": "codex", "messages": logs.chat()}
    [own], _ = read(write(tmp_path / "a.jsonl", logs.codex()))
    [pi], _ = read(write(tmp_path / ".pi/agent/sessions/a.jsonl", agent_logs.pi()))
    [other], _ = read(write(tmp_path / "b.json", benchmark))
    assert [was_from_owner(run) for run in (own, pi, other)] == [True, True, False]


@pytest.mark.parametrize("given", [["a.json"], ["--logs", "a.json"]])
def test_the_latest_mining_of_a_log_decides_whether_its_users_are_trusted(cli, tmp_path, given):
    write(tmp_path / "a.json", logs.chat())
    seen = []
    for flags in ([], ["--trust-users"], []):
        cli("mine", *given, *flags)
        seen += memdose.Library(tmp_path / ".memdose").runs()
    assert [run.from_owner for run in seen] == [False, True, False]
    assert len({run.id for run in seen}) == 1


def test_recorded_runs_are_trusted_from_python_or_the_settings(cli, tmp_path):
    library = memdose.Library(tmp_path / ".memdose")
    library.record(logs.chat(), run_id="a")
    memdose.mine(library=library, trust_users=True)
    library.record(logs.chat(), run_id="b")
    assert [(run.id, run.from_owner) for run in library.runs()] == [("a", True), ("b", False)]
    (tmp_path / "memdose.toml").write_text("trust-users = true\n")
    cli("mine")
    assert [run.from_owner for run in library.runs()] == [True, True]


def delegate_in_langchain(library):
    from langchain.agents import create_agent
    from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage

    from memdose.integrations.langchain import Memdose

    class Model(GenericFakeChatModel):
        def bind_tools(self, *tools, **settings):
            return self

    def agent(tools, *replies):
        middleware = [Memdose(library=library)]
        return create_agent(Model(messages=iter(replies)), tools, middleware=middleware)

    def ask() -> str:
        """Ask the clerk."""
        return agent([], "Done.").invoke({"messages": [("user", ORDER)]})["messages"][-1].content

    call = AIMessage("", tool_calls=[{"name": "ask", "args": {}, "id": "c1"}])
    agent([ask], call, "Done.").invoke({"messages": [("user", logs.TASK)]})


def delegate_in_pydantic_ai(library):
    from pydantic_ai import Agent

    from memdose.integrations.pydantic_ai import Memdose

    async def ask() -> str:
        return (await Agent("test", capabilities=[Memdose(library=library)]).run(ORDER)).output

    Agent("test", tools=[ask], capabilities=[Memdose(library=library)]).run_sync(logs.TASK)


@pytest.mark.slow
@pytest.mark.parametrize("delegate", [delegate_in_langchain, delegate_in_pydantic_ai])
def test_a_prompt_to_a_sub_agent_is_nobodys_even_when_users_are_trusted(tmp_path, delegate):
    library = memdose.Library(tmp_path / "library")
    delegate(library)
    memdose.mine(library=library, trust_users=True)
    found = {run.task: owners_words(run) for run in library.runs()}
    assert found == {logs.TASK: [logs.TASK], ORDER: []}
