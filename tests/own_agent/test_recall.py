"""With recall=turn, a user's agent asks for advice during an episode. The agents are simulated."""

import json
import shlex
import sys

import pytest

import memdose
from memdose_distill.library.store import Store

pytestmark = pytest.mark.slow
DOSE = "curated:core=0,recall=turn"
ADVICE = "A refund needs the receipt number of the purchase."
TURNS = ["Say hello.", "Refund the purchase on this receipt."]
AGENT = f"""
import json, sys, urllib.request
request = json.load(sys.stdin)
def recall(messages):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({{}}))
    body = json.dumps({{"messages": messages, "tools": ["refund"]}}).encode()
    return json.load(direct.open(request["recall"], body))["messages"]
messages = []
for turn in {TURNS!r}:
    messages.append({{"role": "user", "content": turn}})
    shown = recall(messages) if "recall" in request and "deaf" not in sys.argv else messages
    messages.append({{"role": "assistant", "content": "Done."}})
print(json.dumps({{"success": {ADVICE!r} in shown[2]["content"], "messages": shown}}))
"""


@pytest.fixture
def run(cli, tmp_path):
    (tmp_path / "advice.md").write_text(f"- {ADVICE}\n")
    cli("import", "advice.md")
    (tmp_path / "agent.py").write_text(AGENT)
    (tmp_path / "tasks.jsonl").write_text(json.dumps({"id": "t", "instruction": TURNS[0]}))

    def run(*arguments, code=0):
        command = shlex.join([sys.executable, "-S", "agent.py", *arguments])
        at = "--env", "command", "--tasks", "tasks.jsonl", "--command", command, "--model", "sim"
        return cli("run", *at, "--split", "train", "--dose", DOSE, "--json", code=code)

    return run


def test_a_command_gets_advice_for_a_later_turn_which_its_run_does_not_keep(run, tmp_path):
    assert run().json["tgc"] == 100
    with Store.open(tmp_path / ".memdose") as store:
        [episode] = store.episodes()
        assert len(episode.delivered) == 1 and ADVICE not in str(store.run(episode.key))


def test_an_agent_that_never_asks_is_not_scored_as_if_it_had_the_dose(run):
    assert "never asked for advice" in run("deaf", code=2).err


def test_a_function_can_be_calibrated(run, tmp_path):
    def agent(request):
        turns = [{"role": "user", "content": TURNS[0]}, {"role": "assistant", "content": "Hi."}]
        shown = request.get("recall", list)([*turns, {"role": "user", "content": TURNS[1]}])
        return {"success": ADVICE in shown[-1]["content"]}

    tasks = [memdose.Task(f"t{n}", instruction=TURNS[0]) for n in range(10)]
    verdict = memdose.calibrate(
        tasks, agent, model="sim", library=tmp_path / ".memdose", doses=["none", DOSE], grid=True
    )
    assert verdict.doses[DOSE].own.tgc == 100 > verdict.doses["none"].own.tgc
