import gzip
import json
import shutil
import unicodedata

import pytest
import zstandard

from memdose_distill.readers import limits, records
from memdose_distill.readers.identity import grew_from
from memdose_dosing.errors import InputError
from tests.support import logs
from tests.support.logs import plain, read, write

RUNS = [plain(task_id=f"tâche {n}", success=n == 1) for n in range(3)]
LINES = "".join(json.dumps(run, ensure_ascii=False) + "\n" for run in RUNS)


def facts(runs):
    return [(run.id, run.task_id, run.success, run.steps) for run in runs]


SAVED = {
    "bom": LINES.encode("utf-8-sig"),
    "utf-16": LINES.encode("utf-16"),
    "utf-16 with no mark": LINES.encode("utf-16-be"),
    "windows-1252": LINES.encode("cp1252"),
    "crlf and blank lines": LINES.replace("\n", "\r\n\r\n").encode(),
    "gzip": gzip.compress(LINES.encode("utf-16")),
    "zstandard": zstandard.compress(LINES.encode()),
    "accents apart": unicodedata.normalize("NFD", LINES).encode(),
    "array": json.dumps(RUNS).encode(),
    "indented and sorted": json.dumps(RUNS, indent=4, sort_keys=True).encode(),
    "objects in a row": "".join(json.dumps(run, indent=1) for run in RUNS).encode(),
    "words": LINES.replace("true", '"PASS"').replace("false", '"False"').encode(),
    "numbers": LINES.replace("true", '"1.0"').replace("false", "0").encode(),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_file_saved_another_way_gives_the_same_runs(tmp_path, how):
    (tmp_path / "other.json").write_bytes(SAVED[how])
    clean, _ = read(write(tmp_path / "clean.jsonl", RUNS))
    assert facts(read(tmp_path / "other.json", strict=True)[0]) == facts(clean)


@pytest.mark.parametrize(
    "bad", ['{"messages": [', "oops", '[{"role": "us', '{"a": 1}', '{"messages": [3]}', "7"]
)
@pytest.mark.parametrize("at", range(4))
def test_a_bad_line_is_reported_and_the_rest_is_read(tmp_path, bad, at):
    lines = LINES.splitlines()
    lines.insert(at, bad)
    path = tmp_path / "a.jsonl"
    path.write_text("\n".join(lines), encoding="utf-8")
    runs, report = read(path)
    assert len(runs) == 3
    assert [where for where, _ in report.skipped] == [f"{path}, line {at + 1}"]
    with pytest.raises(InputError, match=f"line {at + 1}"):
        read(path, strict=True)


@pytest.mark.parametrize("indent", [None, 2])
def test_a_broken_or_cut_off_array_keeps_its_good_items(tmp_path, indent):
    text, path = json.dumps(RUNS, indent=indent), tmp_path / "a.json"
    for damaged, item in ((text[:-40], 3), (text.replace("true", "tru"), 2)):
        path.write_text(damaged)
        runs, report = read(path)
        assert len(runs) == 2
        assert [where for where, _ in report.skipped] == [f"{path}, item {item}"]


def test_a_cut_off_archive_keeps_what_came_before(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(LINES.encode())[:-12])
    runs, report = read(tmp_path / "a.gz")
    assert len(runs) >= 2 and "cut off" in report.skipped[-1][1]


def test_a_large_object_streams_with_members_that_follow_its_list(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "_WINDOW", 1000)
    results = logs.tau2()
    simulations = [results["simulations"][0] | {"trial": n} for n in range(50)]
    path = write(tmp_path / "a.json", {"simulations": simulations, "info": results["info"]})
    runs, _ = read(path, strict=True)
    assert len(runs) == 50 and {run.environment for run in runs} == {"shop"}


@pytest.mark.parametrize(
    "content", [b"", b"\x89PNG\r\n\x00\x01", b"{}", b"[]", b"a,b\n1,2", b"PK\x03\x04"]
)
def test_nothing_readable_is_an_input_error(tmp_path, content):
    (tmp_path / "a.json").write_bytes(content)
    with pytest.raises(InputError, match=r"a\.json"):
        read(tmp_path / "a.json")


def test_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "RECORD_CHARACTERS", 5000)
    monkeypatch.setattr(limits, "RATIO_FREE_BYTES", 10_000)
    path = tmp_path / "a.jsonl"
    for line, why in ((json.dumps(plain(x="x" * 6000)), "over the limit"), ("[" * 4000, "nested")):
        path.write_text(f"{LINES}{line}\n{LINES}", encoding="utf-8")
        runs, report = read(path)
        assert len(runs) == 6 and why in report.skipped[0][1]
    path.write_bytes(gzip.compress(b" " * 5_000_000))
    with pytest.raises(InputError, match="unpacks to more than"):
        read(path)


