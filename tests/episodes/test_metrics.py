from memdose_distill.records import Episode, Usage
from memdose_dosing.records import Task
from memdose_eval.episodes.metrics import percent, score

TASKS = [Task(f"{scenario}_{n}", scenario) for scenario in "ab" for n in (1, 2)]


def episode(task_id, success, **more):
    error = "the worker died" if success is None else ""
    names = {"key": "", "input_key": "", "environment": "e", "model": "m", "split": "dev"}
    scenario = task_id[0]
    return Episode(
        task_id=task_id,
        scenario=scenario,
        dose="none",
        success=success,
        error=error,
        **names,
        **more,
    )


def test_a_scenario_with_a_missing_or_lost_variant_is_flagged_and_not_counted_as_passed():
    ran = [episode("a_1", True), episode("a_2", False), episode("b_1", True)]
    for episodes in (ran, [*ran, episode("b_2", None)]):
        scores = score(episodes, TASKS)
        assert (scores.tgc, scores.sgc, scores.incomplete_scenarios) == (66.7, 0, ("b",))


def test_a_scenario_passes_only_within_one_trial():
    results = {("a_1", 0): True, ("a_2", 0): False, ("a_1", 1): False, ("a_2", 1): True}
    scores = score([episode(id, passed, trial=n) for (id, n), passed in results.items()])
    assert (scores.tgc, scores.sgc) == (50, 0)


def test_one_unknown_cost_makes_the_mean_unknown():
    usages = Usage(input=10, cost=0.5), Usage(input=30, cost=None)
    scores = score([episode(f"a_{n}", True, usage=usage) for n, usage in enumerate(usages)])
    assert (scores.tokens_per_task, scores.cost_per_task) == (20, None)


def test_nothing_scored_is_not_a_score_of_zero():
    scores = score([episode("a_1", None)])
    assert (scores.tgc, scores.sgc, scores.errors) == (None, None, 1)


def test_rounding_is_appworlds():
    assert percent(10 / 168) == 5.9
