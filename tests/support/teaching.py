"""Small parts for tests of the client and the model miner."""

import json
from contextlib import contextmanager

from memdose_distill.llm.client import LLMClient
from memdose_distill.llm.settings import ModelSettings, RetryPolicy
from memdose_distill.progress import Progress
from memdose_distill.records import Run, Step
from tests.support.model_server import ScriptedServer

QUICK = RetryPolicy(first_wait=0.005, outage=30)


def loan_run(number, state, success=None, asked="Please handle it."):
    """The agent renews a loan whatever its state. By default it fails if that was recalled."""
    loan = {"loan": f"L{number}04"}
    steps = (
        Step("user", f"Job {number}. {asked}"),
        Step("call", json.dumps({"state": state}), "get_loan", loan),
        Step("call", "ok", "renew_loan", loan),
        Step("agent", "Done."),
    )
    name = f"t{number:02}"
    success = state != "recalled" if success is None else success
    return Run(
        id=name, task_id=name, scenario=name, task=steps[0].text, steps=steps, success=success
    )


def loan_check(state):
    return {
        "before": "renew_loan",
        "if": [{"result": "get_loan", "path": "state", "matches": state}],
    }


LOANS = [loan_run(n, "recalled" if n < 3 else "open") for n in range(8)]
TRUE = {
    "steps": [2],
    "text": "Leave a recalled loan alone: renew_loan is not for it.",
    "check": loan_check("recalled"),
}
FALSE = {"steps": [2], "text": "Ask a librarian ahead of renew_loan.", "check": loan_check("open")}
UNCHECKED = {"steps": [2], "text": "Tell borrowers their new due date once renew_loan has worked."}


class Notes(Progress):
    def __init__(self):
        self.notes = []

    def note(self, message):
        self.notes.append(message)


class Paid(dict):
    """Paid work in memory, through JSON as a library keeps it."""

    def paid(self, key):
        return json.loads(self[key][0]) if key in self else None

    def save_paid(self, key, value, runs):
        self[key] = json.dumps(value), tuple(runs)


@contextmanager
def scripted(reply=lambda _: "OK", *, name="openai/scripted", delay=0, **options):
    """A client to a scripted server, with short waits. `server.notes` is what the user saw."""
    budget, retry = options.pop("budget", None), options.pop("retry", QUICK)
    progress = Notes()
    with ScriptedServer(reply, delay) as server:
        server.progress, server.notes = progress, progress.notes
        settings = ModelSettings(name, server.url, **options)
        with LLMClient(settings, budget, progress, retry) as llm:
            yield llm, server


def in_turn(*replies):
    """Each reply once, and the last from then on."""
    left = list(replies)
    return lambda _: left.pop(0) if len(left) > 1 else left[0]


def say(llm, text="Hello", **options):
    return llm.complete([{"role": "user", "content": text}], **{"max_tokens": 10} | options)
