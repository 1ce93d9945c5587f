import json
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from memdose_distill.llm.settings import ModelSettings
from memdose_dosing.errors import InputError
from memdose_eval.episodes.protocol import EpisodeError
from tests.support.own_agent import LINE, job, open_command, request_for

SETTINGS = ModelSettings("scripted")
PASS = 'print(json.dumps({"success": True}))'


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def family(path, then="time.sleep(600)"):
    """An agent that ignores SIGTERM, starts a child, and writes down both of their ids."""
    return f"""
import signal
signal.signal(signal.SIGTERM, signal.SIG_IGN)
child = subprocess.Popen(["sleep", "600"])
open("{path}.part", "w").write(f"{{os.getpid()}} {{child.pid}}")
os.rename("{path}.part", "{path}")
{then}
"""


def assert_all_end(path):
    pids = [int(pid) for pid in path.read_text().split()]
    eventually(lambda: all(map(gone, pids)))


def test_the_agent_reads_exactly_the_documented_request(agent, tmp_path):
    seen = tmp_path / "seen"
    with agent(
        f"json.dump(request, open('{seen}', 'w'))\nprint('chatter')\n{PASS}\nprint()"
    ) as env:
        attempt = env.attempt(request_for(trial=2))
    assert json.loads(seen.read_text()) == {
        "task": LINE,
        "model": "scripted",
        "dose": "full",
        "guidelines": job().selection.text,
        "trial": 2,
    }
    assert (attempt.success, attempt.usage, env.agent) == (True, None, "agent.py")


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("raise KeyError('no key')", "status 1"),
        (f"{PASS}; sys.exit(3)", "status 3"),
        ("os.kill(os.getpid(), 9)", "signal 9"),
        ("", "printed nothing"),
        (f"{PASS}; print('bye')", "'bye'"),
        ("sys.stdout.buffer.write(b'\\xff\\xfe')", "not JSON"),
        ('print(\'{"success": "false"}\')', "true or false"),
    ],
)
def test_a_broken_agent_is_an_error_with_the_end_of_its_stderr(agent, body, said):
    noisy = "print('x' * 10**6, 'last\\nwords', file=sys.stderr, flush=True)\n"
    with agent(noisy + body) as env, pytest.raises(EpisodeError) as raised:
        env.attempt(request_for())
    message = str(raised.value)
    assert said in message and "last words" in message
    assert len(message) < 1000 and "\n" not in message


@pytest.mark.slow
def test_the_time_limit_ends_the_whole_group(agent, tmp_path):
    pids = tmp_path / "pids"
    with agent(family(pids), timeout=3) as env:
        with pytest.raises(EpisodeError, match="time limit of 3 s"):
            env.attempt(request_for())
        assert_all_end(pids)


def test_a_child_left_behind_neither_blocks_the_result_nor_survives(agent, tmp_path):
    pids = tmp_path / "pids"
    with agent(family(pids, then=PASS)) as env:
        assert env.attempt(request_for()).success
        assert_all_end(pids)


def test_leaving_the_context_ends_episodes_in_flight(agent, tmp_path):
    pids = tmp_path / "pids"
    with ThreadPoolExecutor() as pool:
        with agent(family(pids)) as env:
            running = pool.submit(env.attempt, request_for())
            eventually(pids.exists)
        assert isinstance(running.exception(), EpisodeError)
    assert_all_end(pids)


@pytest.mark.parametrize("signal", [2, 9])
def test_the_group_ends_with_memdose_itself(agent, tmp_path, signal):
    pids = tmp_path / "pids"
    agent(family(pids))
    host = (
        "import signal, sys; signal.signal(2, signal.default_int_handler)\n"
        "from tests.support.own_agent import open_command, request_for\n"
        "from memdose_distill.llm.settings import ModelSettings\n"
        "with open_command(sys.argv[1:], ModelSettings('m')) as env: env.attempt(request_for())"
    )
    arguments = [sys.executable, "-c", host, sys.executable, tmp_path / "agent.py"]
    root = __file__.rpartition("/tests/")[0]
    with subprocess.Popen(arguments, cwd=root, stderr=subprocess.DEVNULL) as memdose:
        eventually(pids.exists)
        memdose.send_signal(signal)
    assert_all_end(pids)


def test_arguments_reach_the_agent_without_a_shell(tmp_path):
    code = "import sys; print('{\"success\": %d}' % (sys.argv[1:] == ['$HOME;', '*', '|']))"
    command = f"{shlex.join([sys.executable, '-c', code])} $HOME; * '|'"
    with open_command(command, SETTINGS) as env:
        assert env.attempt(request_for()).success


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("", "empty"),
        ("no-such-program-here", "not a program"),
        ("cat 'open", "quotes"),
        ("cat | cat", "without a shell"),
        (f"{sys.executable} absent.py", "no file absent.py"),
    ],
)
def test_a_command_that_cannot_start_is_wrong_usage(command, said):
    with pytest.raises(InputError, match=said), open_command(command, SETTINGS):
        pass


def test_a_program_of_no_known_format_is_wrong_usage(tmp_path):
    program = tmp_path / "agent"
    program.write_text("no interpreter line")
    program.chmod(0o755)
    with open_command([str(program)], SETTINGS) as env, pytest.raises(InputError):
        env.attempt(request_for())


def test_the_agent_is_told_the_servers_address(agent):
    address = "http://127.0.0.1:1/v1"  # only passed on, never called
    body = f"""
        told = {{os.environ[name] for name in ("OPENAI_BASE_URL", "OPENAI_API_BASE")}}
        print(json.dumps({{"success": told == {{"{address}"}}}}))
    """
    with agent(body, ModelSettings("scripted", address)) as env:
        assert env.attempt(request_for()).success


def test_the_fingerprint_follows_the_code_and_the_task_but_not_the_log(tmp_path):
    files = {name: tmp_path / name for name in ("a.py", "tools.py", "c.json", "log.md")}
    for file in files.values():
        file.write_text("import tools\n")
    command = [
        sys.executable,
        files["a.py"],
        f"--config={files['c.json']}",
        "--log",
        files["log.md"],
    ]

    def fingerprint(task=job().task):  # noqa: B008
        with open_command(command, SETTINGS) as env:
            return env.fingerprint(task)

    for name, file in files.items():
        before = fingerprint()
        file.write_text("import tools  # changed\n")
        assert (fingerprint() == before) == (name == "log.md"), name
    assert fingerprint(job(line={**LINE, "mine": 2}).task) != fingerprint()


def test_a_dose_beyond_the_context_is_refused(agent):
    with agent(PASS, ModelSettings("scripted", context=12)) as env:
        env.check(job("none"))
        with pytest.raises(InputError, match="smaller dose"):
            env.check(job("full"))


def test_a_key_in_the_agents_stderr_is_not_repeated(agent):
    key = "sk-proj-" + "Zq8Lm3Xv7Tb1" * 4
    with agent(f"sys.exit('refused: {key}')") as env, pytest.raises(EpisodeError) as raised:
        env.attempt(request_for())
    assert "refused" in str(raised.value) and key[-20:] not in str(raised.value)


@pytest.mark.parametrize("name", ["./test", "my-agent"])
def test_the_fingerprint_follows_an_executable_script(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    prints = set()
    for body in ("echo one", "echo two"):
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
        with open_command(name, SETTINGS) as env:
            prints.add(env.fingerprint(job().task))
    assert len(prints) == 2
