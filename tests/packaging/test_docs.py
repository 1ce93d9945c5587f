import re
import runpy
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def test_the_command_reference_is_current():
    script = runpy.run_path(str(ROOT / "scripts/cli_reference.py"))
    assert script["PAGE"].read_text() == script["page"]()


def test_the_studys_tables_and_figure_come_from_its_results():
    script = runpy.run_path(str(ROOT / "scripts/study/tables.py"))
    models = script["read_models"](script["RESULTS"])
    assert models
    assert script["PAGE"].read_text() == script["page"](models)
    assert script["FIGURE"].read_text() == script["figure"](models)


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    linked = {
        (page.name, (page.parent / target).resolve())
        for page in PAGES
        for target in re.findall(r"\]\((?!https?:|#)([^)#\s]+)[)#]", page.read_text())
    }
    assert [(page, target) for page, target in linked if not target.exists()] == []
    assert {("README.md", page.resolve()) for page in ROOT.glob("docs/*.md")} <= linked
