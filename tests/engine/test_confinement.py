"""Each layer alone, then whole workers. Every path is in a temporary folder of the test's own."""

import json
import shutil
import subprocess
from pathlib import Path

import psutil
import pytest

from memdose_eval.environments.appworld import engine
from memdose_eval.environments.appworld.workers import WorldPool
from tests.support.engine import SOLUTIONS

TASK = "class-alarm_1"
READS = ["(d / 'note').read_text()", "os.listdir(d)", "list(os.scandir(d))"]
WRITES = [
    "(d / 'new').write_text('x')",
    "open(d / 'note', 'a').close()",
    "os.makedirs(d / 'a' / 'b')",
    "os.truncate(d / 'note', 0)",
    "os.symlink(d / 'note', d / 'link')",
    "sqlite3.connect(d / 'db').execute('create table t (x)')",
    "os.rename(d / 'note', own / 'taken')",
    "os.remove(d / 'spare')",
    "shutil.rmtree(d / 'sub')",
]
ONE_LAYER = """
import json, os, shutil, sqlite3, sys
from pathlib import Path
sys.path.insert(0, sys.argv[1])
import confinement

layer, operations = sys.argv[2], json.loads(sys.argv[3])
own, data, outside = map(Path, sys.argv[4:])
if layer == "apply_landlock" and not confinement.has_landlock():
    sys.exit(77)
getattr(confinement, layer)(own, confinement.readable_paths([data]))
worked = {}
for d in (own, data, outside, own / "shortcut", own / ".." / outside.name):
    worked[str(d)] = []
    for operation in operations:
        try:
            exec(operation)
            worked[str(d)].append(operation)
        except (PermissionError, sqlite3.OperationalError):
            pass
import lzma  # extension modules still load
print(json.dumps(list(worked.values())))
"""


def filled(folder):
    (folder / "sub").mkdir(parents=True)
    for name in ("note", "spare", "sub/file"):
        (folder / name).write_text("private")
    return folder


def contents(folder):
    return {path: path.is_file() and path.read_text() for path in folder.rglob("*")}


@pytest.mark.parametrize("layer", ["apply_landlock", "add_audit_hook"])
def test_each_layer_alone_keeps_file_operations_in_the_folder(practice, tmp_path, layer):
    own, data, outside = (filled(tmp_path / name) for name in ("own", "data", "own-not"))
    (own / "shortcut").symlink_to(outside)
    before = contents(data), contents(outside)
    arguments = [engine.SCRIPTS, layer, json.dumps(READS + WRITES), own, data, outside]
    done = subprocess.run(
        [engine.virtualenv().python, "-c", ONE_LAYER, *arguments], cwd=own, capture_output=True
    )
    if done.returncode == 77:
        pytest.skip("This system has no Landlock.")
    assert done.returncode == 0, done.stderr.decode()
    assert json.loads(done.stdout) == [READS + WRITES, READS, [], [], []]
    assert (contents(data), contents(outside)) == before


@pytest.fixture(params=["this system", "no Landlock"])
def any_pool(request, pool, practice, tmp_path, monkeypatch):
    if request.param == "this system":
        yield pool
        return
    # Beside the server's script, this mock is imported in place of the library.
    scripts = shutil.copytree(engine.SCRIPTS, tmp_path / "scripts")
    (scripts / "landlockpy.py").write_text("def supported():\n    return False\n")
    monkeypatch.setattr(engine, "SCRIPTS", scripts)
    with WorldPool(practice, 2) as without:
        yield without


def test_a_worker_solves_its_task_and_reaches_no_other_folder(any_pool, practice, tasks, tmp_path):
    outside = filled(tmp_path / "outside")
    before = contents(outside)
    with any_pool.world(tasks[TASK]) as other, any_pool.world(tasks[TASK]) as world:
        others_folder = Path(psutil.Process(other.pid).cwd())
        others_task = practice.root / "data" / "tasks" / "total-sent_1"
        for code in (
            f"print(Path('{outside}/note').read_text())",
            f"os.makedirs('{outside}/reports')",
            f"print(list(os.scandir('{outside}')))",
            f"os.makedirs('{others_folder}/mine')",
            f"print(Path('{others_task}/specs.json').read_text())",
        ):
            seen = world.execute(f"import os\nfrom pathlib import Path\n{code}")
            assert seen.error and "PermissionError" in seen.text, code
        assert not world.execute("os.makedirs('scratch/mine')").error
        world.execute(SOLUTIONS[TASK].reference)
        assert world.evaluate().success
    assert contents(outside) == before
