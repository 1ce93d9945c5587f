"""Small parts for tests of the client and the model miner."""

import json
from contextlib import contextmanager

from memdose_distill.llm.client import LLMClient
from memdose_distill.llm.settings import ModelSettings, RetryPolicy
from memdose_distill.progress import Progress
from tests.support.model_server import ScriptedServer

QUICK = RetryPolicy(first_wait=0.005, outage=30)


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
