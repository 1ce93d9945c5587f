import sys
import textwrap

import pytest

from memdose_distill.llm.settings import ModelSettings
from tests.support.own_agent import open_command


@pytest.fixture
def agent(tmp_path, monkeypatch):
    """An environment whose agent is the given Python, with the request already read."""

    monkeypatch.chdir(tmp_path)

    def build(body, settings=None, **options):
        script = tmp_path / "agent.py"
        header = "import json, os, subprocess, sys, time\nrequest = json.load(sys.stdin)\n"
        script.write_text(header + textwrap.dedent(body))
        settings = settings or ModelSettings("scripted")
        return open_command([sys.executable, "-S", str(script)], settings, **options)

    return build
