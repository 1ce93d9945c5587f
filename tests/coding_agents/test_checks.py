"""Holding a call or a reply through the hooks, with events as each agent sends them."""

import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memdose.integrations.coding_agents import hook
from memdose.integrations.coding_agents.checking import make_filters
from memdose_dosing.checks import Call, Check, History
from memdose_dosing.records import Guideline
from tests.support.claude_code import Session

PNPM = "Install packages with pnpm add."
LINT = "Run make lint before you commit."
FINISH = "Redo a failed command before you reply."
CHECKS = {
    PNPM: {"before": "Bash", "if": [{"arg": '"command"', "matches": "^npm install"}]},
    LINT: {
        "before": "exec_command",
        "if": [{"arg": "cmd", "matches": "^git commit"}, {"called": "Lint", "not": True}],
    },
    FINISH: {"before": "reply", "if": [{"unresolved": True}]},
}


@pytest.fixture
def session(tmp_path):
    """Writes the transcript. The events are sent in this process, which is quicker."""
    (tmp_path / "shop").mkdir()
    session = Session(tmp_path / "shop", source=None)
    session.fire = lambda *_, **__: ""
    session.ask("Add zod, and commit")
    return session


@pytest.fixture
def send(cli, session, monkeypatch):
    monkeypatch.delenv("CLAUDE_PROJECT_DIR", raising=False)
    library = ("--library", session.project / ".memdose")
    for text, check in CHECKS.items():
        cli("add", text, "--when", "asked", "--check", json.dumps(check), *library)

    def send(name, command="", *flags, agent="claude-code", **fields):
        arguments = {"command": command, "description": fields.pop("description", "")}
        event = {"cwd": str(session.project), **fields}
        if agent == "copilot":
            event |= {"sessionId": "s", "toolName": "bash", "toolArgs": json.dumps(arguments)}
            flags = (*flags, "--event", name[0].lower() + name[1:])
        else:
            event |= {"hook_event_name": name, "session_id": "s", "tool_name": "Bash"}
            event |= {"tool_input": arguments, "transcript_path": str(session.transcript)}
        send.event = json.dumps(event)
        return cli("hook", "--agent", agent, *flags, stdin=send.event).out

    send.faults = lambda: cli("status", "--json", *library, code=None).json["hook_faults"]
    send.library = library
    return send


@pytest.mark.parametrize("agent", ["claude-code", "codex", "copilot"])
def test_a_call_is_held_once_and_never_approved(send, agent):
    assert send("PreToolUse", "ls", agent=agent) == ""
    answer = json.loads(send("PreToolUse", "npm install zod", agent=agent))
    answer = answer if agent == "copilot" else answer["hookSpecificOutput"]
    assert answer["permissionDecision"] == "deny" and PNPM in answer["permissionDecisionReason"]
    assert send("PreToolUse", "npm install zod", agent=agent, description="Again") == ""
    assert send.faults() == []


def test_parallel_calls_are_held_until_the_model_has_seen_the_warning(send):
    assert PNPM in send("PreToolUse", "npm install a") and PNPM in send(
        "PreToolUse", "npm install b"
    )
    assert send("PostToolBatch") == send("PreToolUse", "npm install c") == ""


@pytest.mark.slow
def test_only_the_persons_prompt_begins_a_new_turn(send):
    warning = json.loads(send("PreToolUse", "npm install a"))["hookSpecificOutput"]
    for prompt in (
        "<task-notification>Done</task-notification>",
        warning["permissionDecisionReason"],
    ):
        send("UserPromptSubmit", prompt=prompt)
        assert send("PreToolUse", "npm install a") == ""
    send("UserPromptSubmit", prompt="Now add lodash")
    assert PNPM in send("PreToolUse", "npm install a")
    assert PNPM in send("PreToolUse", "npm install a", agent_id="helper")


@pytest.mark.parametrize("linted", [True, False])
def test_a_check_sees_the_earlier_calls_and_not_the_later_ones(send, session, linted):
    def call(name, id, **arguments):
        session._reply({"type": "tool_use", "id": id, "name": name, "input": arguments})

    if linted:
        call("Lint", "earlier")
    call("Bash", "own", command="git commit")
    call("Lint", "later")
    assert (LINT in send("PreToolUse", "git commit")) != linted


def test_a_reply_is_held_once(send, session):
    session.run("make", "ok")
    assert send("Stop") == ""
    session.run("make", "Exit code 2\nError: no rule", failed=True)
    assert send("Stop", stop_hook_active=True) == ""
    answer = json.loads(send("Stop"))
    assert answer["decision"] == "block" and FINISH in answer["reason"]
    assert send("Stop") == ""


def test_a_change_to_the_library_or_the_dose_holds_from_the_next_call(send, cli):
    assert send("PreToolUse", "rm -r build") == ""
    check = {"before": "Bash", "if": [{"arg": "command", "matches": "^rm "}]}
    cli("add", "Use make clean.", "--check", json.dumps(check), *send.library)
    assert "make clean" in send("PreToolUse", "rm -r build")
    assert send("PreToolUse", "npm install a", "--dose", "curated:checks=off") == ""


def test_a_fault_lets_the_call_run_and_shows_in_status(send, session):
    session.transcript.unlink()
    assert send("PreToolUse", "git commit") == ""
    (session.project / ".memdose/library.db").write_bytes(b"x" * 4096)
    assert send("PreToolUse", "npm install a") == ""
    missing, damaged = (fault["message"] for fault in send.faults())
    assert "no transcript" in missing and "damaged" in damaged


def test_no_call_is_held_if_that_cannot_be_remembered(send, session, tmp_path, monkeypatch):
    for blocked in (session.project / ".memdose/claude-code", tmp_path / "cache"):
        blocked.touch()
    monkeypatch.setenv("MEMDOSE_CACHE", str(tmp_path / "cache"))
    assert send("PreToolUse", "npm install a") == ""


def test_a_call_that_no_check_fits_loads_next_to_nothing(send):
    send("PreToolUse", "ls")
    command = [sys.executable, "-X", "importtime", "-m", "memdose", "hook"]
    done = subprocess.run(command, input=send.event, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "re2" in loaded and not loaded & {"sqlite3", "dataclasses", "logging", "filelock"}


NAMES = st.sampled_from(["command", "cmd", '"command"', '"cmd"', "path"])
TOOLS = st.sampled_from(["Bash", "bash", "exec_command", "mcp__git__push", "push", "Edit"])
TESTS = st.fixed_dictionaries(
    {"arg": NAMES | st.just("path[0]"), "matches": st.sampled_from(["^a", "b$", "(?i)A", "é|1"])},
    optional={"not": st.booleans()},
)
VALUES = st.text("abé\n", max_size=3) | st.lists(st.text("ab", max_size=2), max_size=2) | st.just(1)


@given(st.lists(st.tuples(TOOLS, st.lists(TESTS, max_size=2)), min_size=8, max_size=8), st.data())
def test_the_quick_filter_lets_through_every_call_at_which_a_check_fires(checks, data):
    call = Call(
        data.draw(TOOLS), data.draw(st.fixed_dictionaries({"command": VALUES, "path": VALUES}))
    )
    for tool, tests in checks:
        check = Check.from_json({"before": tool, "if": tests})
        filters = make_filters([Guideline(id="g", text="", check=check)], warned=[])
        assert hook.may_fire(filters, call.name, call.arguments) or not check.fires(History(), call)
