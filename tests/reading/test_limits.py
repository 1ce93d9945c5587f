"""A message, a run or a file past its limit is refused by name, and the rest is read."""

import pytest

from memdose_distill.readers import limits
from memdose_dosing.dialects import transcript
from tests.reading.test_history import session
from tests.support import logs
from tests.support.logs import read, said, write

LONG = "x" * 2000


@pytest.mark.parametrize(
    ("limit", "value", "messages", "why"),
    [
        ("MESSAGE_CHARACTERS", 1000, [said("user", "Go"), said("assistant", LONG)], "step 2 is"),
        ("MAX_STEPS", 10, [said("user", "Go"), said("assistant", "Yes")] * 6, "its run is"),
        ("RUN_CHARACTERS", 3000, [said("user", LONG), said("assistant", LONG)], "its run is"),
        ("FILE_BYTES", 3000, [said("user", LONG), said("assistant", LONG)], "it is"),
    ],
)
def test_what_is_past_a_limit_is_refused(tmp_path, monkeypatch, limit, value, messages, why):
    write(tmp_path / "large.jsonl", session("large", messages))
    write(tmp_path / "small.jsonl", session("small", logs.anthropic()))
    assert len(read(tmp_path)[0]) == 2
    monkeypatch.setattr(transcript if limit == "MAX_STEPS" else limits, limit, value)
    runs, report = read(tmp_path)
    [(where, cause)] = report.skipped
    assert [run.id for run in runs] == ["small"]
    assert "large.jsonl" in where and cause.startswith(f"{why} over the limit of {value:,}")
