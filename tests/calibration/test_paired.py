from itertools import product
from statistics import fmean

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from memdose_dosing.calibration.comparison import compare_arms, sign_flip_p, summarise
from memdose_dosing.calibration.schedule import tail_at_each_look
from memdose_dosing.records import Outcome, Task
from memdose_eval.experiments.sentences import with_interval
from tests.support.simulated_models import WORLDS, simulate


@given(st.lists(st.integers(-9, 9), min_size=1, max_size=8))
def test_the_sign_flip_test_matches_enumeration(thirds):
    flips = product((1, -1), repeat=len(thirds))
    expected = fmean(np.dot(signs, thirds) >= sum(thirds) for signs in flips)
    assert sign_flip_p(np.array(thirds) / 3) == pytest.approx(expected)


@pytest.mark.parametrize(("looks", "published"), [(2, 0.0294), (5, 0.0158), (10, 0.0106)])
def test_the_boundary_matches_pococks_two_sided_levels(looks, published):
    level = tail_at_each_look(tuple(range(1, looks + 1)), 0.025)
    assert 2 * level == pytest.approx(published, abs=2e-4)


@pytest.mark.parametrize("scenarios", [4, 40])
def test_intervals_cover_the_truth_with_uneven_correlated_scenarios(scenarios):
    gains, rates = [], []
    for seed in range(300):
        tasks, run = simulate(WORLDS["clustered"], (40, 55, 40), seed, scenarios)
        none, curated = ({t.id: [run(t, dose)] for t in tasks} for dose in ("none", "curated"))
        gains.append(compare_arms(tasks, none, curated).interval)
        rates.append(summarise(tasks, none).tgc_interval)
    assert fmean(low <= 15 <= high for low, high in gains) >= 0.92
    assert fmean(low <= 40 <= high for low, high in rates) >= 0.92


def test_a_scenario_with_a_missing_variant_is_left_out_of_sgc():
    tasks = [Task(f"{s}_{v}", s) for s in "ab" for v in (1, 2)]
    arm = {"a_1": [Outcome(True)], "b_1": [Outcome(True)], "b_2": [Outcome(False)]}
    assert (summarise(tasks, arm).tgc, summarise(tasks, arm).sgc) == (66.67, 0)
    assert summarise(tasks, {"a_1": [Outcome(True)]}).sgc is None


def test_a_task_counts_once_however_many_trials_it_had():
    arm = {"a": [Outcome(True, 10)] * 9, "b": [Outcome(False, 30)]}
    summary = summarise([Task("a"), Task("b")], arm)
    assert (summary.tgc, summary.tokens_per_task, summary.cost_per_task) == (50, 20, None)


@pytest.mark.parametrize("zero", [0.0, -0.0])
def test_a_bound_of_zero_is_written_without_a_sign(zero):
    assert with_interval(16.7, (zero, 32.3)) == "+16.7 (0.0 to +32.3)"
    assert with_interval(-5.0, (-9.0, zero)) == "-5.0 (-9.0 to 0.0)"
    assert with_interval(zero, None) == "0.0"


def test_a_small_bound_keeps_its_side_of_zero():
    assert with_interval(9.0, (0.03, 18.0)) == "+9.0 (+0.03 to +18.0)"
    assert with_interval(4.0, (-0.3, 9.0), "+.0f") == "+4 (-0.3 to +9)"
    assert with_interval(1e-15, (-1e-15, 2.0)) == "0.0 (0.0 to +2.0)"
