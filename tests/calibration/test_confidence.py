"""The stated confidence of a verdict holds, in simulated worlds where the choice is hard."""

import numpy as np
import pytest

from memdose import Outcome, Task, choose_dose

DOSES = ("none", "curated", "full")
MARGIN = 0.03


def close_world(seed, variants, scenario_luck):
    """Gains lie evenly around the margin, which is the shape of none of the priors."""
    rng = np.random.default_rng([seed, variants])
    gains = np.array([0, *rng.uniform(-0.06, 0.12, 2)])
    scenario = np.arange(120) // variants
    # Most tasks have the same luck under every dose. The rest may share it with their variants.
    luck = np.where(
        (rng.random((120, 1)) < scenario_luck)[scenario],
        rng.random((120, 3))[scenario],
        rng.random((120, 3)),
    )
    luck = np.where((rng.random((120, 1)) < 0.4)[scenario], luck, rng.random((120, 1)))
    passed = (luck < 0.45 + gains).tolist()

    def run(task, dose):
        return Outcome(passed[int(task.id)][DOSES.index(dose)])

    right = DOSES[np.argmax(gains >= gains.max() - MARGIN)]
    return [Task(str(row), f"s{name}") for row, name in enumerate(scenario)], run, right


@pytest.mark.slow
@pytest.mark.parametrize(("variants", "scenario_luck"), [(1, 0.0), (3, 0.7)])
def test_conclusive_verdicts_are_wrong_no_more_often_than_they_state(variants, scenario_luck):
    conclusive = wrong = allowed = 0
    for seed in range(250):
        tasks, run, right = close_world(seed, variants, scenario_luck)
        verdict = choose_dose(tasks, run, margin=MARGIN, seed=seed)
        if verdict.conclusive:
            conclusive += 1
            wrong += verdict.dose != right
            allowed += 1 - verdict.confidence
    assert conclusive >= 10  # never concluding would be no fix
    assert wrong <= allowed + 2 * allowed**0.5


def test_work_stops_when_the_remaining_tasks_could_not_settle_a_tie():
    def run(task, dose):
        return Outcome(int(task.id) % 3 == DOSES.index(dose))

    tasks = [Task(str(number)) for number in range(150)]
    early, grid = choose_dose(tasks, run), choose_dose(tasks, run, grid=True)
    assert (early.dose, early.conclusive) == (grid.dose, grid.conclusive) == ("none", False)
    assert early.ended == "settled"
    assert early.episodes < grid.episodes
