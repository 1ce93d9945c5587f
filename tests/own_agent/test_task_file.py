import json

import pytest

from memdose_dosing.errors import InputError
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
        ("0", "0", "", 3),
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
        (b"[]", "no tasks"),
        (b"[" + GOOD, "not JSON"),
        (b"[" + GOOD + b", 7]", "item 2: not a JSON object"),
        (b"[" + GOOD + b"," + GOOD + b"]", "item 2: .* also in item 1"),
        *(
            (b'{"id": "a", "instruction": "Go", "difficulty": %b}' % level, ":1: `difficulty`")
            for level in (b'"brutal"', b"1.5", b"true", b"[1]", b"NaN", b"1e999")
        ),
        (None, "No such file"),
    ],
)
def test_a_bad_file_is_refused_with_its_place(tmp_path, content, said):
    path = tmp_path / "tasks.jsonl"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(InputError, match=said):
        read_tasks(path)


@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_array_is_read_with_every_way_to_write_a_difficulty(tmp_path, indent):
    levels = [1.0, 2, "3", "2.0", " Easy", "MEDIUM", 0, None]
    records = [{"id": n, "instruction": "Go", "difficulty": d} for n, d in enumerate(levels)]
    (tmp_path / "tasks.json").write_text("\n" + json.dumps(records, indent=indent))
    tasks = read_tasks(tmp_path / "tasks.json")
    assert [task.difficulty for task in tasks] == [1, 2, 3, 2, 1, 2, 0, None]
    assert [task.data for task in tasks] == records
