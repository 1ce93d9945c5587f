"""Working in a project day after day: its library, its settings, its logs and its own rules."""

import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import memdose
from memdose.home import find_library
from memdose_distill.library.store import Store
from tests.support.library import about, locker_record, seat_record, take_in, write_runs

RULE = "Run the migrations with scripts/migrate before starting the server."


def delivered(cli):
    return {g["text"]: g for g in cli("list", "--json").json}


@pytest.fixture
def below(tmp_path):
    """Runs the command two folders down."""
    folder = tmp_path / "src/deep"
    folder.mkdir(parents=True)

    def run(*arguments):
        command = [sys.executable, "-m", "memdose", *arguments]
        return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True)

    run.folder = folder
    return run


@pytest.mark.slow
def test_commands_in_a_subfolder_use_the_projects_library_and_settings(cli, tmp_path, below):
    write_runs(tmp_path / "runs.jsonl", [seat_record("a")])
    (tmp_path / "memdose.toml").write_text("logs = 'runs.jsonl'\n[export]\noutput = 'out/p.json'")
    below("mine")
    below("export")
    assert len(delivered(cli)) == 1 and (tmp_path / "out/p.json").is_file()
    assert not list(below.folder.iterdir())


def test_the_nearest_library_wins_and_another_repositorys_is_not_used(tmp_path, monkeypatch):
    monkeypatch.delenv("MEMDOSE_LIBRARY", raising=False)
    outer = memdose.Library(tmp_path / ".memdose").path
    inner = memdose.Library(tmp_path / "inner/.memdose").path
    for folder in ("plain/deep", "inner/deep", "clone/.git", "worktree", "named/deep"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "worktree/.git").write_text("gitdir: ../.git/worktrees/w")
    (tmp_path / "named/memdose.toml").write_text("library = 'memory'")
    for folder, found in {
        "plain/deep": outer,
        "worktree": outer,
        "inner": inner,
        "inner/deep": inner,
        "clone": tmp_path / "clone/.memdose",
        "named/deep": tmp_path / "named/memory",
    }.items():
        monkeypatch.chdir(tmp_path / folder)
        assert find_library() == memdose.Library().path == found
    tmp_path.chmod(0o1777)
    assert find_library(tmp_path / "plain") == tmp_path / "plain/.memdose"


@pytest.mark.parametrize("folder", [".memdose", "memory", "."])
def test_git_is_not_offered_the_library_and_still_sees_the_users_files(cli, tmp_path, folder):
    write_runs(tmp_path / "runs.jsonl", [seat_record("a")])
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    cli("mine", "runs.jsonl", "--library", folder)
    with Store.open(tmp_path / folder):  # so that the write-ahead log is there too
        offered = subprocess.check_output(["git", "status", "--porcelain"], cwd=tmp_path, text=True)
    assert offered == "?? runs.jsonl\n"


@pytest.mark.parametrize("writable", [True, False])
def test_a_library_of_format_1_is_migrated_or_read_from_a_copy(tmp_path, monkeypatch, writable):
    shutil.copytree(Path(__file__).parents[1] / "library/format_1", tmp_path / "old")
    monkeypatch.setattr(os, "access", lambda *_: writable)  # root may write anything
    with Store.open(tmp_path / "old") as store:
        assert store.guidelines() and store.database.rows("SELECT * FROM logs_read") == []
        if not writable:
            with pytest.raises(memdose.MemdoseError, match="permissions"):
                store.erase(["a run"])
    with closing(sqlite3.connect(tmp_path / "old/library.db")) as connection:
        assert (connection.execute("PRAGMA user_version").fetchone()[0] > 1) == writable


def test_a_library_of_format_2_opens_whole(tmp_path):
    """The example stands for libraries that users have. Never edit it."""
    shutil.copytree(Path(__file__).parents[1] / "library/format_2", tmp_path / "saved")
    with Store.open(tmp_path / "saved") as store:
        assert [len(store.guidelines(v.version)) for v in store.log()] == [4, 3, 2]
        assert about(store, "French").added and about(store, "open_locker").errors
        run = store.run("dosed")
        assert (run.dose, run.pack, run.feedback) == ("none", "f00", "The wrong seat.")
        assert run.expected[0].arguments == {"seat": "window"}
        assert all(entry.guideline for entry in store.snapshot().entries.values())
    assert memdose.mine(library=tmp_path / "saved").runs == 2


