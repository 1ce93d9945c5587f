import io
import json
import logging
import os
import signal
import subprocess
import sys
from contextlib import ExitStack, chdir
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")

# AppWorld's engine, Chromium, the litellm proxy, a built wheel, and real public logs.
SLOW_FIXTURES = {"practice", "browser", "proxy", "wheel", "samples"}


@pytest.hookimpl(tryfirst=True)  # before `-m` reads the marks
def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@dataclass
class Finished:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture(scope="session")
def samples():
    """Real public logs, which are kept outside the project."""
    folder = os.environ.get("MEMDOSE_SAMPLES")
    if not folder:
        pytest.skip("MEMDOSE_SAMPLES is not set")
    return Path(folder).resolve()


@pytest.fixture
def cli(tmp_path):
    """Run the command in `tmp_path`, in this process. `code=None` accepts any exit code."""
    return _runner(_in_this_process, tmp_path)


@pytest.fixture
def cli_process(tmp_path):
    """As `cli`, in a new process: for what is read at import, or is said once in a process."""
    return _runner(_in_a_new_process, tmp_path)


def _runner(execute, folder):
    def run(*arguments, code=0, stdin=None, env=None):
        inherited = {k: v for k, v in os.environ.items() if k != "MEMDOSE_LIBRARY"}
        variables = inherited | {name: str(value) for name, value in (env or {}).items()}
        done = execute(list(map(str, arguments)), folder, stdin or "", variables)
        assert "Traceback (most recent call last)" not in done.err, done.err
        assert code is None or done.code == code, done.err
        return done

    return run


def _in_a_new_process(arguments, folder, stdin, variables):
    process = subprocess.run(
        [sys.executable, "-m", "memdose", *arguments],
        cwd=folder,
        input=stdin,
        env=variables,
        capture_output=True,
        text=True,
        timeout=900,
    )
    return Finished(process.returncode, process.stdout, process.stderr)


def _in_this_process(arguments, folder, stdin, variables):
    from memdose.cli.main import main

    given, out, err = (
        io.TextIOWrapper(io.BytesIO(text.encode()), encoding="utf-8", write_through=True)
        for text in (stdin, "", "")
    )
    with ExitStack() as undo:
        undo.enter_context(chdir(folder))
        undo.enter_context(patch.dict(os.environ, variables, clear=True))
        undo.enter_context(
            patch.multiple(sys, argv=["memdose", *arguments], stdin=given, stdout=out, stderr=err)
        )
        # Without pytest's handlers, logged warnings reach standard error as they do for a user.
        undo.enter_context(patch.object(logging.root, "handlers", []))
        for number in (signal.SIGINT, signal.SIGTERM):
            undo.callback(signal.signal, number, signal.getsignal(number))
        code = 0
        try:
            main()
        except SystemExit as leaving:
            code = leaving.code or 0
    return Finished(code, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())
