"""The examples of the README and the manual print what their pages show."""

import re
import runpy
from pathlib import Path

import pytest

SCRIPT = runpy.run_path(str(Path(__file__).parents[2] / "scripts/tutorial.py"))
TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ")


def test_the_readme_and_the_tutorial_take_part():
    assert {"README.md", "tutorial.md"} <= {page.name for page in SCRIPT["pages"]()}


@pytest.mark.slow
@pytest.mark.parametrize("page", SCRIPT["pages"](), ids=lambda page: page.name)
def test_a_pages_commands_print_what_it_shows(page):
    shown = TIME.sub("TIME", page.read_text(encoding="utf-8"))
    printed = TIME.sub("TIME", SCRIPT["updated"](page))
    assert printed == shown, "Run `python scripts/tutorial.py`, and read what changed."
