import json

import pytest

from distill.memory.handoff.briefing import brief, briefing_for
from distill.run import Run, Step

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
    found = sections(brief(RUN).text)
    assert found["Goal"] == "- Add a CSV export"
    assert found["The user's constraints"] == "- do not change the schema.\n- Never force a push."
    assert found["Decided"] == "- (user) Actually, move the preview to port 9090."
    assert found["Done"] == "- Changed src/export.py\n- The agent ticked off: Parse"
    failed = found["Failed: do not repeat as it was"]
    assert "The user refused `git push -f`" in failed
    assert '`pip install fastcsv`: "No matching distribution found"' in failed
    assert found["Left to do"].splitlines() == [
        "- Add docs",
        "- I still need to handle empty files.",
        "- `pytest -q` failed, and has not been run since files changed.",
    ]


def test_constraints_are_cut_last_and_every_cut_is_told():
    whole = brief(RUN)
    for tokens in range(14, whole.tokens, 5):
        short = brief(RUN, tokens)
        assert short.tokens <= tokens
        assert "Left out to fit" in short.text
        if "constraints" in short.left_out:
            assert set(sections(short.text)) - {"The user's constraints"} == {
                short.text.splitlines()[-1]
            }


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
        assert "## Goal" in briefing.text
        assert briefing.tokens <= 1500
