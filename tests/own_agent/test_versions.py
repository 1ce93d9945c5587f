"""Saved episodes are reused exactly while the agent is unchanged, whatever it writes."""

import json
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

from memdose_distill.library.store import Store
from memdose_eval.episodes import limits
from tests.conftest import _in_this_process, _runner

pytestmark = pytest.mark.slow

RESULT = '{"success": %s}'
WRITES = """
import json, os, pathlib, sqlite3, subprocess, sys, tempfile, time, uuid
def write_outputs():
    os.makedirs("out", exist_ok=True)
    pathlib.Path("out", uuid.uuid4().hex).write_text("x")
    with open("agent.md", "a") as log:
        print(time.time(), len(os.listdir("out")), file=log)
    pathlib.Path("agent.md").read_text()
    with tempfile.NamedTemporaryFile() as scratch:
        open(scratch.name).close()
"""
# Each way to depend on a file: the file, and an expression that gives its text.
WAYS = {
    "computed name": ("texts/en.v2", "open('texts/' + 'en' + '.v2').read()"),
    "outside the folder": ("../elsewhere/rules", "open('../elsewhere/rules').read()"),
    "glob": ("texts/a.md", "''.join(p.read_text() for p in pathlib.Path('texts').glob('*'))"),
    "another program": ("p.csv", "subprocess.check_output(['cat', 'p.csv'], text=True)"),
}
MODULE = """
from memdose.extend import Task
calls = []
class Shop:
    def tasks(self, split):
        return [Task(str(n), instruction="Go") for n in range(2)]
    def attempt(self, request):
        calls.append(request["trial"])
        write_outputs()
        return {"success": "good" in text()}
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run two tasks in `project/`. Gives the score, and how many episodes were reused."""
    project = tmp_path / "project"
    project.mkdir()
    monkeypatch.chdir(project)
    monkeypatch.syspath_prepend(project)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    write("tasks.json", json.dumps([{"id": n, "instruction": "Go"} for n in range(2)]))

    def run(*options, fresh=True):
        if fresh:
            sys.modules.pop("shop", None)
        if not options[0].startswith("--"):
            options = "--env", "command", "--tasks", "tasks.json", "--command", options[0]
        command = "run", *options, "--split", "dev", "--model", "mine", "--json"
        done = _runner(_in_this_process, project)(*command, "--concurrency", "1")
        return done.json["tgc"], done.json["resumed"]

    yield run
    sys.modules.pop("shop", None)


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def python_command(expression, flags=""):
    answer = f"print(json.dumps({{'success': 'good' in {expression}}}))"
    write("agent.py", f"{WRITES}\nwrite_outputs()\n{answer}")
    return f"{sys.executable} {flags} agent.py"


def assert_follows(name, run):
    write(name, "good")
    assert run() == (100, 0)
    write("report.html", "made later")
    assert run() == (100, 2)
    write(name, "poor")
    assert run() == (0, 0)
    Path("agent.md").unlink()
    assert run() == (0, 2)
    write(name, "good")
    assert run() == (100, 2)


@pytest.mark.parametrize("way", WAYS)
def test_a_python_command_follows_what_it_reads(run, way):
    name, expression = WAYS[way]
    command = python_command(expression)
    write("notes.txt", "before")
    assert_follows(name, lambda: run(command))
    write("notes.txt", "after")
    assert run(command) == (100, 2)


@pytest.mark.parametrize("way", WAYS)
def test_a_function_follows_what_it_reads(run, way):
    name, expression = WAYS[way]
    write("shop.py", f"{WRITES}\ndef text():\n    return {expression}\n{MODULE}")
    assert_follows(name, lambda: run("--env", "shop:Shop"))
    assert run("--env", "shop:Shop", "--trials", "2", fresh=False) == (100, 2)
    assert run("--env", "shop:Shop", "--trials", "2", fresh=False) == (100, 4)


@pytest.mark.parametrize(
    ("loaded", "used"),
    [
        ("{'prompts': [open('p.txt').read()]}", "LOADED['prompts'][0]"),
        ("__import__('string').Template('Be ' + open('p.txt').read())", "LOADED.template"),
    ],
)
def test_a_function_follows_what_was_read_on_import(run, loaded, used):
    write("shop.py", f"{WRITES}\nLOADED = {loaded}\ndef text():\n    return {used}\n{MODULE}")
    assert_follows("p.txt", lambda: run("--env", "shop:Shop"))


@pytest.mark.parametrize("kind", ["shell", "isolated python"])
def test_any_other_command_follows_its_folder(run, kind):
    command = python_command("open('texts/p').read()", "-I")
    if kind == "shell":
        command = "sh agent.sh"
        write(
            "agent.sh",
            "mkdir -p out; echo $$ > out/$$; echo $$ >> agent.md\n"
            f"grep -q good texts/p && echo '{RESULT % 'true'}' || echo '{RESULT % 'false'}'",
        )
    assert_follows("texts/p", lambda: run(command))
    write("tasks.json", json.dumps([{"id": n, "instruction": "Go"} for n in range(3)]))
    assert run(command) == (100, 2)


def test_a_new_file_in_a_listed_folder_and_a_changed_database_count(run):
    query = "str(sqlite3.connect('db').execute('select * from t').fetchall())"
    command = python_command(f"{WAYS['glob'][1]} + {query}")
    write("texts/a", "poor")
    with closing(sqlite3.connect("db", isolation_level=None)) as database:
        database.execute("create table t (x)")
        assert run(command) == (0, 0)
        database.execute("insert into t values ('fair')")
    assert [run(command), run(command)] == [(0, 0), (0, 2)]
    write("texts/b", "good")
    assert run(command) == (100, 0)


def test_episodes_of_a_release_that_kept_no_versions_are_reused_until_a_change(run):
    command = python_command("open('p.txt').read()")
    write("p.txt", "good")
    run(command)
    with Store.open(".memdose") as store, store.database.writing() as connection:
        connection.execute("DELETE FROM paid")
    assert run(command) == (100, 2)
    write("p.txt", "poor")
    assert run(command) == (0, 0)


def test_the_users_own_sitecustomize_still_runs(run, monkeypatch):
    write("site/sitecustomize.py", "import builtins\nbuiltins.MARK = 'good'")
    monkeypatch.setenv("PYTHONPATH", "site")
    assert run(python_command("MARK")) == (100, 0)


def test_a_folder_too_large_to_follow_is_refused_before_any_episode(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FOLDER_FILES", 1)
    write(tmp_path / "tasks", '{"id": 1, "instruction": "Go"}')
    write(tmp_path / "agent.sh", "touch ran")
    options = "--env", "command", "--tasks", "tasks", "--command", "sh agent.sh"
    assert "folder of its own" in cli("run", *options, "--split", "dev", "--model", "m", code=2).err
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("library", [".", "..", "../books"])
def test_the_library_is_no_part_of_the_agent_wherever_it_is(run, library):
    write("shop.py", f"{WRITES}\ndef text():\n    return open('p.txt').read()\n{MODULE}")
    assert_follows("p.txt", lambda: run("--env", "shop:Shop", "--library", library))
