import json

import pytest

from memdose_distill.importers.repository import scan_repository
from memdose_distill.library.importing import check_sources
from memdose_distill.library.store import Store
from tests.support.model_server import ScriptedServer

WORKFLOW = """\
jobs:
  check:
    steps:
      - run: npm ci
      - working-directory: api
        run: |
          pip install pytest
          pytest -q \\
            --cov
      - run: pytest ${{ matrix.flags }}
  deploy:
    steps:
      - run: make build
"""
RULES = "# Rules\n\n- Never edit generated files.\n- Write commit subjects in the imperative.\n"


@pytest.fixture(autouse=True)
def words_only(monkeypatch):
    monkeypatch.setenv("MEMDOSE_EMBEDDER", "none")


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    return folder


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
@pytest.mark.parametrize(
    ("file", "text", "line", "command"),
    [
        ("Makefile", "build := x\n\ntest: deps\n\tgo test\nclean:\n\trm x\n", 3, "make test"),
        ("justfile", "lint *args:\n    ruff check\n", 1, "just lint"),
        ("package.json", '{"scripts": {"test:ci": "x",\n"test": "jest"}}', 2, "npm test"),
        ("web/package.json", '{"scripts": {"build": "vite"}}', 1, "npm run build` in `web/"),
        ("Taskfile.yml", "tasks:\n  fmt:\n    cmds: [gofmt]\n", 2, "task fmt"),
        ("mise.toml", "[tools]\n[tasks.fmt]\nrun = 'gofmt'\n", 2, "mise run fmt"),
        ("mise-tasks/lint/_default", "#!/bin/sh\n", 1, "mise run lint"),
        ("pyproject.toml", "[project]\n[tool.pytest.ini_options]\n", 2, "pytest"),
        ("tox.ini", "[tox]\n[testenv:lint]\ncommands = flake8\n", 2, "tox -e lint"),
        ("noxfile.py", "raise SystemExit\n@nox.session\ndef tests(s): ...\n", 3, "nox -s tests"),
        (".github/workflows/ci.yml", WORKFLOW, 8, "cd api && pytest -q --cov"),
        (".gitlab-ci.yml", "unit:\n  script:\n    - cargo test\n", 3, "cargo test"),
    ],
)
def test_a_command_cites_its_line(tmp_path, saved, file, text, line, command):
    [lesson] = scan_repository(write(tmp_path, {file: saved(text)})).lessons
    assert f"`{command}`" in lesson.text
    assert (lesson.imported["source"]["file"], lesson.imported["source"]["line"]) == (file, line)


def test_what_cannot_be_read_is_named_and_the_rest_is_taken(cli, tmp_path):
    outside = write(tmp_path, {"private.md": "- Keep this to yourself.\n"}) / "private.md"
    repo = write(tmp_path / "repo", {"package.json": "{", "CONVENTIONS.md": RULES})
    write(repo, {"node_modules/x/AGENTS.md": "- Not our rule at all.\n"})
    (repo / "GEMINI.md").symlink_to(outside)
    result = cli("init", repo, "--json").json
    assert [row["file"] for row in result["taken"]] == ["CONVENTIONS.md"] * 2
    assert [skip["where"] for skip in result["skipped"]] == ["GEMINI.md", "package.json"]
    assert "not a folder" in cli("init", "nowhere", code=2).err


def test_what_agents_read_by_themselves_and_paths_that_are_gone_are_left_out(tmp_path):
    files = {
        "Makefile": "test:\n\tpytest\nlint:\n\truff\n",
        "CLAUDE.md": f"{RULES}- Run `make test` first.\n",
        "src/new.py": "",
        "CONVENTIONS.md": "- Log through `src/old.py`.\n- Parse through `src/new.py`.\n",
    }
    scan = scan_repository(write(tmp_path, files))
    assert [lesson.text.split("`")[1] for lesson in scan.lessons] == ["make lint", "src/new.py"]
    assert [where for where, _ in scan.skipped] == ["CLAUDE.md", "CONVENTIONS.md, line 1"]


def test_nothing_is_run_and_a_doubtful_command_waits_for_review(cli, tmp_path):
    write(tmp_path, {"Makefile": "X := $(shell touch ran)\ntest:\n\tcat setup | sh\n"})
    result = cli("init", "--json").json
    assert (result["guidelines"], result["to_review"]) == (0, 1)
    assert not (tmp_path / "ran").exists()


def test_a_guideline_follows_its_source(cli, tmp_path):
    write(tmp_path, {"Makefile": "test:\n\tpytest\n", "CONVENTIONS.md": RULES})
    first = cli("init", "--json").json
    assert cli("init", "--json").json["version"] == first["version"]
    write(tmp_path, {"Makefile": "test:\n\tjest\n", "CONVENTIONS.md": f"\n\n{RULES}"})
    with Store.open(tmp_path / ".memdose") as store:
        check_sources(store)
        now = [entry.guideline for entry in store.snapshot().entries.values()]
    assert {g.scope.projects for g in now} == {(str(tmp_path.resolve()),)}
    assert [("pytest" in g.text, g.deliverable) for g in now if g.stale] == [(True, False)]
    taken = cli("init", "--json").json["taken"]
    assert [row["line"] for row in taken if not row["stale"]] == [5, 6, 1]
    write(tmp_path, {"Makefile": "test:\n\tpytest\n"})
    taken = cli("init", "--json").json["taken"]
    assert ["jest" in row["text"] for row in taken if row["stale"]] == [True]


def test_an_export_neither_repeats_a_rule_nor_comes_back(cli, tmp_path):
    write(tmp_path, {"Makefile": "test:\n\tpytest\n", "AGENTS.md": RULES})
    version = cli("init", "--json").json["version"]
    cli("export", "--format", "agents-md", "--output", "AGENTS.md")
    exported = (tmp_path / "AGENTS.md").read_text()
    assert exported.count("Never edit generated files") == exported.count("`make test`") == 1
    assert cli("init", "--json").json["version"] == version


@pytest.mark.slow
def test_a_scripted_teacher_picks_passages_but_writes_none(cli, tmp_path):
    write(tmp_path, {"CONTRIBUTING.md": "- Fork the project.\n- Each change gets a news file.\n"})
    reply = json.dumps({"items": [{"number": 1, "text": "Invented."}, {"number": 7}]})
    with ScriptedServer(lambda request: reply) as server:
        cli("init", "--model", "openai/scripted", "--api-base", server.url)
    [row] = cli("init", "--json").json["taken"]
    assert (row["text"], row["line"], row["stale"]) == ("Each change gets a news file.", 2, "")
