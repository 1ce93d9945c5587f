import json
import sys

import pytest

import memdose
from memdose_distill.llm.local import serve
from tests.support.model_server import ScriptedServer, prompt_text
from tests.support.scripted_solver import MODEL, block, solve

RUN = "run", "--env", "practice", "--split", "train"


def test_the_demo_does_all_three_jobs(cli, practice, tmp_path):
    def reply(request):
        if "response_format" in request:
            return json.dumps({key: [] for key in _schema(request)["properties"]})
        if "`color`" in prompt_text(request):
            return solve(request)
        mistake = 'apis.todoist.create_project(name="Trip", color="Teal")'
        return block("pass" if request["messages"][2:] else mistake)

    with ScriptedServer(reply) as server:
        done = cli("demo", "--model", MODEL, "--api-base", server.url, "--output", "out", "--json")

    doses = done.json["doses"]
    assert {name: dose["episodes"] for name, dose in doses.items()} == dict.fromkeys(doses, 9)
    assert doses.keys() == {"none", "curated", "full"}
    assert (doses["none"]["tgc"], doses["full"]["tgc"]) == (0, 100)
    assert any("response_format" in request for request in server.requests)
    assert "were chosen" in done.err and not (tmp_path / ".memdose").exists()
    change = done.json["change"]
    assert change["fixed"] and change["before"] != change["after"] and change["guidelines"]
    assert all(line in done.err for line in f"{change['before']}\n{change['after']}".splitlines())
    assert "Teal" in change["learned_from"]["code"] and change["learned_from"]["error"] in done.err
    chosen = memdose.load_pack(tmp_path / done.json["pack"]).select("Set an alarm", model=MODEL)
    assert (chosen.dose, chosen.calibrated) == (done.json["dose"], True)
    assert "<svg" in (tmp_path / done.json["report"]).read_text()


def _schema(request):
    return request["response_format"]["json_schema"]["schema"]


def test_run_scores_by_difficulty_and_a_later_price_applies_to_saved_episodes(cli, practice):
    with ScriptedServer(solve) as server:
        command = *RUN, "--limit", 2, "--model", MODEL, "--api-base", server.url
        printed, priced = cli(*command), cli(*command, "--price", "1,1", "--json").json

    assert "unknown" in printed.out and "difficulty" in printed.out
    assert "not comparable" in printed.err
    assert (priced["tgc"], priced["sgc"], priced["episodes"], priced["errors"]) == (100, 100, 6, 0)
    assert priced["cost_per_task"] == pytest.approx(priced["tokens_per_task"] / 1e6)
    assert len(server.requests) == priced["resumed"] == 6


def test_a_real_small_model_runs_real_episodes(cli, practice):
    model = "local/HuggingFaceTB/SmolLM2-135M-Instruct"

    scores = cli(*RUN, "--limit", 1, "--model", model, "--max-steps", 1, "--json").json

    assert (scores["episodes"], scores["errors"]) == (3, 0)
    assert scores["tokens_per_task"] > 500
    assert scores["cost_per_task"] is None


@pytest.mark.parametrize(
    ("arguments", "variables", "advice"),
    [
        ((*RUN, "--model", "gpt-4.1"), {"OPENAI_API_KEY": ""}, "OPENAI_API_KEY"),
        ((*RUN, "--model", "m"), {"MEMDOSE_CACHE": "empty"}, "memdose appworld setup"),
        ((*RUN, "--model", "local/absent.gguf"), {}, "no such file"),
        ((*RUN, "--model", "m", "--dose", "full"), {}, "memdose mine"),
        ((*RUN, "--model", "m", "--price", "cheap"), {}, "2,8,0.5"),
        (("run", "--env", "practice", "--split", "exam", "--model", "m"), {}, "train, dev, test"),
        (("run", "--env", "command", "--split", "dev", "--model", "m"), {}, "--tasks"),
    ],
)
def test_what_is_missing_gets_one_line(cli, practice, arguments, variables, advice):
    [line] = cli(*arguments, env=variables, code=2).err.splitlines()
    assert advice in line


def test_a_local_model_names_the_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    with pytest.raises(memdose.InputError, match=r"\.\[local\]"), serve("local/a/b"):
        pass


def test_a_file_that_is_no_model_is_named(tmp_path):
    (tmp_path / "notes.gguf").write_text("not a model")
    with (
        pytest.raises(memdose.InputError, match=r"notes\.gguf"),
        serve(f"local/{tmp_path}/notes.gguf"),
    ):
        pass
