from collections import Counter
from dataclasses import replace

import pytest

from memdose_dosing.storage import digest
from memdose_eval.environments.appworld.practice import SPLITS, read_yaml
from tests.support.engine import SOLUTIONS


def test_the_test_split_is_frozen():
    """Scores on it stay comparable only while this holds. Add a split instead of changing it."""
    assert (
        digest(read_yaml("test.yaml"), read_yaml("world.yaml")["homes"]["test"])
        == "92a743239ebfa15d94e680b674c2dd90"
    )


@pytest.mark.parametrize("split", SPLITS)
def test_every_split_has_the_same_shape(practice, split):
    tasks = practice.tasks(split)
    assert Counter(task.difficulty for task in tasks) == {1: 42, 2: 12, 3: 6}
    assert list(Counter(task.scenario for task in tasks).values()) == [3] * 20
    assert all(task.data["signed_in"] == (task.difficulty < 3) for task in tasks)
    assert all(len(task.tools) == task.difficulty for task in tasks if task.difficulty < 3)
    assert len({task.tools[0].split(".")[1] for task in tasks if task.difficulty == 1}) >= 6


def test_splits_share_functions_but_no_scenario_or_supervisor(practice, tasks):
    assert len({task.scenario for task in tasks.values()}) == 60
    assert len({task.instruction for task in tasks.values()}) == 180
    assert len({task.data["supervisor"]["email"] for task in tasks.values()}) == 3
    used = [{t.tools for t in practice.tasks(split) if t.difficulty == 1} for split in SPLITS]
    assert used[0] == used[1] == used[2] and len(used[0]) == 14


def test_signatures_list_what_the_signed_in_tasks_call(practice, tasks):
    called = {tool for task in tasks.values() if task.data["signed_in"] for tool in task.tools}
    assert [line.split("(")[0] for line in practice.signatures] == sorted(called)
    assert "access_token" not in "".join(practice.signatures)
    line = "apis.spotify.create_playlist(title: str, is_public: bool = ...)"
    assert line in practice.signatures


def test_a_task_carries_no_solution(tasks):
    assert tasks.keys() == SOLUTIONS.keys()
    assert {key for task in tasks.values() for key in task.data} == {
        "signed_in",
        "supervisor",
        "datetime",
    }


def test_a_fingerprint_follows_the_task_its_evaluator_and_its_world(practice, tasks, own_root):
    copy, task = replace(practice, root=own_root), tasks["class-alarm_1"]
    seen = [copy.fingerprint(task)]
    assert seen == [practice.fingerprint(task)]
    for name in ("specs.json", "dbs/phone.jsonl", "ground_truth/evaluation.py"):
        with (own_root / "data" / "tasks" / task.id / name).open("a") as file:
            file.write("\n")
        seen.append(copy.fingerprint(task))
    seen.append(replace(copy, world="another").fingerprint(task))
    assert len(set(seen)) == 5
