"""memdose's own agents hold a call once. The models are scripted."""

import json
from dataclasses import replace
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memdose_distill.records import Run, Step
from memdose_dosing.checks import is_warning
from memdose_dosing.errors import InputError
from memdose_dosing.pack import build_pack
from memdose_dosing.records import Task
from memdose_eval.agents.code_agent import CodeChecks, Observation, run_code_agent
from memdose_eval.agents.prompts import short_prompt
from memdose_eval.agents.tool_agent import DONE, ToolAgent, tool_call_message
from memdose_eval.episodes.jobs import CONTROL_TEXT, control_job, make_job, make_jobs
from tests.support.checked import LOOK_FIRST, checked

REDO = checked("redo", "Redo the call that failed.", "reply", {"unresolved": True})
DELETE = checked("delete", "List the files first.", "python", {"arg": "code", "matches": "delete"})
PACK = build_pack([LOOK_FIRST, REDO, DELETE], embedder=None)
TASK = Task("t", instruction="Refund order 7.")
JOB = make_job(PACK, "m", "none:checks=on", TASK)


def tool_agent(replies, job=JOB, max_steps=10):
    """Each reply is the names of the tools to call at once. No name ends the turn."""
    asked, ran, waiting = [], [], list(replies)

    def ask(messages):
        asked.append(messages)
        names = (waiting.pop(0) if waiting else "").split()
        calls = [
            tool_call_message(10 * len(asked) + n, name, json.dumps({"n": n}))["tool_calls"][0]
            for n, name in enumerate(names)
        ]
        return {"role": "assistant", "content": None, "tool_calls": calls} if calls else DONE

    def execute(tool, arguments):
        ran.append(tool)
        failed = tool == "broken"
        return Step("call", '{"error": "no"}' if failed else "ok", tool, arguments, failed)

    agent = ToolAgent("", ask, execute, max_steps, job.checks)
    return SimpleNamespace(ended=agent.answer(TASK.instruction), agent=agent, asked=asked, ran=ran)


@pytest.mark.parametrize(
    ("replies", "ran", "held"),
    [
        (["refund", "get_order", "refund"], ["get_order", "refund"], 1),
        (["refund", "refund"], ["refund"], 1),
        (["refund"], [], 1),
        (["get_order refund"], ["get_order", "refund"], 0),
        (["refund refund"], [], 2),
    ],
)
def test_a_call_is_held_once_and_recorded_as_a_warning(replies, ran, held):
    done = tool_agent(replies)
    warnings = [step for step in done.agent.steps if is_warning(step.text)]

    assert done.ended and done.ran == ran and len(warnings) == held
    assert all(step.harness and step.arguments["name"] == "refund" for step in warnings)
    assert [step.tool for step in done.agent.steps if step.kind == "call"] == ran
    assert (
        (LOOK_FIRST.text in str(done.asked[-1])) == bool(held) == ("look" in done.agent.warned_of)
    )


@pytest.mark.parametrize("control", [False, True])
def test_a_reply_is_held_once_and_a_control_hides_what_the_warning_says(control):
    done = tool_agent(["refund", "broken", "", ""], control_job(JOB) if control else JOB)

    assert done.ended and len(done.asked) == 4
    [warning] = [step for step in done.agent.steps if step.harness and not step.arguments]
    assert warning.kind == "user" and is_warning(warning.text)
    seen = str(done.asked[-1])
    assert [REDO.text in seen, LOOK_FIRST.text in seen] == [not control] * 2
    assert seen.count(CONTROL_TEXT) == 2 * control


def test_nothing_is_held_when_the_model_has_no_step_left_to_answer():
    assert tool_agent(["refund"], max_steps=1).ran == ["refund"]
    assert tool_agent(["broken", ""], max_steps=2).ended


@given(st.lists(st.sampled_from(["refund", "get_order", "broken", "other"]), max_size=6))
def test_the_first_live_warning_is_where_a_replay_of_the_unchecked_run_puts_it(replies):
    steps = tool_agent(replies, replace(JOB, checks=None)).agent.steps
    run = Run(id="r", task_id="t", scenario="t", task=TASK.instruction, steps=tuple(steps))
    live = [(at, s) for at, s in enumerate(tool_agent(replies).agent.steps) if is_warning(s.text)]

    # The warning on a reply follows it. That on a call takes its place.
    first = [(at - (not step.arguments), step.text) for at, step in live[:1]]
    assert first == [(at, warning.text) for at, warning in JOB.checks.replay(run)][:1]


def test_the_code_agent_holds_a_block_once():
    ran, asked, checks = [], [], CodeChecks(JOB.checks, TASK.instruction)

    def ask(messages):
        asked.append(messages)
        return SimpleNamespace(text="```python\ndelete()\n```", finish_reason="stop", message={})

    def execute(code):
        ran.append(code)
        return Observation("done", error=False, completed=True)

    steps = run_code_agent([], short_prompt([]), ask, execute, None, checks=checks)

    assert ran == ["delete()"] and checks.warned_of == {"delete"}
    assert [(is_warning(s.text), s.kind) for s in steps] == [(True, "user"), (False, "call")]
    assert DELETE.text in asked[1][-1]["content"]


def test_doses_share_an_episode_only_if_they_have_the_same_checks():
    plain = build_pack([replace(LOOK_FIRST, check=None)], embedder=None)

    def shown(pack, dose):
        return make_job(pack, "m", dose, TASK).shown

    assert shown(PACK, "none:checks=on") == shown(PACK, "curated:core=0,top=0,checks=on")
    for dose in ("curated:top=1", "curated:recall=turn"):
        assert shown(PACK, dose) != shown(PACK, f"{dose},checks=on")
        assert shown(plain, dose) == shown(plain, f"{dose},checks=on")
    with pytest.raises(InputError, match="No guideline has a check"):
        make_jobs(plain, "m", "none:checks=on", [TASK])
