"""Try before you keep, on a simulated agent whose outcome follows from what it is shown."""

import pytest

from memdose_distill.library.packing import pack_library
from memdose_distill.library.store import Store
from memdose_distill.llm.settings import ModelSettings
from memdose_dosing.pack import restrict_pack
from memdose_dosing.records import Task
from memdose_eval.environments.own_agent.environment import FunctionEnvironment
from memdose_eval.episodes.jobs import make_job
from memdose_eval.episodes.runner import Runner
from memdose_eval.experiments.thresholds import FOLLOW_UPS_PER_TASK
from memdose_eval.experiments.trials import Trials

ADVICE = {
    "sign": "Sign every invoice.",
    "shout": "Shout at the customers.",
    "tidy": "Keep the desk tidy.",
    "wrap": "Wrap glass in paper.",
}


def task(number, needs="", hates="", flaky=False):
    data = {"needs": needs, "hates": hates, "flaky": flaky}
    return Task(f"t{number}", instruction=f"Job {number}", split="train", data=data)


def agent(request):
    needs, hates, flaky = (request["task"][key] for key in ("needs", "hates", "flaky"))
    shown = {name for name, text in ADVICE.items() if text in request["guidelines"]}
    lucky = not flaky or (request["trial"] == 0 and not shown)
    hated = hates and set(hates.split()) <= shown
    return {"success": lucky and set(needs.split()) <= shown and not hated, "tokens": 10}


@pytest.fixture
def runner(cli, tmp_path):
    (tmp_path / "advice.md").write_text("".join(f"- {text}\n" for text in ADVICE.values()))
    cli("import", "advice.md")
    with Store.open(tmp_path / ".memdose") as store:
        yield Runner(FunctionEnvironment(agent, ModelSettings("sim")), "sim", store)


def screened(runner, tasks, **options):
    trials, pack = Trials(runner, tasks, "full", **options), pack_library(runner.store)
    trials.run([make_job(pack, "sim", "none", each) for each in tasks], "")
    trial = trials.screen(pack, "")
    kept = pack_library(runner.store).select("", "sim", "full").text
    return trial, {name for name, text in ADVICE.items() if text not in kept}


@pytest.mark.parametrize(
    ("tasks", "withheld"),
    [
        ([task(0, needs="sign"), task(1, needs="sign"), task(2, hates="shout")], {"shout"}),
        ([task(0, needs="sign"), task(1, hates="sign"), task(2)], set()),
        ([task(0, needs="sign"), task(1, hates="sign"), task(2, hates="sign"), task(3)], {"sign"}),
        ([task(0, flaky=True), task(1), task(2)], set()),
    ],
)
def test_what_breaks_more_than_it_fixes_is_withheld(runner, tasks, withheld):
    assert screened(runner, tasks)[1] == withheld
    assert len(pack_library(runner.store).select("", "other", "full").core) == len(ADVICE)


@pytest.mark.parametrize("pair", ["sign shout", "sign tidy", "sign wrap"])
def test_two_that_harm_only_together_do_not_take_the_innocent_with_them(runner, pair):
    _, withheld = screened(runner, [task(0, hates=pair), *map(task, range(1, 5))])
    assert withheld == set(pair.split())


def test_a_trial_is_priced_first_stays_within_its_bound_and_is_not_repeated(runner):
    tasks, said = [task(0, hates="shout"), task(1), task(2)], []

    trial, _ = screened(runner, tasks, announce=lambda *cost: said.append((*cost, runner.launched)))

    [(guidelines, reached, episodes, usage, launched)] = said
    assert (guidelines, reached, episodes, launched) == (4, 3, 3, 3) and usage.tokens >= 30
    assert (trial.fixed, trial.broken) == (0, 1)
    spent = runner.launched
    assert spent <= (2 + FOLLOW_UPS_PER_TASK) * len(tasks)
    assert screened(runner, tasks)[0].reached == 0 and runner.launched == spent


@pytest.mark.parametrize(("deterministic", "episodes"), [(True, 1), (False, 2)])
def test_prompts_that_cannot_have_changed_are_skipped_for_a_deterministic_model(
    runner, deterministic, episodes
):
    def asking(request):
        messages = [{"role": "user", "content": "Job"}, {"role": "assistant", "content": "Done"}]
        request.get("recall", len)(messages[:1])
        return {"success": False, "messages": messages}

    runner.environment = FunctionEnvironment(asking, ModelSettings("sim"))
    trials = Trials(runner, [task(0)], "", deterministic)
    silent = restrict_pack(pack_library(runner.store), (), "sim")
    for dose in ("none", "curated:core=0,recall=turn"):
        trials.run([make_job(silent, "sim", dose, task(0))], "")
    assert runner.launched == episodes
