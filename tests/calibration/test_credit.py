from statistics import fmean

import pytest

from memdose_dosing.records import Task
from memdose_eval.experiments.credit import Observation, draw_masks, estimate_effects
from tests.support.simulated_guidelines import observe

TASKS = [Task(f"{s}_{v}", str(s)) for s in range(20) for v in range(3)]


def test_paired_masks_are_opposites_and_more_trials_keep_the_earlier_ones():
    masks = draw_masks(list("abcdef"), TASKS, 2, seed=1)
    assert all(a.shown == b.hidden for a, b in zip(masks[::2], masks[1::2], strict=True))
    assert masks == [mask for mask in draw_masks(list("abcdef"), TASKS, 4, 1) if mask.trial < 2]
    assert masks != draw_masks(list("abcdef"), TASKS, 2, seed=2)


def test_planted_effects_are_found_with_their_sizes():
    observations, truth = observe(seed=0, trials=4)
    effects = {effect.guideline: effect for effect in estimate_effects(observations)}
    for id in ("help-1", "help-2", "harm-1", "harm-2"):
        assert effects[id].verdict == ("helpful" if "help" in id else "harmful")
        assert effects[id].effect == pytest.approx(truth[id], abs=8)


def test_idle_guidelines_are_rarely_discovered():
    runs = [estimate_effects(observe(seed, {}, idle=12, scenarios=30)[0]) for seed in range(60)]
    assert fmean(any(e.verdict != "undecided" for e in effects) for effects in runs) <= 0.05


@pytest.mark.parametrize("trials", [1, 2, 3])
def test_a_guideline_is_judged_only_where_it_was_a_candidate(trials):
    candidates = {task.id: ["key", "idle"] if int(task.scenario) < 16 else [] for task in TASKS}
    masks = draw_masks(candidates, TASKS, trials)
    key, idle = estimate_effects([Observation(mask, "key" in mask.shown) for mask in masks])
    assert (key.guideline, key.effect, key.verdict) == ("key", 100, "helpful")
    assert key.shown + key.hidden == 48 * trials
    assert idle.verdict == "undecided"


def test_many_trials_of_a_few_scenarios_prove_nothing():
    masks = draw_masks(["key"], TASKS[:9], trials=40)
    (key,) = estimate_effects([Observation(mask, bool(mask.shown)) for mask in masks])
    assert (key.effect, key.verdict, key.scenarios) == (100, "undecided", 3)


def test_without_a_contrast_there_is_no_estimate():
    assert estimate_effects([]) == []
    (only,) = estimate_effects([Observation(draw_masks(["a"], TASKS, 1)[0], True)])
    assert (only.effect, only.interval, only.verdict) == (None, (-100, 100), "undecided")
