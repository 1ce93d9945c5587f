import sys
import textwrap

import pytest

from distill.gateway.settings import ModelSettings
from memdose_eval.environments.own_agent.command import CommandEnvironment


@pytest.fixture
def agent(tmp_path):
    """An environment whose agent is the given Python, with the request already read."""

    def build(body, settings=None, **options):
        script = tmp_path / "agent.py"
        header = "import json, os, subprocess, sys, time\nrequest = json.load(sys.stdin)\n"
        script.write_text(header + textwrap.dedent(body))
        settings = settings or ModelSettings("scripted")
        return CommandEnvironment([sys.executable, "-S", str(script)], settings, **options)

    return build
