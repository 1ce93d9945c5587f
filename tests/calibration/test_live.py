"""The live comparison, on SIMULATED traffic."""

from dataclasses import replace

import numpy as np
import pytest

from memdose_distill.records import Run
from memdose_eval.experiments.live import compare_live, compare_trials, current, live_sentence
from tests.support.traffic import ever_proven, traffic


def only(runs):
    (live,) = compare_live(runs)
    return live


@pytest.mark.slow
@pytest.mark.parametrize(("gain", "least", "most"), [(0.15, 0.9, 1), (0, 0, 0.05)])
def test_looking_every_50_runs_proves_a_gain_and_seldom_invents_one(gain, least, most):
    proven = [ever_proven(traffic(1500, 0.5, 0.5 + gain, seed=seed)) for seed in range(40)]
    assert least <= np.mean(proven) <= most


def test_each_model_and_pack_is_its_own_comparison_and_the_latest_is_current():
    old, new = traffic(400, 0.2, 0.8, pack="old"), traffic(400, 0.5, 0.5, pack="new", day=2)
    undosed = Run(id="r", task_id="t", scenario="t", task="", steps=(), model="m", success=True)
    found = compare_live([*new, undosed, *old, *traffic(3, 0.5, 0.5, model="other")])
    by_pack = {live.pack: live for live in found if live.model == "m"}
    assert (by_pack["old"].gain_proven, by_pack["new"].gain_proven) == (True, False)
    assert current(found)["m"] is by_pack["new"]
    assert by_pack["new"].token_interval[0] < 20 < by_pack["new"].token_interval[1]
    assert not by_pack["new"].warnings


def test_a_changed_share_is_reported_and_a_better_week_is_no_gain():
    live = only([*traffic(800, 0.3, 0.3), *traffic(800, 0.8, 0.8, holdout=0.1, day=2)])
    assert abs(live.gain) < 6
    assert "held-out share was" in live.warnings[0]


@pytest.mark.parametrize("arm", ["none", "curated"])
def test_failures_that_go_unrecorded_in_one_arm_prove_nothing(arm):
    runs = traffic(1500, 0.5, 0.5)
    live = only([replace(r, success=None) if r.dose == arm and not r.success else r for r in runs])
    assert abs(live.gain) > 40
    assert not live.gain_proven
    assert not live.harm_proven
    assert "Outcomes are missing" in live.warnings[0]


def test_runs_of_one_conversation_are_not_independent_evidence():
    runs = traffic(12, 0.3, 0.9)
    assert not only(runs * 100).gain_proven


@pytest.mark.parametrize("holdout", [0, 1])
def test_one_arm_alone_gives_no_figure(holdout):
    live = only(traffic(50, 0.5, 0.5, holdout=holdout))
    assert (live.gain, live.interval, live.token_change) == (None, None, None)
    assert "compare" in live_sentence(live)


def as_trial(runs):
    """The runs that were held out become those of the older pack."""
    return [
        replace(run, dose="curated", pack=f"trial:a:b:{'old' if run.dose == 'none' else 'new'}")
        for run in runs
    ]


@pytest.mark.parametrize("with_new", [0.3, 0.5, 0.7])
def test_two_packs_get_the_same_test_as_a_dose_and_none(with_new):
    runs = [*traffic(500, 0.5, with_new), *traffic(500, 0.5, with_new, holdout=0.2, day=2)]
    held_out = [replace(run, dose="none") for run in as_trial(traffic(99, 0.1, 0.9, day=3))]
    (trial,), live = compare_trials([*as_trial(runs), *held_out]), only(runs)
    assert trial == replace(live, pack="b", against="a", warnings=trial.warnings)
    assert (trial.harm_proven, trial.gain_proven) == (with_new < 0.5, with_new > 0.5)
    assert "older pack's share was" in trial.warnings[0]
    assert "against pack a" in live_sentence(trial)
    assert {live.pack for live in compare_live(as_trial(runs))} == {"a", "b"}


def test_packs_that_only_overlap_are_no_trial():
    assert not compare_trials([*traffic(99, 0.9, 0.9, pack="a"), *traffic(99, 0.1, 0.1, pack="b")])


def test_runs_from_the_future_count_and_are_reported():
    runs = traffic(200, 0.8, 0.2)
    live = only([replace(run, time="2999-01-01T00:00:00Z") for run in runs[:20]] + runs[20:])
    assert (live.gain, live.last) == (only(runs).gain, only(runs).last)
    assert "Runs dated in the future: 20" in live.warnings[0]