def test_bare_mine_reads_only_what_is_new_in_the_named_logs(cli, tmp_path):
    (tmp_path / "memdose.toml").write_text("[mine]\nlogs = ['logs', 'later/*.jsonl']")
    assert "no logs at logs" in cli("mine").err
    (tmp_path / "logs").mkdir()
    first = write_runs(tmp_path / "logs/monday.jsonl", [seat_record("a")])
    first.write_text(first.read_text() + "{cut off\n")
    assert cli("mine", "--dry-run", "--json").json["new_runs"] == 1

    def mine(*flags):
        mined = cli("mine", *flags, "--json").json
        return mined["new_runs"], len(mined["skipped"])

    assert [mine(), mine()] == [(1, 1), (0, 0)]
    second = write_runs(tmp_path / "logs/tuesday.jsonl", [locker_record("b")])
    assert mine() == (1, 0)
    write_runs(second, [locker_record("b"), locker_record("c")])
    assert mine() == (1, 0)
    cli("rollback", 2)
    assert mine() == (0, 0)
    assert mine("--redact", "job")[1] == 1


@pytest.mark.slow
def test_a_persons_own_rule_is_delivered_and_survives_mining(cli, tmp_path):
    id = cli("add", RULE, "--when", "the schema has changed", "--json").json["id"]
    assert cli("add", RULE, "--when", "the schema has changed", "--json").json["id"] == id
    write_runs(tmp_path / "runs.jsonl", [seat_record("a")])
    cli("mine", "runs.jsonl")
    assert id in cli("select", "Start the server on the new schema", "--json").json["retrieved"]
    assert RULE in cli("why", id).out
    pinned = cli("add", "Answer in French.", "--pin", "--json").json["id"]
    assert cli("select", "What is the time?", "--json").json["core"] == [pinned]


def test_a_persons_own_rules_are_in_the_default_export(cli, tmp_path):
    cli("add", RULE, "--when", "the schema has changed")
    cli("import", "-", stdin="- Answer in French.")
    cli("export", "--format", "claude")
    exported = (tmp_path / ".claude/rules/memdose.md").read_text()
    assert RULE in exported and "Answer in French." in exported


def test_the_docs_name_claude_codes_folders_as_it_does():
    pages = "".join(page.read_text() for page in (Path(__file__).parents[2] / "docs").rglob("*.md"))
    assert pages and not re.findall(r"\.claude/projects/\w\S*", pages)


def test_adding_a_retired_or_reworded_rule_again_delivers_it(cli):
    id = cli("add", RULE, "--json").json["id"]
    cli("retire", id)
    assert cli("add", RULE, "--json").json["id"] == id
    cli("edit", id, "--text", "Answer in French.")
    cli("add", RULE)
    assert set(delivered(cli)) == {RULE, "Answer in French."}


def test_add_refuses_no_advice_and_hides_a_secret(cli, tmp_path):
    cli("add", " ", code=2)
    assert not (tmp_path / ".memdose").exists()
    added = cli("add", "Log in with password=Zx81-q7Lm-22ab first.")
    assert "secret" in added.err and "Zx81" not in json.dumps(delivered(cli))


def test_importing_an_edited_file_replaces_what_it_brought(cli, tmp_path):
    old, new = "Keep functions under 40 lines.", "Keep functions under 60 lines."
    kept, dropped, other = "Answer in French.", "Squash commits.", "Use tabs in makefiles."
    (tmp_path / "api").mkdir()
    (tmp_path / "api/rules.md").write_text(f"- {other}\n- {kept}")
    (tmp_path / "rules.md").write_text(f"- {old}\n- {kept}\n- {dropped}")
    cli("import", "api/rules.md")
    cli("import", "rules.md")
    before = delivered(cli)
    cli("pin", before[old]["id"])

    (tmp_path / "rules.md").write_text(f"- {new}")
    version = cli("import", "rules.md", "--json").json["version"]
    after = delivered(cli)
    assert set(after) == {new, kept, other} and after[new]["pinned"]
    assert after[kept]["id"] == before[kept]["id"]
    assert cli("import", "rules.md", "--json").json["version"] == version
    (tmp_path / "rules.md").write_text("- Never keep functions under 60 lines.")
    assert cli("import", "rules.md", "--json").json["to_review"] == 0


def test_a_file_that_format_1_imported_is_recognised_by_what_it_still_says(cli, tmp_path):
    with Store.open(tmp_path / ".memdose", create=True) as store:
        take_in(store, "Answer in French.", "Squash commits.", file="rules.md")
    (tmp_path / "rules.md").write_text("- Answer in French.\n- Sign every tag.")
    cli("import", "rules.md")
    assert set(delivered(cli)) == {"Answer in French.", "Sign every tag."}
