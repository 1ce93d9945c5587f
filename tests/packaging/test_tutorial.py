import re
import runpy
from pathlib import Path

import pytest

TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ")


@pytest.mark.slow
def test_the_tutorials_commands_print_what_it_shows():
    script = runpy.run_path(str(Path(__file__).parents[2] / "scripts/tutorial.py"))
    shown = TIME.sub("TIME", script["PAGE"].read_text(encoding="utf-8"))
    printed = TIME.sub("TIME", script["page"]())
    assert printed == shown, "Run `python scripts/tutorial.py`, and read what changed."
