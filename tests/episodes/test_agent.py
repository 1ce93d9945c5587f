"""The ReAct agent on the real engine, with a scripted model."""

from dataclasses import replace

import pytest

from memdose_distill.library.store import Store
from memdose_distill.llm.settings import ModelSettings, Price
from memdose_dosing.errors import InputError
from memdose_dosing.pack import build_pack
from memdose_dosing.records import Guideline
from memdose_dosing.render import RETRIEVED_HEADING, render
from memdose_eval.environments.registry import open_runner
from memdose_eval.episodes.jobs import Job, make_jobs
from memdose_eval.episodes.protocol import EnvironmentOptions
from tests.support.model_server import Scripted, ScriptedServer, prompt_text
from tests.support.scripted_solver import MODEL, asked, block, solve

NOTHING = render((), (), "none")


@pytest.fixture(scope="module")
def server():
    with ScriptedServer() as running:
        yield running


@pytest.fixture(scope="module")
def runner(practice, server, tmp_path_factory):
    settings = ModelSettings(MODEL, server.url, Price(1, 2), context=4000)
    with (
        Store.open(tmp_path_factory.mktemp("library"), create=True) as store,
        open_runner(EnvironmentOptions("practice", max_steps=8), settings, store) as opened,
    ):
        yield opened


@pytest.fixture(scope="module")
def unused_tasks(practice):
    return iter(practice.tasks("train")[1:])


@pytest.fixture
def job(unused_tasks, server):
    """A job whose task no other test has run, since episodes of one task share replies."""
    server.requests.clear()
    return Job(next(unused_tasks), NOTHING)


def turn(request):
    return sum(message["role"] == "assistant" for message in request["messages"])


def test_it_goes_on_after_prose_and_errors_and_shows_the_dose_at_every_step(runner, server, job):
    replies = ["Let me think.", block("1 / 0") + "\nOutput: it worked!"]
    server.reply = lambda r: replies[turn(r)] if turn(r) < 2 else solve(r)
    dose = render([Guideline(id="a", text="Fixed.")], [Guideline(id="b", text="Found.")], "curated")

    [episode] = runner.run([replace(job, selection=dose)])

    assert (episode.success, episode.steps, episode.usage.calls) == (True, 2, 3)
    assert episode.delivered == ("a", "b")
    for request in server.requests:
        assert request["messages"][0]["content"].endswith("- Fixed.")
        assert request["messages"][1]["content"].startswith(f"{RETRIEVED_HEADING}\n- Found.\n\n")
    assert "ZeroDivisionError" in prompt_text(server.requests[-1])
    assert "it worked!" not in prompt_text(server.requests[-1])
    run = runner.store.run(episode.key)
    assert [step.error for step in run.steps if step.kind == "call"] == [True, False]
    assert "Fixed." not in run.instructions


def test_running_out_of_steps_is_a_failure_and_the_context_is_kept(runner, server, job):
    server.reply = lambda _: block("print('x' * 30_000)", finish=False)

    [episode] = runner.run([job])

    assert (episode.success, episode.error, episode.steps) == (False, "", 8)
    assert max(len(prompt_text(request)) for request in server.requests) < 4 * 2000
    assert job.task.instruction in prompt_text(server.requests[-1])
    assert "removed to save room" in prompt_text(server.requests[-1])


def test_a_dose_that_does_not_fit_is_refused_before_any_call(runner, server, job):
    huge = render([Guideline(id="a", text="word " * 4000)], (), "full")
    with pytest.raises(InputError, match="does not fit"):
        runner.run([job, replace(job, selection=huge)])
    assert not server.requests


def test_a_provider_failure_is_not_scored_and_resuming_pays_only_for_the_rest(runner, server, job):
    first = block("print(1)", finish=False)
    server.reply = lambda r: Scripted(status=400) if turn(r) else first
    [lost] = runner.run([job])
    assert lost.success is None and lost.error

    server.requests.clear()
    server.reply = solve
    [episode] = runner.run([job])

    assert episode.success and episode.usage.calls == 2
    assert [turn(request) for request in server.requests] == [1]


def test_trials_are_separate_calls_and_saved_episodes_are_not(runner, server, job):
    server.reply = lambda request: block(asked(request).wrong)
    jobs = [job, replace(job, trial=1)]

    assert runner.run(jobs) == runner.run(jobs)
    assert len(server.requests) == 2


def test_advice_follows_the_error_that_it_mends_and_stays_out_of_the_run(runner, server, job):
    mend = Guideline(id="m", text="Never divide by nothing.", errors=("division by zero",))
    [job] = make_jobs(build_pack([mend]), MODEL, "curated:core=0,recall=turn", [job.task])
    server.reply = lambda r: block("1 / 0") if turn(r) < 2 else solve(r)

    [episode] = runner.run([job])

    assert [prompt_text(request).count(mend.text) for request in server.requests] == [0, 1, 1]
    assert episode.delivered == ("m",)
    assert mend.text not in str(runner.store.run(episode.key).steps)


@pytest.mark.parametrize(("split", "told"), [("train", True), ("dev", False)])
def test_only_a_train_task_keeps_its_answer_key(runner, server, job, practice, split, told):
    server.reply = lambda request: block(asked(request).wrong)

    [episode] = runner.run([replace(job, task=practice.tasks(split)[0])])

    run = runner.store.run(episode.key)
    assert (bool(run.expected), "What was asked for is done" in run.feedback) == (told, told)
