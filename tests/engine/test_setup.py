import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from memdose_distill.progress import Progress
from memdose_dosing.errors import InputError, MemdoseError
from memdose_eval.environments.appworld import engine
from memdose_eval.environments.appworld import practice as builder
from memdose_eval.environments.appworld.dataset import open_dataset
from memdose_eval.environments.appworld.install import setup as set_up


class Notes(Progress):
    def __init__(self):
        self.said = []

    def note(self, message):
        self.said.append(message)


class RefusingProxy(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.server.asked = True
        self.send_error(403)


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MEMDOSE_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("APPWORLD_ROOT", raising=False)


def test_a_second_set_up_does_nothing_and_says_what_is_ready(cache, cli):
    done = cli("appworld", "setup", "--json")
    assert done.json["practice"]["tasks"] == {"train": 60, "dev": 60, "test": 60}
    assert done.err == ""


def test_an_interrupted_build_leaves_no_set_and_two_at_once_build_one(
    cache, practice, tasks, tmp_path, wait_until
):
    builder.practice_root().unlink()
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    command = [sys.executable, "-m", "memdose", "appworld", "setup"]
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(scratch)}) as first:
        wait_until(lambda: any(scratch.glob("*/plan.json")))
        first.terminate()
    assert not any(scratch.iterdir())
    with pytest.raises(InputError, match="Run: memdose appworld setup"):
        open_dataset("practice")

    notes = Notes()
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda _: set_up(progress=notes), range(2)))
    assert notes.said.count("Building the practice set.") == 1
    again = open_dataset("practice")
    assert all(again.fingerprint(task) == practice.fingerprint(task) for task in tasks.values())


@pytest.mark.parametrize("name", ["dev.yaml", "world.yaml", "evaluation.py"])
def test_a_changed_definition_is_never_served_from_the_old_build(
    cache, tmp_path, monkeypatch, name
):
    monkeypatch.setattr(builder, "FOLDER", shutil.copytree(builder.FOLDER, tmp_path / "edited"))
    open_dataset("practice")
    with (builder.FOLDER / name).open("a") as file:
        file.write("# edited\n")
    with pytest.raises(InputError, match="memdose appworld setup"):
        open_dataset("practice")


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("practice", "Run: memdose appworld setup$"),
        ("appworld", "memdose appworld setup --official"),
        ("other", "Choose practice or appworld"),
    ],
)
def test_a_missing_data_set_says_what_to_do(empty_cache, name, advice):
    with pytest.raises(InputError, match=advice):
        open_dataset(name)


def test_an_unknown_split_lists_the_known_ones(practice):
    with pytest.raises(InputError, match="train, dev, test"):
        practice.tasks("test_normal")


def test_a_wrong_python_is_one_line(empty_cache, cli):
    done = cli("appworld", "setup", "--python", "no-such-python", code=2)
    assert done.err.count("\n") == 1 and "not a Python 3.11" in done.err


def test_on_another_python_a_311_is_looked_for(empty_cache, practice, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sys, "version_info", (3, 13, 0))
    with pytest.raises(InputError, match="--python PATH"):
        set_up()
    found = tmp_path / "python3.11"
    found.write_text(
        '#!/bin/sh\n[ "$1" = --version ] && echo Python 3.11.0 && exit\necho no venv\nexit 1'
    )
    found.chmod(0o755)
    with pytest.raises(MemdoseError, match=f"{found} could not make .* It said: no venv"):
        set_up()
    assert not engine.virtualenv().is_ready


def test_a_failed_download_is_one_line_and_leaves_no_data(cache, cli_process, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), RefusingProxy) as proxy:
        threading.Thread(target=proxy.serve_forever).start()
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{proxy.server_port}")
        try:
            done = cli_process("appworld", "setup", "--official", code=1)
        finally:
            proxy.shutdown()
    assert proxy.asked
    _, failure = done.err.splitlines()
    assert "could not be downloaded" in failure and "APPWORLD_ROOT" in failure
    assert not (cache / "official").exists()


def test_official_data_that_the_user_has_is_read_in_place(own_root, cli):
    truth = own_root / "data" / "tasks" / "class-alarm_1" / "ground_truth"
    (truth / "required_apis.json").unlink()
    (truth / "metadata.json").write_text('{"difficulty": 2}')
    (own_root / "data" / "datasets" / "dev.txt").write_text("class-alarm_1:tagged\n\n")
    assert cli("appworld", "setup", "--official", "--json").json["appworld"]["tasks"]["dev"] == 1
    dataset = open_dataset("appworld")
    (task,) = dataset.tasks("dev")
    assert (task.scenario, task.tools, task.data["signed_in"]) == ("class-alarm", (), False)
    assert dataset.signatures == () and "venmo" in dataset.apps
    (truth / "compiled_solution.py").write_text("apis.phone.login()\napis.phone.login()")
    assert dataset.tasks("dev")[0].tools == ("apis.phone.login",)


@pytest.mark.parametrize("content", [None, "{", "{}"])
def test_damaged_data_is_named(own_root, content):
    specs = own_root / "data" / "tasks" / "class-alarm_1" / "specs.json"
    specs.unlink() if content is None else specs.write_text(content)
    with pytest.raises(InputError, match=f"{own_root}.*damaged"):
        open_dataset("appworld").tasks("train")


def test_a_root_without_data_is_not_downloaded_into(cache, tmp_path, monkeypatch):
    monkeypatch.setenv("APPWORLD_ROOT", str(tmp_path))
    with pytest.raises(InputError, match="APPWORLD_ROOT is"):
        set_up(official=True)


def test_data_of_another_version_is_named_before_anything_is_built(own_root, cli, monkeypatch):
    """AppWorld's engine compares each task's `db_version` with its own, in `environment.py`."""
    monkeypatch.setenv("MEMDOSE_CACHE", str(own_root / "cache"))
    monkeypatch.setattr(engine, "install", lambda *_: pytest.fail("set-up went ahead"))
    for specs in own_root.glob("data/tasks/*/specs.json"):
        specs.write_text(specs.read_text().replace('"0.1.0"', '"0.2.0"'))
    run = "run", "--env", "appworld", "--split", "dev", "--model", "m"
    for command in (("appworld", "setup", "--official"), run):
        failure = cli(*command, code=2).err
        assert "version 0.2.0" in failure and "only version 0.1.0" in failure
