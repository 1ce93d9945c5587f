"""Calibration chooses among prose, checks and their mixture. The agents are simulated."""

import json
import shlex
import sys
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import pytest

import memdose
from memdose_distill.library.store import Store
from memdose_distill.llm.settings import ModelSettings
from memdose_dosing.checks import is_warning
from memdose_dosing.errors import InputError
from memdose_dosing.records import Guideline, Scope, Task
from memdose_eval.environments.own_agent.environment import FunctionEnvironment
from memdose_eval.episodes.runner import Runner
from memdose_eval.experiments.learn import learn
from tests.support.checked import LOOK_FIRST, checked, library_with
from tests.support.simulated_forms import right_dose, simulate_forms

CENTS = Guideline(id="cents", text="Give a refund in cents.", pinned=True)
TASKS = [Task(f"t{number}", instruction="Help the customer.") for number in range(40)]
REFUND = {"name": "refund", "arguments": {}}
COMMAND = """
import json, sys, urllib.request
request = json.load(sys.stdin)
messages = [{"role": "user", "content": "Refund it."}]
def attempt(name):
    call = {"id": str(len(messages)), "type": "function",
            "function": {"name": name, "arguments": "{}"}}
    messages.append({"role": "assistant", "tool_calls": [call]})
    warning = None
    if "check" in request:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        body = json.dumps({"messages": messages, "call": call}).encode()
        warning = json.load(direct.open(request["check"], body))["warning"]
    messages.append({"role": "tool", "tool_call_id": call["id"], "content": warning or "done"})
    return warning
held = attempt("refund")
print(json.dumps({"success": bool(held and not attempt("refund")), "messages": messages}))
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MEMDOSE_EMBEDDER", "none")
    return library_with(tmp_path / ".memdose", LOOK_FIRST, CENTS)


def agent_that_needs(*needs, uses_check=True):
    episodes = Counter()

    def agent(request):
        episodes[request["dose"]] += 1
        check = request.get("check") if uses_check else None
        warned = bool(check and check([{"role": "user", "content": "Refund it."}], REFUND))
        had = {"prose": CENTS.text in request["guidelines"], "checks": warned}
        tokens = 100 + len(request["guidelines"]) + 10 * warned
        return {"success": all(had[need] for need in needs), "tokens": tokens}

    return agent, episodes


@pytest.mark.parametrize(
    ("needs", "dose", "words"),
    [
        ((), "none", "gets no guidelines"),
        (("prose",), "curated", "gets prose (guidelines in its prompt)."),
        (("checks",), "none:checks=on", "tokens of a task by +10 ("),
        (("prose", "checks"), "curated:checks=on", "counting the extra turns"),
    ],
)
@pytest.mark.slow
def test_a_model_gets_the_cheapest_form_that_it_needs(folder, cli, tmp_path, needs, dose, words):
    agent, episodes = agent_that_needs(*needs)

    verdict = memdose.calibrate(TASKS, agent, model="sim", library=folder)

    assert verdict.dose == dose and verdict.baseline == "none" and len(verdict.doses) == 5
    assert episodes.total() == verdict.episodes  # finding out about `check` cost no extra episode
    cli("report")
    assert words in (tmp_path / "memdose-report.html").read_text()
    warning = memdose.Library(folder).pack().check([], REFUND, model="sim")
    assert bool(warning) == ("checks" in needs)


def test_an_agent_that_runs_no_checks_is_calibrated_as_before_and_told(folder, caplog):
    agent, episodes = agent_that_needs("prose", uses_check=False)

    def calibrate(**options):
        return memdose.calibrate(TASKS, agent, model="sim", library=folder, **options)

    verdict = calibrate()
    assert list(verdict.doses) == ["none", "curated", "full"] and verdict.dose == "curated"
    assert "checks, which were not measured" in caplog.text
    assert calibrate() == verdict and episodes.total() == verdict.episodes
    with pytest.raises(InputError, match="does not use the request's `check`"):
        calibrate(doses=["curated:checks=on"])


def test_no_check_is_tried_for_a_pack_without_any_or_beside_named_doses(folder, tmp_path):
    agent, episodes = agent_that_needs("prose")
    memdose.calibrate(TASKS, agent, model="sim", library=library_with(tmp_path / "plain", CENTS))
    memdose.calibrate(TASKS, agent, model="sim", library=folder, doses=["full"])
    assert not any("checks" in dose for dose in episodes)


@pytest.mark.slow
def test_a_command_has_its_call_held_once_and_one_that_never_asks_is_refused(folder, cli, tmp_path):
    (tmp_path / "tasks.jsonl").write_text(json.dumps({"id": "t", "instruction": "Refund it."}))

    def run(code_text, **options):
        (tmp_path / "agent.py").write_text(code_text)
        command = shlex.join([sys.executable, "-S", "agent.py"])
        at = "--env", "command", "--tasks", "tasks.jsonl", "--command", command, "--model", "sim"
        return cli("run", *at, "--split", "train", "--dose", "none:checks=on", "--json", **options)

    assert run(COMMAND).json["tgc"] == 100
    with Store.open(folder) as store:
        [episode] = store.episodes()
        _, *steps = store.run(episode.key).steps
    assert episode.delivered == ("look",)
    assert [(is_warning(s.text), s.kind) for s in steps] == [(True, "user"), (False, "call")]
    assert "never used" in run(COMMAND.replace('"check" in request', "False"), code=2).err


def test_learning_withholds_a_check_that_breaks_tasks_and_keeps_one_that_helps(folder, monkeypatch):
    nag = checked("nag", "Think again about greeting.", "greet")

    def scripted_miner(store, **_):
        library_with(folder, *(replace(g, scope=Scope(models=("sim",))) for g in (nag, LOOK_FIRST)))
        return SimpleNamespace(failed=())

    monkeypatch.setattr("memdose_eval.experiments.learn.mine", scripted_miner)
    tasks = [
        Task(f"{tool}{number}", instruction=f"Job {number}", split="train", data={"tool": tool})
        for tool in ("refund", "greet")
        for number in range(3)
    ]

    def agent(request):
        tool = request["task"]["tool"]
        call = {"id": "1", "type": "function", "function": {"name": tool, "arguments": "{}"}}
        messages = [{"role": "user", "content": "Go."}, {"role": "assistant", "tool_calls": [call]}]
        warning = request.get("check", lambda *_: None)(messages, call)
        messages.append({"role": "tool", "tool_call_id": "1", "content": warning or "done"})
        return {"success": bool(warning) == (tool == "refund"), "messages": messages}

    with Store.open(folder) as store:
        runner = Runner(FunctionEnvironment(agent, ModelSettings("sim")), "sim", store)
        [result] = learn(runner, tasks, "curated:core=0,top=0", rounds=1)

    assert (result.trial.fixed, result.trial.broken, result.trial.withheld) == (3, 3, ("nag",))


@pytest.mark.slow
def test_a_check_is_mined_tried_and_prescribed_for_an_agent_that_ignores_prose(tmp_path):
    def agent(request):
        """Refunds at once. It looks the order up after an error, or after a warning."""
        messages, looked = [{"role": "user", "content": request["task"]["instruction"]}], False
        for tool in ("refund", "get_order", "refund"):
            function = {"name": tool, "arguments": json.dumps({"order": request["task"]["id"]})}
            call = {"id": str(len(messages)), "type": "function", "function": function}
            messages.append({"role": "assistant", "tool_calls": [call]})
            looked |= tool == "get_order"
            result = "done" if looked else "Error: the order has not been looked up"
            result = request.get("check", lambda *_: None)(messages, call) or result
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
        return {"success": "Error:" not in messages[2]["content"], "messages": messages}

    def tasks(split, count):
        return [
            Task(f"{split}{n}", instruction=f"Refund order {split}{n}.", split=split)
            for n in range(count)
        ]

    with Store.open(tmp_path / "library", create=True) as store:
        runner = Runner(FunctionEnvironment(agent, ModelSettings("sim")), "sim", store)
        [result] = learn(runner, tasks("train", 6), "curated", rounds=1)
    verdict = memdose.calibrate(tasks("dev", 24), agent, model="sim", library=tmp_path / "library")

    assert (result.trial.fixed, result.trial.broken) == (6, 0)
    assert verdict.dose == "none:checks=on" and verdict.gain_proven


@pytest.mark.slow
@pytest.mark.parametrize("effects", [(0, 0), (0, 1), (1, -1), (0, 0, 0), (0, 0, 1)])
def test_more_forms_keep_the_error_rates_and_take_less_than_a_grid(effects):
    wrong = false_proofs = episodes = 0
    for seed in range(20):
        tasks, run, rates = simulate_forms(seed, *effects)
        verdict = memdose.choose_dose(tasks, run, list(rates), seed=seed)
        wrong += verdict.conclusive and verdict.dose != right_dose(rates)
        false_proofs += verdict.gain_proven and rates[verdict.dose] <= rates["none"]
        episodes += verdict.episodes / verdict.grid_episodes
    assert wrong <= 3 and false_proofs <= 1 and episodes / 20 < 0.75
