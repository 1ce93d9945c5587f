"""`judge --model`, against a scripted model."""

from dataclasses import replace

from memdose_distill.library import outcomes
from memdose_distill.records import Step
from tests.outcomes.logs import fill, order_run, verdict
from tests.support.model_server import Scripted, ScriptedServer, prompt_text


def reads_the_run(request):
    return verdict("pass" if "shipped" in prompt_text(request) else "fail")


def judge_with(cli, server, *more, code=0):
    model = ("--model", "openai/scripted", "--api-base", server.url)
    return cli("judge", *model, "--json", *more, code=code)


def test_each_run_is_paid_for_once_and_a_dry_run_gives_the_cost(store, cli):
    truth = fill(store, labels=0, runs=14)
    with ScriptedServer(reads_the_run) as server:
        dry = judge_with(cli, server, "--dry-run", "--price", "1,2").json
        assert dry["llm_calls"] == 14 and dry["cost"] > 0 and not server.requests

        found = judge_with(cli, server).json
        assert {run["id"]: run["success"] for run in found["runs"]} == truth
        assert found["accuracy"] is None  # there was nothing to test it on

        for id in list(truth)[:12]:
            outcomes.label(store, id, truth[id])
        assert 0.8 < judge_with(cli, server).json["accuracy"] < 1
        assert len(server.requests) == 14
        assert judge_with(cli, server, "--dry-run").json["llm_calls"] == 0


def test_a_model_that_fails_its_test_is_not_paid_for_the_other_runs(store, cli):
    fill(store, labels=12, runs=30)
    with ScriptedServer(lambda _: verdict("pass")) as server:
        found = judge_with(cli, server).json
    assert len(server.requests) == 12 and found["model"]["test"]["measured"] == 0.5
    assert {run["success"] for run in found["runs"]} == {None}


def test_a_model_that_is_wrong_on_the_few_labels_there_are_is_not_used(store, cli):
    fill(store, labels=6, runs=10)
    with ScriptedServer(lambda _: verdict("pass")) as server:
        assert {run["success"] for run in judge_with(cli, server).json["runs"]} == {None}


def test_runs_that_the_classifier_decides_are_not_sent(store, cli):
    fill(store)
    with ScriptedServer(reads_the_run) as server:
        assert judge_with(cli, server).json["classifier"]["estimated"] == 40
    assert not server.requests


def test_it_is_sent_no_secret_and_nothing_of_how_a_run_was_scored(store, cli):
    secret = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
    said = Step("user", f"My token is {secret}, and my code is ZEBRA-7.")
    run = order_run(0, False, success=False, score=0.123, feedback="Unsent.", expected="Tracking")
    store.add_runs([replace(run, steps=(said, *run.steps)), order_run(1, True)], redacted=True)
    with ScriptedServer(lambda _: verdict("unsure")) as server:
        found = judge_with(cli, server, "--redact", r"ZEBRA-\d").json
    sent = "".join(map(prompt_text, server.requests))

    assert "My token is" in sent and found["runs"] == [{"id": "run001", "success": None}]
    assert not [text for text in (secret, "ZEBRA", "0.123", "Unsent", "Tracking") if text in sent]


def test_a_run_that_the_model_cannot_answer_fails_alone_and_is_tried_only_twice(store, cli):
    fill(store, labels=0, runs=3)
    with ScriptedServer(lambda r: "Hm." if "A1" in prompt_text(r) else reads_the_run(r)) as server:
        found = judge_with(cli, server, code=1).json
        assert [run["success"] for run in found["runs"]] == [True, None, True]
        judge_with(cli, server, code=1)
        assert "Not sent again" in judge_with(cli, server).err
    assert len(server.requests) == 4


def test_a_refused_key_is_an_error_and_no_outcome(store, cli):
    fill(store, labels=0, runs=3)
    with ScriptedServer(lambda _: Scripted("key", 401)) as server:
        done = judge_with(cli, server, code=1)
    assert "Judging is incomplete" in done.err
    assert {run.estimate for run in store.runs()} == {None}


def test_a_run_too_long_to_show_whole_is_left_open_with_a_warning(store, cli):
    run = order_run(0, True)
    store.add_runs([replace(run, steps=run.steps * 1500)], redacted=True)
    with ScriptedServer(reads_the_run) as server:
        assert "Too long" in judge_with(cli, server).err
    assert not server.requests
