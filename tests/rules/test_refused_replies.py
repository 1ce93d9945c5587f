"""Replies that a harness refuses for their form."""

import json

import pytest

from memdose_distill.readers.read import ReadOptions, ReadReport, read_runs
from memdose_distill.records import Step
from tests.support.evidence_runs import run, texts

ONE, TWO = "Look.\n```bash\nls\n```", "Both.\n```bash\nmake\n```\n```sh\nmake check\n```"
RAN = "<returncode>0</returncode>\n<output>\nfine\n</output>"


def trajectories(folder, count, answer):
    for number in range(count):
        said = [f"Mend part {number}", TWO, answer, ONE, RAN]
        messages = [
            {"role": "assistant" if at % 2 else "user", "content": text}
            for at, text in enumerate(said)
        ]
        record = {"trajectory_format": "mini-swe-agent-1", "instance_id": f"part{'abc'[number]}"}
        (folder / f"{number}.traj.json").write_text(json.dumps(record | {"messages": messages}))
    return list(read_runs([str(folder)], ReadOptions(), ReadReport()))


def test_a_refused_reply_made_no_call_and_teaches_one_block(tmp_path):
    runs = trajectories(tmp_path, 3, "Format error: 2 actions.")
    assert [step.arguments for step in runs[0].steps if step.kind == "call"] == [{"command": "ls"}]
    (text,) = texts(runs)
    assert "one code block" in text


@pytest.mark.parametrize(("count", "answer"), [(3, RAN), (1, "Format error: 2 actions.")])
def test_blocks_that_ran_and_a_single_slip_teach_nothing(tmp_path, count, answer):
    assert texts(trajectories(tmp_path, count, answer)) == []


def test_another_harness_speaks_after_a_reply_without_refusing_it():
    steps = Step("user", "Explain."), Step("agent", TWO), Step("user", "Hook ran.", harness=True)
    assert texts([run(n, *steps, agent="claude-code") for n in range(3)]) == []
