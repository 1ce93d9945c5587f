import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from memdose_distill.llm.errors import JobStopped
from memdose_dosing.errors import InputError
from memdose_dosing.records import Task
from memdose_eval.environments.appworld.dataset import open_dataset
from memdose_eval.environments.appworld.workers import WorldPool
from memdose_eval.episodes.protocol import EpisodeError
from tests.support.engine import SOLUTIONS

TASK = "class-alarm_1"
SWALLOWS_THE_TIMEOUT = """
def spin():
    while True:
        pass
while True:
    try:
        spin()
    except Exception:
        pass
"""
CONTROLLER = f"""
from memdose_eval.environments.appworld.dataset import open_dataset
from memdose_eval.environments.appworld.workers import WorldPool
dataset = open_dataset("practice")
with WorldPool(dataset, 1) as pool, pool.world(dataset.tasks("train")[0]) as world:
    print(world.pid, flush=True)
    world.execute({SWALLOWS_THE_TIMEOUT!r})
"""


def solves(pool, task):
    with pool.world(task) as world:
        world.execute(SOLUTIONS[task.id].reference)
        return world.evaluate().success


def test_a_world_keeps_its_variables_and_reports_errors_and_completion(pool, tasks):
    with pool.world(tasks[TASK]) as world:
        assert not world.execute("volume = 80").completed
        refused = world.execute("apis.spotify.set_volume(volume=volume)")
        assert refused.error and "less than or equal to 10" in refused.text
        assert world.execute("print('né', datetime.date.today())").text == "né 2023-05-18\n"
        assert world.execute("apis.supervisor.complete_task()").completed


def test_only_signed_in_tasks_are_given_a_token(pool, tasks):
    for task_id, refused in ((TASK, False), ("total-sent_1", True)):
        with pool.world(tasks[task_id]) as world:
            assert world.execute("apis.venmo.show_transactions()").error == refused


@pytest.mark.parametrize(
    "code",
    [
        "apis.phone.create_alarm(time='06:00', label=...)",
        "raise KeyboardInterrupt",
        "raise SystemExit",
        "raise ValueError('\\ud800')",
        "'\ud800' + 1",
        "a\0b",
        "input()",
        pytest.param("x = 1" + " + 1" * 5000, id="too deep to parse"),
        pytest.param(
            "bytearray(5 << 30)",
            marks=pytest.mark.skipif(sys.platform != "linux", reason="the limit is Linux's"),
        ),
    ],
    ids=ascii,
)
def test_faulty_code_is_an_observation_and_the_episode_goes_on(pool, tasks, code):
    with pool.world(tasks[TASK]) as world:
        assert world.execute(code).error
        world.execute(SOLUTIONS[TASK].reference)
        assert world.evaluate().success


def test_a_huge_output_is_cut_and_says_so(pool, tasks):
    with pool.world(tasks[TASK]) as world:
        text = world.execute("print('x' * 2_999_999)").text
    assert text.endswith("x\n[2,000,000 more characters cut]")


def test_worlds_of_one_task_are_open_together_and_apart(pool, tasks):
    together = threading.Barrier(6, timeout=300)

    def attempt(right):
        with pool.world(tasks[TASK]) as world:
            together.wait()
            world.execute(SOLUTIONS[TASK].reference if right else SOLUTIONS[TASK].wrong)
            together.wait()
            return world.evaluate().success

    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(attempt, [True, False] * 3)) == [True, False] * 3


def test_an_episode_leaves_no_process_or_output_even_if_its_caller_fails(pool, tasks, ended):
    with pytest.raises(ZeroDivisionError), pool.world(tasks[TASK]) as world:
        outputs = Path(psutil.Process(world.pid).cwd()).parent
        assert len(list(outputs.iterdir())) == 2
        raise ZeroDivisionError
    assert ended(world.pid)
    assert [folder.name for folder in outputs.iterdir()] == ["warm-up"]


def test_a_killed_worker_costs_its_own_episode_only(pool, tasks):
    with pool.world(tasks[TASK]) as bystander, pool.world(tasks[TASK]) as victim:
        os.kill(victim.pid, signal.SIGKILL)
        with pytest.raises(EpisodeError, match=f"{TASK} died"):
            victim.execute("print(1)")
        with pytest.raises(EpisodeError):
            victim.evaluate()
        assert bystander.execute("print(1)").text == "1\n"
    assert solves(pool, tasks[TASK])


def test_a_killed_fork_server_is_replaced(pool, tasks, wait_until, ended):
    with pool.world(tasks[TASK]) as world:
        server = psutil.Process(world.pid).parent()
        scratch = Path(server.cwd())
        server.kill()
        wait_until(lambda: ended(server.pid))
    wait_until(lambda: ended(world.pid))
    assert solves(pool, tasks[TASK])
    assert not scratch.exists()


def test_a_loop_times_out_as_an_observation_and_a_hang_as_an_error(practice, tasks, ended):
    with WorldPool(practice, 1, step_timeout=1, grace=7) as pool:
        with pool.world(tasks[TASK]) as world:
            looped = world.execute("while True: pass")
            assert looped.error and "timed out" in looped.text
            os.kill(world.pid, signal.SIGSTOP)
            with pytest.raises(EpisodeError, match="no answer"):
                world.execute("print(1)")
        assert ended(world.pid)
        with pool.world(tasks[TASK]) as world:
            assert world.execute("print(1)").text == "1\n"
            server = psutil.Process(world.pid).ppid()
    assert ended(server)
    with pytest.raises(EpisodeError, match="closed"):
        solves(pool, tasks[TASK])


def test_a_killed_controller_leaves_nothing_behind(practice, wait_until, ended):
    with subprocess.Popen([sys.executable, "-c", CONTROLLER], stdout=subprocess.PIPE) as controller:
        try:
            worker = psutil.Process(int(controller.stdout.readline()))
            server, scratch = worker.ppid(), Path(worker.parent().cwd())
            wait_until(lambda: worker.status() == psutil.STATUS_RUNNING)
        finally:
            controller.kill()
    wait_until(lambda: ended(worker.pid) and ended(server))
    assert not scratch.exists()


def test_no_key_reaches_a_worker_from_variables_or_a_dotenv_file(cache, tasks, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-key")
    monkeypatch.setenv("ANY_NAME_AT_ALL", "made-up-key")
    (cache / ".env").write_text("ANTHROPIC_API_KEY=made-up-key\n")
    with WorldPool(open_dataset("practice"), 1) as pool, pool.world(tasks[TASK]) as world:
        variables = world.execute("import os\nprint(dict(os.environ))").text
        assert "APPWORLD_ROOT" in json.loads(variables)
        assert "made-up-key" not in variables
        world.execute(SOLUTIONS[TASK].reference)
        assert world.evaluate().success


def test_a_task_that_is_not_in_the_data_is_an_error(pool):
    with pytest.raises(EpisodeError, match="doesn't exist"):
        solves(pool, Task("missing_1"))


@pytest.mark.parametrize("name", ["", "with-memory", "../elsewhere", "a/b", ".."])
def test_an_unusable_experiment_name_is_refused(pool, tasks, name):
    with pytest.raises(InputError, match="cannot name"), pool.world(tasks[TASK], name):
        pass


def test_an_engine_that_cannot_start_stops_the_job_and_says_why(own_root, tasks):
    (own_root / "data" / "api_docs" / "standard" / "phone.json").unlink()
    with WorldPool(open_dataset("appworld"), 1) as pool, pytest.raises(JobStopped) as failure:
        solves(pool, tasks[TASK])
    assert "phone.json" in str(failure.value) and "\n" not in str(failure.value)
