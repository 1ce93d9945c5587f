"""What Claude Code logs in roundabout ways: queued messages, cleared contexts and lost results."""

import pytest

from memdose_distill.replay import moments
from memdose_distill.tool_calls.parse import calls_of
from tests.support.logs import read, write

PLAN = "Implement the following plan:\nSplit the module."
REFUSED = "The user doesn't want to proceed with this tool use."


def user(content, **fields):
    return {"type": "user", "message": {"role": "user", "content": content}, **fields}


def agent(content):
    return {"type": "assistant", "message": {"role": "assistant", "content": content}}


def call(id, tool="Bash"):
    return agent([{"type": "tool_use", "id": id, "name": tool, "input": {"command": f"./{id}"}}])


def result(id, text="ok", error=False):
    return user([{"type": "tool_result", "tool_use_id": id, "content": text, "is_error": error}])


def queue(operation, content=None):
    return {"type": "queue-operation", "operation": operation, "content": content}


def session(tmp_path, *lines):
    """Read lines as one session, in which each follows the last unless it names its parent."""
    chained, parent = [], None
    for at, line in enumerate(lines):
        place = {"sessionId": "s", "timestamp": f"2026-03-01T10:00:{at:02}Z"}
        if line["type"] != "queue-operation":
            place |= {"uuid": f"line-{at}", "parentUuid": parent}
            parent = place["uuid"]
        chained.append(place | line)
    [run], report = read(write(tmp_path / "s.jsonl", chained))
    return run, " ".join(report.notes)


def typed(run):
    return [step.text for step in run.steps if step.kind == "user" and not step.harness]


ATTACHED = {"type": "queued_command", "commandMode": "prompt", "prompt": "One."}
ONE, TWO, REMOVE = queue("enqueue", "One."), queue("enqueue", "Two."), queue("remove")


@pytest.mark.parametrize(
    ("lines", "heard"),
    [
        ([ONE, REMOVE], ["One."]),
        ([ONE, TWO, REMOVE, REMOVE], ["One.", "Two."]),
        ([ONE, TWO, queue("remove", "Two.")], ["Two."]),
        ([ONE, queue("popAll", "One."), TWO, REMOVE], ["Two."]),
        ([ONE, TWO, queue("dequeue"), user("One."), REMOVE], ["One.", "Two."]),
        ([ONE, user("Restarted."), TWO, REMOVE], ["Restarted.", "Two."]),
        ([ONE, REMOVE, {"type": "attachment", "attachment": ATTACHED}], ["One."]),
        ([queue("enqueue", "/help"), ONE, REMOVE, REMOVE], ["One."]),
        ([queue("enqueue", "<bash-notification>Done</bash-notification>"), REMOVE], []),
        ([REMOVE, queue("dequeue")], []),
    ],
)
def test_a_queued_message_is_read_once_if_the_agent_was_given_it(tmp_path, lines, heard):
    run, _ = session(tmp_path, user("Start."), call("a"), *lines, result("a"), agent("Done."))
    assert typed(run) == ["Start.", *heard]
    assert (run.steps[1].text, run.steps[-1].text) == ("ok", "Done.")


def test_a_message_that_a_script_queued_is_not_the_owners(tmp_path):
    run, _ = session(tmp_path, user("Go.", entrypoint="sdk-cli"), call("a"), ONE, REMOVE)
    assert typed(run) == []


CLEARED = {"type": "progress", "parentUuid": None, "data": {"hookName": "SessionStart:clear"}}


@pytest.mark.parametrize(
    "after", [[CLEARED, user("Next.")], [CLEARED, user(PLAN)], [user(PLAN, parentUuid=None)]]
)
def test_a_cleared_context_takes_nothing_back(tmp_path, after):
    run, notes = session(tmp_path, user("Start."), call("a"), result("a"), *after, agent("Done."))
    assert typed(run)[0] == "Start." and len(calls_of(run)) == 1
    assert "took back" not in notes


@pytest.mark.parametrize("reason", ["", "Use two modules."])
def test_a_plan_counts_as_refused_only_with_a_reason(tmp_path, reason):
    text = f"{REFUSED} To tell you how to proceed, the user said:\n{reason}" if reason else REFUSED
    run, _ = session(tmp_path, user("Plan."), call("a", "ExitPlanMode"), result("a", text, True))
    plan = run.steps[1]
    assert plan.rejected == plan.error == plan.answered == bool(reason)


@pytest.mark.parametrize("after", [[], [user("Go on."), agent("Done.")]])
def test_a_call_with_no_result_is_not_taken_to_have_worked(tmp_path, after):
    run, _ = session(tmp_path, user("Start."), call("a"), result("a", ""), call("b"), *after)
    assert [step.answered for step in run.steps[1:3]] == [True, False]
    assert [found.name for found in calls_of(run)] == ["a"]
    assert [position for position, _, made in moments(run) if made] == [1]


@pytest.mark.parametrize(
    "notice",
    ["The user wants to clarify these questions.\n Always ask.", "Operation stopped by hook: No."],
)
def test_a_notice_in_a_refusal_is_not_the_persons_reason(tmp_path, notice):
    text = f"{REFUSED} To tell you how to proceed, the user said:\n{notice}"
    steps = user("Start."), call("a", "AskUserQuestion"), result("a", text, True)
    refused = session(tmp_path, *steps)[0].steps[1]
    assert (refused.rejected, refused.text) == (True, "")


def test_a_hooks_notice_is_not_typed(tmp_path):
    stopped = user("Operation stopped by hook: Always sign in first.")
    assert typed(session(tmp_path, user("Start."), stopped, agent("Done."))[0]) == ["Start."]
