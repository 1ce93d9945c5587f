"""Our scores against those of `appworld evaluate`, which judges the saved outputs anew."""

import json
import subprocess

from memdose.appworld import WorldPool, open_dataset
from memdose_distill.records import Episode
from memdose_eval.environments.appworld import engine
from memdose_eval.episodes.metrics import score
from tests.support.engine import SOLUTIONS

# AppWorld's own command, three times in one process, since loading it takes longer than judging.
EVALUATE = """
import sys
from appworld.cli import app
for name in sys.argv[2:]:
    app(["evaluate", name, "dev", "--root", sys.argv[1]], standalone_mode=False)
"""
DOSES = {
    "right": lambda task: True,
    "wrong": lambda task: False,
    "mixed": lambda task: (
        task.id not in ("class-alarm_2", "total-sent_1", "total-sent_3", "move-alarm_1")
    ),
}


def attempt(pool, task, dose):
    solutions = SOLUTIONS[task.id]
    with pool.world(task, dose) as world:
        # Neither of these may spoil the logs that the experiment keeps.
        world.execute('print("\\ud800"); apis.spotify.set_volume(volume=..., other=10**30)')
        world.execute(solutions.reference if DOSES[dose](task) else solutions.wrong)
        success = world.evaluate().success
    return Episode(
        key=f"{task.id} {dose}",
        input_key=f"{task.id} {dose}",
        environment="appworld",
        model="scripted",
        task_id=task.id,
        scenario=task.scenario,
        split=task.split,
        difficulty=task.difficulty,
        dose=dose,
        success=success,
    )


def test_tgc_and_sgc_equal_those_of_appworld_evaluate(own_root):
    dataset = open_dataset("appworld")
    tasks = dataset.tasks("dev")
    with WorldPool(dataset, 1) as pool:
        # Each task runs under the doses in a row: a reused process would pass "wrong" too.
        episodes = [attempt(pool, task, dose) for task in tasks for dose in DOSES]
    subprocess.run(
        [engine.virtualenv().python, "-c", EVALUATE, own_root, *DOSES],
        env=engine.variables(own_root),
        cwd=own_root,
        check=True,
    )
    totals = {}
    for dose in DOSES:
        folder = own_root / "experiments" / "outputs" / dose / "evaluations"
        mine = [episode for episode in episodes if episode.dose == dose]
        theirs = json.loads((folder / "dev.json").read_text())["individual"]
        assert {e.task_id: e.success for e in mine} == {k: v["success"] for k, v in theirs.items()}
        rows = [line.split("|") for line in (folder / "dev.txt").read_text().splitlines()[2:]]
        ours = score(mine, tasks)
        by_name = {f"difficulty_{level}": scores for level, scores in ours.by_difficulty.items()}
        assert {name.strip(): (float(tgc), float(sgc)) for name, tgc, sgc in rows} == {
            name: (s.tgc, s.sgc) for name, s in (by_name | {"aggregate": ours}).items()
        }
        totals[dose] = ours.tgc, ours.sgc
    assert totals == {"right": (100, 100), "wrong": (0, 0), "mixed": (66.7, 25)}
