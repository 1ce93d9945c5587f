"""A plug-in can do all that a built-in environment does, through the same protocol."""

import pytest

PLUGIN = """
from memdose.extend import Environment, Task

events = []

class Simple(Environment):
    def tasks(self, split):
        return [Task(str(n), instruction="Go") for n in range(2)]

    def attempt(self, request):
        return {"success": request["task"]["id"] == "0", "tokens": 7}

class NoFingerprint(Simple):
    def open_session(self, session):
        events.append(f"opened for {session.settings.name}")
        session.cleanup.callback(events.append, "closed")

class Full(NoFingerprint):
    def fingerprint(self, task):
        return f"{task.id} {self.options.max_steps}"

    def attempt(self, request):
        events.append(request.job.task.id)
        return super().attempt(request)
"""


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    (tmp_path / "session_plugin.py").write_text(PLUGIN)
    monkeypatch.syspath_prepend(tmp_path)

    def run(name, *more, code=0):
        env = f"session_plugin:{name}"
        return cli(
            "run", "--env", env, "--split", "dev", "--model", "m", "--json", *more, code=code
        )

    return run


def test_it_opens_a_session_and_decides_when_episodes_are_reused(run):
    from session_plugin import events

    events.clear()
    done = [run("Full", "--max-steps", steps).json for steps in (3, 3, 4)]
    assert [(d["tgc"], d["resumed"], d["tokens_per_task"]) for d in done] == [
        (50, 0, 7),
        (50, 2, 7),
        (50, 0, 7),
    ]
    assert events[:6] == ["opened for m", "0", "1", "closed", "opened for m", "closed"]


def test_inheriting_alone_changes_nothing_and_a_session_needs_a_fingerprint(run):
    assert run("Simple").json["tgc"] == 50
    assert "needs `fingerprint`" in run("NoFingerprint", code=1).err
