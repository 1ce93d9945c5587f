import pytest

from memdose_eval.environments.registry import sample_scenarios
from tests.support.model_server import Scripted, ScriptedServer, prompt_text
from tests.support.scripted_solver import MODEL, solve

pytestmark = pytest.mark.slow

RUN = "run", "--env", "practice", "--split", "train", "--model", MODEL, "--json"


def test_a_wrong_key_stops_the_job_without_trying_every_task(cli, practice):
    with ScriptedServer(lambda _: Scripted("Incorrect API key", status=401)) as server:
        done = cli(*RUN, "--api-base", server.url, "--concurrency", 2, code=None)

    assert done.code in (1, 2)
    assert "key" in done.err.splitlines()[-1]
    assert len(server.requests) <= 4


def test_a_task_that_keeps_failing_is_reported_and_the_rest_is_kept(cli, practice):
    fault = Scripted(status=500, headers={"Retry-After": "0"})

    unlucky = sample_scenarios(practice.tasks("train"), 1)[0].instruction
    with ScriptedServer(lambda r: fault if unlucky in prompt_text(r) else solve(r)) as server:
        command = *RUN, "--limit", 1, "--api-base", server.url
        first = cli(*command, code=1).json
        server.reply = solve
        server.requests.clear()
        second = cli(*command).json

    assert (first["episodes"], first["errors"], first["tgc"], first["sgc"]) == (2, 1, 100, None)
    assert (second["episodes"], second["sgc"], len(server.requests)) == (3, 100, 1)