def test_folders_and_globs_read_each_run_once(tmp_path):
    path = write(tmp_path / "deep/a[1].jsonl", RUNS)
    shutil.copy(path, tmp_path / "copy.jsonl")
    write(tmp_path / "settings.json", {"colour": "red"})
    (tmp_path / "deep/loop").symlink_to(tmp_path)
    runs, report = read(path, tmp_path, tmp_path / "*.jsonl", strict=True)
    assert len(runs) == 3
    assert [where for where, _ in report.skipped] == [str(tmp_path / "settings.json")]


@pytest.mark.parametrize("named", [{}, {"run_id": "r1"}, {"run_id": logs.TRACE}])
def test_identical_trials_stay_two_runs_as_the_file_grows(tmp_path, named):
    two, _ = read(write(tmp_path / "a.jsonl", [plain(**named)] * 2))
    three, _ = read(write(tmp_path / "b.jsonl", [plain(**named)] * 3))
    assert len({run.id for run in three}) == 3
    assert [run.id for run in two] == [run.id for run in three[:2]]


def test_runs_that_share_a_task_and_a_trial_have_their_own_ids(tmp_path):
    others = [{}, {"model": "b"}, {"reward": 0.0}, {"timestamp": "2026"}, {"traj": logs.chat()[:4]}]
    paths = [
        write(tmp_path / f"{n}.json", [logs.tau_bench(id=1, **o)]) for n, o in enumerate(others)
    ]
    assert len({read(path)[0][0].id for path in paths}) == len(others)


@pytest.mark.parametrize("session", [logs.claude_code, logs.codex])
def test_a_session_keeps_its_id_as_it_grows(tmp_path, session):
    [early], _ = read(write(tmp_path / "a.jsonl", session()[:-3]))
    [late], _ = read(write(tmp_path / "b.jsonl", session()))
    assert early.id == late.id and len(early.steps) < len(late.steps)


def test_a_grown_run_knows_its_earlier_self_but_not_another_trial(tmp_path):
    [late], _ = read(write(tmp_path / "a.jsonl", [plain()]))
    for size in range(2, 7):
        [early], _ = read(
            write(tmp_path / "b.jsonl", [plain(success=None, messages=logs.chat()[:size])])
        )
        assert grew_from(late, early) and not grew_from(early, late)
    [failed], _ = read(
        write(tmp_path / "c.jsonl", [plain(success=False, messages=logs.chat()[:4])])
    )
    assert not grew_from(late, failed)


def test_one_bad_run_in_an_object_costs_no_other(tmp_path):
    results = logs.tau2()
    results["simulations"].insert(0, {"messages": []})
    runs, report = read(write(tmp_path / "a.json", results))
    assert len(runs) == 1 and report.skipped[0][0].endswith("simulations item 1")


def test_a_large_run_is_not_taken_for_a_list_of_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "_WINDOW", 500)
    assert len(read(write(tmp_path / "a.json", plain(results=[1, 2])))[0]) == 1
