import json
import random
import re
from dataclasses import replace

import pytest

from memdose_distill.records import Run, Step
from memdose_distill.session.handoff import briefing_for, write_briefing
from tests.support.model_server import ScriptedServer

LATER = "The user's later messages, oldest first"
SECRET = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"


def shell(command, text="", **flags):
    return Step("call", text, "Bash", {"command": command}, **flags)


TODOS = [{"content": "Parse", "status": "completed"}, {"content": "Add docs", "status": "pending"}]
STEPS = (
    Step("user", "Add a CSV export, but do not change the schema. Use port 8080 for the preview."),
    Step("user", "Never stop until told.", harness=True),
    Step("call", "ok", "TodoWrite", {"todos": TODOS}),
    shell("ls src", "a.py"),
    shell("pip install fastcsv", "ERROR: No matching distribution found", error=True),
    shell("git push -f", "Never force a push.", error=True, rejected=True),
    shell("pytest -q", "1 failed", error=True),
    Step("call", "ok", "Edit", {"file_path": "/repo/src/export.py"}),
    Step("user", "Actually, move the preview to port 9090."),
    Step("agent", "The export works. I still need to handle empty files."),
)
RUN = Run(id="r", task_id="t", scenario="t", task="Add a CSV export", steps=STEPS, project="/repo")


def sections(text):
    parts = (part.partition("\n") for part in text.split("\n\n"))
    return {title.removeprefix("## "): body for title, _, body in parts}


def test_each_part_of_a_run_is_under_its_heading():
    found = sections(write_briefing(RUN).text)
    assert found["First request"] == "- Add a CSV export"
    assert found[LATER].splitlines() == [
        "- [turn 1, refusing Bash] Never force a push.",
        "- [turn 2] Actually, move the preview to port 9090.",
    ]
    assert found["The agent's last words"].endswith("I still need to handle empty files.")
    assert found["Done"] == "- Changed src/export.py\n- The agent ticked off: Parse"
    failed = found["Failed on the last try"]
    assert "The user refused `git push -f`" in failed
    assert '`pip install fastcsv`: "No matching distribution found"' in failed
    assert found["Left unfinished"].splitlines() == [
        "- Not ticked off: Add docs",
        "- `pytest -q` failed, and has not been run since files changed.",
    ]


@pytest.mark.parametrize("seed", range(5))
def test_the_oldest_messages_are_cut_first_and_every_cut_is_reported(seed):
    rng = random.Random(seed)
    later = [Step("user", f"Use colour{n}." + " Really." * rng.randrange(12)) for n in range(12)]
    run = replace(RUN, steps=(*STEPS, *later))
    for tokens in range(40, write_briefing(run).tokens, 7):
        short = write_briefing(run, tokens)
        assert short.tokens <= tokens
        shown = [int(n) for n in re.findall(r"colour(\d+)", sections(short.text).get(LATER, ""))]
        assert shown == list(range(12 - len(shown), 12))
        assert short.left_out.get("requests", 0) >= 12 - len(shown)
        assert all(f"{name} ({count})" in short.text for name, count in short.left_out.items())


def test_what_was_only_said_is_quoted_and_never_judged():
    steps = (
        Step("user", "Fix the build."),
        Step("agent", "The cache didn't work. I still need to pin the compiler. Shall I?"),
        Step("user", "Yes."),
        Step("agent", "Pinned."),
    )
    found = sections(write_briefing(replace(RUN, steps=steps)).text)
    assert found[LATER] == "- [turn 2] [on: Shall I?] Yes."
    assert not {"Left unfinished", "Failed on the last try"} & set(found)


@pytest.mark.slow
def test_a_scripted_teacher_adds_constraints_in_the_users_words(cli, tmp_path):
    (tmp_path / "runs.jsonl").write_text(chat("Leave the schema alone.", "a"))
    reply = json.dumps({"items": [{"number": 0, "kind": "constraint", "replaces": -1}]})
    with ScriptedServer(lambda request: reply) as server:
        out = cli("handoff", "runs.jsonl", "--model", "openai/s", "--api-base", server.url).out
    constraints = sections(out)["The user's constraints, as labelled by a model"]
    assert constraints == "- [turn 1, user] Leave the schema alone."


def chat(task, id):
    said = [{"role": "user", "content": task}, {"role": "assistant", "content": "On it."}]
    return json.dumps({"task_id": id, "messages": said}) + "\n"


def test_the_command_redacts_chooses_a_run_and_makes_no_library(cli, tmp_path):
    (tmp_path / "runs.jsonl").write_text(chat("Fix it", "a") + chat(f"Always use {SECRET}.", "b"))
    last = cli("handoff", "runs.jsonl", "--json")
    assert "Always use [REDACTED]" in last.json["text"]
    assert SECRET not in last.out
    assert "--run" in last.err
    assert "Fix it" in cli("handoff", "runs.jsonl", "--run", "a").out
    assert "no run" in cli("handoff", "runs.jsonl", "--run", "zz", code=2).err
    assert "too few" in cli("handoff", "runs.jsonl", "--tokens", 2, code=2).err
    assert not (tmp_path / ".memdose").exists()


@pytest.mark.parametrize("folder", ["claude-code", "codex", "swe-agent", "atif", "tau2", "inspect"])
def test_real_logs_are_briefed_within_the_limit(samples, folder):
    for path in sorted(p for p in (samples / folder).iterdir() if p.is_file())[-3:]:
        briefing = briefing_for(str(path), 1500)
        assert "## First request" in briefing.text
        assert briefing.tokens <= 1500
