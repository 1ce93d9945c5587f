import json

import pytest

from dosing.errors import InputError
from memdose_eval.environments.own_agent.task_file import read_tasks

GOOD = b'{"id": "a", "instruction": "Go"}\n'


def test_lines_become_tasks_and_keep_the_users_own_fields(tmp_path):
    lines = [
        {"id": 0, "instruction": "One\u2028two", "difficulty": "hard", "tools": [{"name": "x"}]},
        {"id": "b", "instruction": "Go", "scenario": 0, "split": "dev", "difficulty": 2},
    ]
    path = tmp_path / "tasks.jsonl"
    text = "\r\n\r\n".join(json.dumps(line, ensure_ascii=False) for line in lines)
    path.write_text(text, encoding="utf-8-sig")
    tasks = read_tasks(path)
    assert [(t.id, t.scenario, t.split, t.difficulty) for t in tasks] == [
        ("0", "0", "", None),
        ("b", "0", "dev", 2),
    ]
    assert [task.data for task in tasks] == lines


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"\n", "no tasks"),
        (b"\xff\xfe", "UTF-8"),
        (GOOD + b"{", ":2: not JSON"),
        (GOOD + b"[]", ":2: not a JSON object"),
        (GOOD + GOOD, ":2: .* also on line 1"),
        (b'{"instruction": "Go"}', ":1: `id`"),
        (b'{"id": "a", "instruction": " "}', ":1: `instruction`"),
        (b'{"id": "a", "instruction": "Go", "split": []}', ":1: `split`"),
        (None, "No such file"),
    ],
)
def test_a_bad_file_is_refused_with_its_place(tmp_path, content, said):
    path = tmp_path / "tasks.jsonl"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(InputError, match=said):
        read_tasks(path)
