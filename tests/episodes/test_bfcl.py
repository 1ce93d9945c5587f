"""BFCL's real services and checker. The models are scripted, so no score here is a result."""

import json
from collections import Counter
from dataclasses import replace

import pytest

from memdose_distill.library.store import Store
from memdose_distill.llm.settings import ModelSettings
from memdose_dosing.checks import is_warning
from memdose_dosing.pack import build_pack
from memdose_dosing.records import Guideline
from memdose_eval.agents.tool_agent import DONE, GrammarTools, ToolAgent, tool_call_message
from memdose_eval.environments.bfcl import engine
from memdose_eval.environments.bfcl.dataset import SPLITS, read_cases
from memdose_eval.environments.bfcl.environment import CallExecutor, run_turns
from memdose_eval.environments.registry import load_tasks, open_runner
from memdose_eval.episodes.jobs import control_job, make_job
from memdose_eval.episodes.protocol import EnvironmentOptions
from tests.support.checked import checked
from tests.support.model_server import Scripted, ScriptedServer, prompt_text

pytestmark = pytest.mark.slow
MODEL = "openai/scripted"


@pytest.fixture(scope="module")
def every():
    engine.setup()
    return [case for split in SPLITS for case in read_cases(split)]


def verdict(case, solving, turns=None):
    turns = turns or range(len(case.requests))
    replies = iter(
        message
        for turn in turns
        for steps in [map(case.step, case.reference[turn] if solving else ())]
        for message in (
            *(tool_call_message(0, s.tool, json.dumps(s.arguments)) for s in steps),
            DONE,
        )
    )
    names = [tool.name for tool in case.tools]
    with engine.start_worker(case.entry, names) as worker:
        services = CallExecutor(worker, names)
        agent = ToolAgent("", lambda _: next(replies), services.execute, 20)
        return run_turns(agent, services, case, turns)[0]


def test_every_reference_passes_twice_in_a_row_and_doing_nothing_fails(every):
    found = Counter((verdict(c, True), verdict(c, True), verdict(c, False)) for c in every)
    assert found == {(True, True, False): 200}


def test_a_turn_is_judged_after_the_reference_history(every):
    for task in load_tasks(EnvironmentOptions("bfcl-turns"), "train")[::8]:
        case, turns = task.data["case"], task.data["turns"]
        assert (verdict(case, True, turns), verdict(case, False, turns)) == (True, False), task.id


