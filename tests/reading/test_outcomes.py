import pytest

from memdose_dosing.errors import InputError
from tests.support.logs import plain, read, write


@pytest.fixture
def joined(tmp_path):
    path = write(
        tmp_path / "runs.jsonl", [plain(task_id=n, run_id=f"r{n}", success=None) for n in (1, 2, 3)]
    )

    def join(text, encoding="utf-8", **options):
        (tmp_path / "results").write_text(text, encoding=encoding)
        runs, report = read(path, outcomes=tmp_path / "results", **options)
        return [run.success for run in runs], report

    return join


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "task_id,success\n1,true\n2,false\n",
        "Results, March\r\n\r\nTask ID;Reward\r\n1;1,0\r\n;\r\n2;0,0\r\n",
        "Run;March\ntask_id;success;score\n1;Pass.;#DIV/0!\n2;fail;",
        "sep=;\nrun_id;Outcome\nr1;PASS\nr2;FAIL\nr3;submitted",
        "id\tscore\n1.0\t100%\n2.0\t0%\n3.0\t",
        '{"1": true, "2": "False"}',
        '{"r1": {"resolved": true}, "r2": {"resolved": false}}',
        '[{"task_id": 1, "passed": 1}, {"task_id": "2", "passed": 0}]',
        '{"taskId": 1, "reward": "1.0"}\n{"taskId": 2, "reward": 0}\n',
        '{"resolved_ids": ["1"], "unresolved_ids": ["2"], "error_ids": ["3"]}',
    ],
)
def test_outcomes_in_any_form(joined, text, encoding):
    outcomes, report = joined(text, encoding, strict=True)
    assert outcomes == [True, False, None] and not report.unmatched


def test_rows_that_match_nothing_or_make_no_sense_are_reported(joined):
    outcomes, report = joined("task_id,reward\n1,1\n9,1\n2,maybe\n3,1,0\n")
    assert outcomes == [True, None, None]
    assert [(where[-6:], id) for where, id in report.unmatched] == [("line 3", "9")]
    assert [where[-6:] for where, _ in report.skipped] == ["line 4", "line 5"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("task_id,success\n1,yes\n1,no\n", "line 2 passes task 1 and .*line 3 fails it"),
        ("1,true\n2,false\n", "no header row"),
        ("task_id,quality\n1,4\n", "name the column with --score"),
        ("task_id,success,success\n1,1,0\n", "two columns"),
    ],
)
def test_what_is_ambiguous_is_named(joined, text, message):
    with pytest.raises(InputError, match=message):
        joined(text)


def test_a_named_column_and_a_threshold(joined):
    text = "task_id,success,Judge Score\n1,no,4\n2,yes,2\n"
    assert joined(text, score="Judge Score", threshold=3)[0] == [True, False, None]


def test_trials_get_their_own_rows(tmp_path):
    runs = write(tmp_path / "a.jsonl", [plain(trial=n, success=None) for n in (0, 1)])
    rows = write(
        tmp_path / "b.jsonl", [{"task_id": "t1", "trial": n, "success": n} for n in (1, 0)]
    )
    assert [run.success for run in read(runs, outcomes=rows)[0]] == [False, True]


@pytest.mark.parametrize(
    ("fields", "options", "success"),
    [
        ({"success": "finished"}, {}, None),
        ({"status": "success"}, {}, None),
        ({"reward": 0.8}, {}, False),
        ({"reward": 0.8}, {"threshold": 0.8}, True),
        ({"reward": 7}, {}, None),
        ({"reward": float("nan")}, {}, None),
        ({"success": False, "score": 1}, {}, False),
        ({"scores": {"a": 1, "b": 0}}, {}, None),
        ({"scores": {"a": 1, "b": 0}}, {"score": "b"}, False),
        ({"info": {"Grade": "pass"}}, {"score": "info.Grade"}, True),
        ({"judgeScore": 1}, {"score": "judgeScore"}, True),
    ],
)
def test_outcomes_in_a_log(tmp_path, fields, options, success):
    path = write(tmp_path / "a.jsonl", [plain(success=None) | fields])
    assert read(path, **options)[0][0].success is success


def test_an_unknown_score_names_the_known_ones(tmp_path):
    with pytest.raises(InputError, match="They have: success"):
        read(write(tmp_path / "a.jsonl", [plain()]), score="sucess")


def test_an_outcome_that_makes_no_sense_costs_only_the_outcome(tmp_path):
    path = write(tmp_path / "a.jsonl", [plain(success="maybe")])
    [run], report = read(path)
    assert run.success is None and "line 1: the outcome 'maybe'" in report.notes[0]
    with pytest.raises(InputError, match="line 1"):
        read(path, strict=True)


def test_trials_that_share_one_row_are_pointed_out(tmp_path):
    path = write(tmp_path / "runs.jsonl", [plain(task_id="a", success=None)] * 2)
    (tmp_path / "results.csv").write_text("task_id,trial,success\na,0,1\n")
    _, report = read(path, outcomes=tmp_path / "results.csv")
    assert "1 of the runs took the same row as another run" in report.notes[0]
