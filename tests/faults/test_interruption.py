import signal
import subprocess
import sys

import psutil
import pytest

from tests.support import killing

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", ["mine", "run", "calibrate"])
def test_after_a_kill_the_same_command_ends_as_an_unbroken_one(name, practice, tmp_path):
    outcome = killing.kill_repeatedly(name, tmp_path, kills=2)

    assert (outcome.differing, outcome.left_behind) == (0, 0)
    assert 0 <= outcome.paid_again <= outcome.kills * killing.CONCURRENCY


@pytest.mark.parametrize("name", ["mine", "run", "calibrate"])
def test_ctrl_c_does_not_wait_for_the_model_and_says_how_to_resume(name, practice, tmp_path):
    with killing.server_for(name) as server:
        server.delay = 3600
        process = killing.start(killing.command(name, tmp_path, server), tmp_path)
        left = killing.signal_after(process, server, 1, 0, signal.SIGINT)

    output = (tmp_path / "output").read_text()
    assert (process.returncode, left) == (130, [])
    assert "same command again" in output
    assert "Traceback" not in output


def test_a_killed_job_leaves_no_model_server():
    code = (
        "from memdose_distill.llm.local import serve\n"
        "with serve('local/HuggingFaceTB/SmolLM2-135M-Instruct') as server:\n"
        "    print(server.api_base, flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], text=True, **pipes) as job:
        assert job.stdout.readline().startswith("http://127.0.0.1:")
        servers = psutil.Process(job.pid).children()
        job.kill()

    assert servers
    assert killing.survivors(servers) == []
