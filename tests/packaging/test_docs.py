"""The manual builds, its generated parts are current, and what it names exists."""

import ast
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command

import memdose
from memdose.cli.main import app
from memdose_distill.readers.formats.table import readers_for
from memdose_dosing.checks import Check

ROOT = Path(__file__).parents[2]
MANUAL = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [ROOT / "README.md", *MANUAL]


def read(path):
    return (ROOT / path).read_text(encoding="utf-8")


def blocks(language):
    pattern = re.compile(rf"^```{language}\n(.*?)^```$", re.M | re.S)
    return [block for page in PAGES for block in pattern.findall(read(page))]


@pytest.mark.slow
def test_the_manual_builds_and_its_links_lead_somewhere(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", str(tmp_path)]
    built = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    api = read(tmp_path / "reference/python/index.html")
    assert [name for name in memdose.__all__ if f'id="memdose.{name}"' not in api] == []


def test_the_command_reference_is_current():
    script = runpy.run_path(str(ROOT / "scripts/cli_reference.py"))
    assert read(script["PAGE"]) == script["page"](), "Run `python scripts/cli_reference.py`."


def test_the_studies_tables_come_from_their_results(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts/study")
    script = runpy.run_path(str(ROOT / "scripts/study/tables.py"))
    assert read(script["PAGE"]) == script["page"](), "Run `python scripts/study/tables.py`."


def test_the_top_pages_links_lead_somewhere_and_the_readme_lists_every_page():
    linked = {
        (page.name, (ROOT / target).resolve())
        for page in ROOT.glob("*.md")
        for target in re.findall(r"\]\((?!https?:|#)([^)#\s]+)[)#]", read(page))
    }
    assert [(page, target) for page, target in linked if not target.exists()] == []
    assert {("README.md", page.resolve()) for page in MANUAL} <= linked


def test_the_files_that_the_pages_name_exist():
    named = re.compile(
        r"(?<![\w/.-])(?:scripts|examples|data|tests|memdose|distill|dosing|eval)/[\w/.-]*\.(?:py|jsonl?|yaml|txt)\b"
        r"(?:\.gz)?"
    )
    paths = {path for page in PAGES for path in named.findall(read(page))}
    assert paths and sorted(path for path in paths if not (ROOT / path).exists()) == []


def test_the_commands_that_are_not_run_have_the_options_that_the_pages_give_them():
    lines = "\n".join(blocks("sh")).replace("\\\n", " ")
    calls = re.findall(r"(?:^|&& )(?:\w+=\S+ )*memdose ([^#&|\n]+)", lines, re.M)
    top = get_command(app)
    assert calls
    for call in calls:
        command, words = top, re.sub(r"\"[^\"]*\"|'[^']*'", "TEXT", call).split()
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        known = {flag for p in command.params for flag in (*p.opts, *p.secondary_opts)}
        assert {word for word in words if word.startswith("--")} <= known, call


def test_the_python_examples_and_the_checks_parse():
    assert [ast.parse(block) for block in blocks("python")]
    assert [Check.from_json(block) for block in blocks("json") if block.startswith('{"before"')]


def test_the_log_formats_that_the_reference_lists_are_read():
    table = read("docs/reference/formats.md").split("## Logs\n")[1].split("\n#")[0]
    names = re.findall(r"`(.+?)`", " ".join(re.findall(r"^\| (`.+?) \|", table, re.M)))
    assert "claude-code" in names
    assert [name for name in names if not readers_for(name)] == ["appworld"]  # it is a folder
