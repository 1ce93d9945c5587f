"""Jobs, requests and commands for the tests of a user's own agent."""

import shlex
from contextlib import contextmanager
from tempfile import TemporaryDirectory

from memdose_distill.library.store import Store
from memdose_dosing.records import Guideline, Task
from memdose_dosing.render import render
from memdose_eval.environments.registry import open_runner
from memdose_eval.episodes.jobs import Job
from memdose_eval.episodes.protocol import EnvironmentOptions, Request

LINE = {"id": 7, "instruction": "Refund order 12 ☕", "mine": {"expect": [1]}}
ADVICE = "Give amounts in cents, never in dollars."


def job(dose="full", trial=0, line=LINE):
    shown = [] if dose == "none" else [Guideline(id="g1", text=ADVICE)]
    task = Task(str(line["id"]), instruction=line["instruction"], data=line)
    return Job(task, render(shown, [], dose), trial)


def request_for(*arguments, **options):
    return Request(job(*arguments, **options), "scripted", "key")


@contextmanager
def open_command(command, settings, **options):
    """The environment of a command, with a library of its own."""
    line = command if isinstance(command, str) else shlex.join(map(str, command))
    with (
        TemporaryDirectory() as folder,
        Store.open(folder, create=True) as store,
        open_runner(
            EnvironmentOptions("command", command=line, **options), settings, store
        ) as runner,
    ):
        yield runner.environment
