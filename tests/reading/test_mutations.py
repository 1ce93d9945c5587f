"""Whatever is done to a log, reading gives runs or one clear error."""

import gzip
import json
import os
import random
import zipfile

import pytest

from memdose_distill.readers.plain import record_from_run
from memdose_distill.readers.summary import summarise
from memdose_dosing.errors import InputError
from tests.reading.test_agent_formats import LOGS
from tests.support import agent_logs, logs

pytestmark = pytest.mark.slow

FIXTURES = agent_logs.fixtures() | {f"agent-{name}": (log, None) for name, log in LOGS.items()}
ROUNDS = int(os.environ.get("MEMDOSE_MUTATIONS", "25"))
JUNK = [
    None,
    True,
    0,
    -1,
    1e400,
    10**400,
    "",
    "x",
    "\ud83d",
    "{",
    "[1]",
    '"a"',
    [],
    [[]],
    [None],
    {},
]
JUNK += [[{}], {"a": {}}, ["a", 1], [{"type": []}], {"type": "text"}, logs.said("user", 5)]


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def check(path, **options):
    try:
        runs, report = logs.read(path, **options)
    except InputError as failure:
        assert path.parent.name in str(failure) and "reader refused" not in str(failure)
        return
    assert "reader refused" not in str(report.skipped)  # which would hide a crash
    assert summarise(runs).runs >= 1
    for run in runs:
        json.dumps(record_from_run(run), allow_nan=False, ensure_ascii=False).encode()


def damaged(data, chance):
    at = chance.randrange(len(data))
    end = chance.choice([at, at + 1, at + 30, len(data)])
    return (
        data[:at] + chance.choice([b"", b'"', b"}", b"[", b"\n", b"\xff", b"\0", b","]) + data[end:]
    )


@pytest.mark.parametrize("name", FIXTURES)
def test_mutated_logs(tmp_path, name):
    chance, path = random.Random(name), tmp_path / name
    for _ in range(ROUNDS):
        content = json.loads(json.dumps(FIXTURES[name][0]))
        for holder, key in chance.sample(list(places(content)), chance.randint(1, 3)):
            holder[key] = chance.choice(JUNK)
            if isinstance(holder, dict) and chance.random() < 0.2:
                del holder[key]
        check(logs.write(path, content))
        path.write_bytes(damaged(logs.write(path, FIXTURES[name][0]).read_bytes(), chance))
        check(path)


@pytest.mark.parametrize(
    "text",
    ['task_id,success,score\nt1,"yes",0.5\nt2,no,1\n', '{"results": [{"id": "t1", "reward": 1}]}'],
)
def test_mutated_outcomes(tmp_path, text):
    chance, runs = random.Random(text), logs.write(tmp_path / "a.jsonl", [logs.plain()])
    for _ in range(3 * ROUNDS):
        (tmp_path / "results").write_bytes(damaged(text.encode(), chance))
        check(runs, outcomes=tmp_path / "results")


def test_mutated_archives(tmp_path):
    chance, path = random.Random(0), tmp_path / "a.eval"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("header.json", json.dumps({"eval": {}}))
        archive.writestr("samples/1.json", json.dumps(logs.inspect()["samples"][0]))
    for data in (path.read_bytes(), gzip.compress(json.dumps(logs.tau2()).encode(), mtime=0)):
        for _ in range(2 * ROUNDS):
            path.write_bytes(damaged(data, chance))
            check(path)


def test_mutated_appworld_folders(tmp_path):
    files = {
        "tasks/a_1/logs/environment_io.md": "### Execution 1\n-\n```python\nf\n```\n```\n1\n```",
        "tasks/a_1/logs/lm_calls.jsonl": json.dumps({"input": {"messages": logs.chat()}}),
        "evaluations/train.json": '{"individual": {"a_1": {"success": true}}}',
    }
    chance = random.Random(0)
    for _ in range(ROUNDS):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(damaged(text.encode(), chance))
        check(tmp_path / "tasks")
