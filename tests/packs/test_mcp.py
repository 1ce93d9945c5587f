"""The SDK's own client, against `memdose mcp` on standard input and output."""

import asyncio
import json
import os
import sys

import pytest
from mcp import Client, StdioServerParameters

from memdose_distill.library.store import Store
from tests.packs.examples import PAYMENT_TASK
from tests.support.checked import LOOK_FIRST

pytestmark = pytest.mark.slow

TASK = "Open a ticket about the broken printer."


def failed_run(title):
    arguments = json.dumps({"title": title, "priority": "Urgent"})
    call = {
        "id": "1",
        "type": "function",
        "function": {"name": "open_ticket", "arguments": arguments},
    }
    error = "Error: priority must be one of 'low', 'normal', 'high'"
    return [
        {"role": "user", "content": f"Open a ticket about the {title}."},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": error},
    ]


def talk(folder, conversation, *flags):
    env = {name: value for name, value in os.environ.items() if name != "MEMDOSE_LIBRARY"}
    arguments = ["-m", "memdose", "mcp", *flags]
    server = StdioServerParameters(command=sys.executable, args=arguments, env=env, cwd=folder)

    async def session():
        async with Client(server) as client:

            async def call(tool, fails=False, **given):
                result = await client.call_tool(tool, given)
                assert result.is_error == fails, result
                return result.content[0].text

            await conversation(call)

    asyncio.run(session())


def test_a_saved_run_is_only_recorded_until_mine_learns_from_it(tmp_path, cli):
    async def conversation(call):
        first, second = json.dumps(failed_run("broken screen")), failed_run("lost badge")
        await call("save_trajectory", trajectory_data=first, task_id="t1", success=False)
        await call("save_trajectory", trajectory_data=second)
        assert "No guidelines" in await call("get_guidelines", task=TASK)
        assert cli("mine", "--json").json["guidelines"] >= 1
        assert "open_ticket" in await call("get_guidelines", task=TASK)

    talk(tmp_path, conversation)
    assert "open_ticket" in cli("select", TASK).out
    cli("export", "--output", "pack.json")
    assert "open_ticket" in cli("select", TASK, "--pack", "pack.json").out
    assert "broken screen" not in (tmp_path / "pack.json").read_text()
    with Store.open(tmp_path / ".memdose") as store:
        outcomes = {run.task_id: run.success for run in store.runs()}
    assert (outcomes.pop("t1"), list(outcomes.values())) == (False, [None])


def test_a_pack_is_served_by_model_and_bad_input_is_explained(tmp_path, pack, pack_file):
    async def conversation(call):
        for data in ("{not json", "[]", '["Hello"]', '{"a": 1}'):
            assert "messages" in await call("save_trajectory", fails=True, trajectory_data=data)
        weak = await call("get_guidelines", task=PAYMENT_TASK, model="weak")
        assert weak == pack.select(PAYMENT_TASK, "weak").text
        assert await call("get_guidelines", task="x") == pack.select("x", "strong").text

    talk(tmp_path, conversation, "--pack", str(pack_file), "--model", "strong")


def test_a_call_can_be_checked(tmp_path, cli):
    check = json.dumps(LOOK_FIRST.check.to_json())
    cli("add", LOOK_FIRST.text, "--check", check)
    asked = [{"role": "user", "content": "Refund order 7."}]

    async def conversation(call):
        assert LOOK_FIRST.text in await call("check_call", messages=asked, call={"name": "refund"})
        assert await call("check_call", messages=asked) == "No check fires."
        assert "not a tool call" in await call("check_call", fails=True, messages=asked, call={})

    talk(tmp_path, conversation)


def test_a_missing_pack_stops_the_server_at_once(cli):
    assert "missing.json" in cli("mcp", "--pack", "missing.json", code=2).err
