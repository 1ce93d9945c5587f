"""What a log holds beside its run: splits, doses, and items of unknown types."""

import pytest

from memdose_dosing.inject import inject
from memdose_dosing.records import Guideline
from memdose_dosing.render import render
from tests.support import logs
from tests.support.logs import plain, read, write

ODD = {"type": "hologram", "content": "A picture of the order"}


@pytest.mark.parametrize("split", ["dev", "Test", "test_normal", "testset", "evals"])
def test_run_split_never_moves_a_run_out_of_a_held_out_split(tmp_path, split):
    records = [plain(task_id=name, split=name) for name in (split, "train", "")]
    path = write(tmp_path / "runs.jsonl", records)
    runs, _ = read(path, split="pool")
    assert [(r.split, r.held_out) for r in runs] == [(split, True), *[("pool", False)] * 2]
    assert all(run.held_out for run in read(path, split="test")[0])


@pytest.mark.parametrize(
    "content",
    [
        {"split": "test", "runs": [plain()]},
        {"metadata": {"split": "test"}, "runs": [plain()]},
        {"split": "train", "runs": [plain(metadata={"split": "test"})]},
        [message | {"split": "test"} for message in logs.chat()],
    ],
)
def test_a_split_is_found_wherever_the_log_names_it(tmp_path, content):
    [run], _ = read(write(tmp_path / "runs.json", content))
    assert run.held_out


def test_loose_messages_have_an_outcome_only_if_they_all_give_the_same(tmp_path):
    messages = [message | {"success": True} for message in logs.chat()]
    assert read(write(tmp_path / "a.jsonl", messages))[0][0].success is True
    messages[-1]["success"] = False
    assert read(write(tmp_path / "a.jsonl", messages))[0][0].success is None


@pytest.mark.parametrize("start", [0, 1], ids=["system prompt", "none"])
def test_a_logged_dose_is_no_part_of_the_run(tmp_path, start):
    messages = logs.chat()[start:]
    core, retrieved = (Guideline(id=id, text=f"Mind {id}.") for id in "ab")
    dosed = inject(messages, render([core], [retrieved], "curated"))
    assert "Mind a." in str(dosed) and "Mind b." in str(dosed)
    (bare, given), _ = read(
        write(tmp_path / "a.jsonl", [{"messages": m} for m in (messages, dosed)])
    )
    assert bare.id != given.id
    for name in ("task", "task_id", "instructions", "steps"):
        assert getattr(bare, name) == getattr(given, name)


def _retriever_span():
    held = {"openinference.span.kind": "HOLOGRAM", "output.value": "A picture"}
    return {"trace_id": logs.TRACE, "span_id": "x", "start_time": 9, "attributes": held}


@pytest.mark.parametrize(
    "content",
    [
        [{"messages": [*logs.chat(), ODD, {"type": "ping"}]}],
        [{"messages": [*logs.chat(), {"type": "hologram", "data": {"content": "A picture"}}]}],
        logs.spans(lambda sent, reply: logs.genai_call([ODD, *sent], reply)),
        [*logs.spans(logs.genai_call), _retriever_span()],
        [*logs.claude_code(), ODD | {"sessionId": "s-1"}],
        [*logs.claude_code(), ODD],
        [*logs.codex(), {"type": "response_item", "payload": ODD}],
        [
            {"request": {"messages": [ODD, *sent]}, "response": {"choices": [{"message": reply}]}}
            for sent, reply in logs.model_calls()
        ],
    ],
)
def test_an_unknown_item_with_content_is_counted_once(tmp_path, content):
    [run], report = read(write(tmp_path / "log.jsonl", content))
    assert run.task == logs.TASK
    [note] = report.notes
    assert "of type 'hologram'" in note and "left out: 1 (" in note and "log.jsonl" in note


def test_claude_code_keeps_what_the_user_said_beside_a_result(tmp_path):
    lines = logs.claude_code()
    lines[3]["message"]["content"].append({"type": "text", "text": "Use cents."})
    [run], _ = read(write(tmp_path / "log.jsonl", lines))
    assert [step.text for step in run.steps if step.kind == "user"] == [logs.TASK, "Use cents."]