def test_the_splits_are_apart_and_even_over_the_domains(every):
    assert len({case.entry["id"] for case in every}) == 200
    for split, size in zip(SPLITS, (20, 10, 20), strict=True):
        domains = Counter(int(case.entry["id"].split("_")[-1]) // 50 for case in read_cases(split))
        assert domains == dict.fromkeys(range(4), size)


def test_only_a_known_tool_with_literal_arguments_is_evaluated(every, tmp_path):
    case = next(c for c in every if "cp" in c.entry.get("excluded_function", ()))
    names, mark = [tool.name for tool in case.tools], tmp_path / "evaluated"
    touch = f"open({str(mark)!r}, 'w')"
    refused = [
        touch,
        f"ls(a={touch})",
        f"ls({touch})",
        f"ls() or {touch}",
        f"ls(**{{'a': {touch}}})",
    ]
    refused += [f"ls().get({touch})", f'ls(a=f"{{{touch}}}")', "ls(*[])", "ls(", "cp('a', 'b')"]
    with engine.start_worker(case.entry, names) as worker:
        assert [worker.execute(call, "w") for call in refused] == [None] * len(refused)
        services = CallExecutor(worker, names)
        services.calls_by_turn.append([])
        for tool, arguments in [(touch, {}), ("ls", {f"a={touch}, b": 1}), ("ls", {"a": 1e999})]:
            assert services.execute(tool, arguments).error
        assert services.calls_by_turn == [[]]
        assert touch in services.execute("echo", {"content": touch}).text
        assert not worker.judge([refused], case.reference[:1])[0]
    assert not mark.exists()


def test_a_computation_without_end_is_the_calls_error(every):
    case = next(c for c in every if "MathAPI" in c.entry["involved_classes"])
    with engine.start_worker(case.entry, ["power"]) as worker:
        assert "took too long" in worker.execute("power(base=7, exponent=10000000000)", "w")


def test_a_local_model_is_told_of_every_tool_and_parameter(every):
    for tools in {tuple(t.name for t in case.tools): case.tools for case in every}.values():
        told = GrammarTools(tools).instructions
        for tool in tools:
            parts = tool.parameters["properties"].values()
            texts = [tool.description, *(part["description"] for part in parts)]
            assert all(text.strip() in told for text in texts)


def scripted(every, stumbling=False):
    """Follows the reference. A stumbling one first misnames an argument, and goes on only if a
    guideline about that has come since."""

    def reply(request):
        messages = request["messages"]
        asked = [n for n, message in enumerate(messages) if message["role"] == "user"]
        heard = [messages[n]["content"] for n in asked]
        case = next(c for c in every if all(map(str.endswith, heard, c.requests)))
        done = sum(message["role"] == "tool" for message in messages[asked[-1] :])
        steps = [case.step(call) for call in case.reference[len(asked) - 1]]
        if stumbling and not done:
            return Scripted(calls=[(steps[0].tool, {"bogus": 1})])
        if stumbling and "bogus`" not in prompt_text(request):
            return "I give up."
        return Scripted(
            calls=[(s.tool, s.arguments) for s in steps[done - stumbling :][:1]] or (), text="OK"
        )

    return reply


@pytest.mark.parametrize("split", ["train", "dev"])
def test_whole_tasks_run_natively_and_only_train_keeps_its_answers(every, cli, tmp_path, split):
    assert cli("bfcl", "setup", "--json").json["bfcl"]["tasks"]["test"] == 80
    with ScriptedServer(scripted(every)) as server:
        at = "--model", MODEL, "--api-base", server.url, "--split", split, "--limit", 2
        done = cli("run", "--env", "bfcl", *at, "--json")
        server.reply = lambda _: "No."
        idle = cli("run", "--env", "bfcl-turns", *at, "--library", "idle", "--json")

    assert (done.json["tgc"], done.json["tasks"]) == (100, 2)
    assert (idle.json["tgc"], idle.json["scenarios"]) == (0, 2) and idle.json["tasks"] > 2
    assert "not the BFCL leaderboard's metric" in idle.err
    assert all(tool["function"]["description"] for tool in server.requests[0]["tools"])
    with Store.open(tmp_path / ".memdose") as store:
        for run in (store.run(episode.key) for episode in store.episodes()):
            assert run.tools and bool(run.expected) == (split == "train")
            assert bool(run.feedback) == (split == "train" and not run.success)


def test_advice_follows_the_error_and_the_control_takes_its_place(every, tmp_path):
    task = load_tasks(EnvironmentOptions("bfcl-turns"), "train")[0]
    mend = Guideline(
        id="mend",
        text="There is no parameter `bogus`.",
        tools=task.tools[:1],
        errors=("got an unexpected keyword argument …",),
        kind="recovery",
    )
    absent = replace(mend, id="absent", text="Never fly.", tools=("fly",))
    job = make_job(
        build_pack([mend, absent], embedder=None), MODEL, "curated:core=0,recall=turn", task
    )
    with (
        ScriptedServer(scripted(every, stumbling=True)) as server,
        Store.open(tmp_path / "library", create=True) as store,
        open_runner(
            EnvironmentOptions("bfcl-turns"), ModelSettings(MODEL, server.url), store
        ) as runner,
    ):
        [advised], asked = runner.run([job]), list(server.requests)
        [control] = runner.run([control_job(job)])
        kept = store.run(advised.key)

    assert (advised.success, advised.delivered) == (True, ("mend",))
    assert mend.text in asked[1]["messages"][-1]["content"] and mend.text not in str(kept)
    last = asked[-1]["messages"]
    assert all(request["messages"] == last[: len(request["messages"])] for request in asked)
    assert (control.success, control.delivered) == (False, ())
    assert server.requests[-1]["messages"][-1]["content"].endswith("'bogus'\n\nTry again.")


def test_checks_cost_only_the_replies_after_a_warning_and_their_usage_counts_all(every, tmp_path):
    task = load_tasks(EnvironmentOptions("bfcl-turns"), "train")[0]
    last = task.data["case"].step(task.data["case"].reference[0][-1]).tool
    pack = build_pack([checked("hold", "Look again.", last)], embedder=None)
    solve = scripted(every)

    def repeating(request):
        """Goes on as if the held call had not been made."""
        kept = [m for m in request["messages"] if not is_warning(m.get("content") or "")]
        return solve({"messages": kept})

    with (
        ScriptedServer(repeating) as server,
        Store.open(tmp_path / "library", create=True) as store,
        open_runner(
            EnvironmentOptions("bfcl-turns"), ModelSettings(MODEL, server.url), store
        ) as runner,
    ):
        jobs = [make_job(pack, MODEL, dose, task) for dose in ("none", "none:checks=on")]
        plain, held = runner.run(jobs)
        paid = len(server.requests)
        [again] = runner.run([replace(jobs[0], trial=1)])

    assert plain.success and held.success and held.delivered == ("hold",)
    assert held.usage.calls == plain.usage.calls + 1 and held.usage.tokens > plain.usage.tokens
    assert paid == plain.usage.calls + 2  # the repeated call, and the reply after it
    assert len(server.requests) == paid + again.usage.calls  # a repeat is a new sample


def test_several_doses_run_in_one_command_and_a_later_one_reuses_their_replies(every, cli):
    cli("add", "Look again.", "--check", json.dumps({"before": "never_called", "if": []}))
    with ScriptedServer(scripted(every)) as server:
        at = "run", "--env", "bfcl-turns", "--model", MODEL, "--api-base", server.url
        at += "--split", "dev", "--limit", 1, "--json"
        alone, paid = cli(*at).json, len(server.requests)
        arms = cli(*at, "--dose", "none:checks=on", "--dose", "control:none:checks=on").json

        assert [arm["dose"] for arm in arms] == ["none:checks=on", "control:none:checks=on"]
        assert all(arm["tgc"] == alone["tgc"] == 100 and not arm["resumed"] for arm in arms)
        assert len(server.requests) == paid
        assert "--dose" in cli(*at, "--dose", "control:none", code=2).err
