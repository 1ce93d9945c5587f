"""Small coding conversations for the tests of the people miner."""

from memdose_distill.library.mining import mine
from memdose_distill.records import Run, Step


def shell(command, **fields):
    return Step("call", fields.pop("text", "ok"), "Bash", {"command": command}, **fields)


def edit(path, text="x = 2"):
    return Step("call", "ok", "Edit", {"file_path": path, "new_string": text})


PIP = shell("pip install flask")


def run(*turns, id="a", before=PIP, **fields):
    """A conversation in which the agent makes one call, and the turns follow."""
    fields = {"project": "/srv/shop", "from_owner": True, "task": f"Do job {id}."} | fields
    steps = [Step("user", t) if isinstance(t, str) else t for t in (fields["task"], before, *turns)]
    return Run(id=id, task_id=id, scenario=id, steps=tuple(steps), **fields)


def each(*conversations, start=0, **fields):
    """One run for each conversation, which is a message or a list of turns."""
    return [
        run(*([turns] if isinstance(turns, str) else turns), id=f"r{number}", **fields)
        for number, turns in enumerate(conversations, start)
    ]


def learned(store, *runs):
    mine(store, runs)
    return {g.text: g.status for g in store.guidelines() if g.said}


def delivered(store, *runs):
    mine(store, runs)
    return [g for g in store.guidelines() if g.deliverable]
