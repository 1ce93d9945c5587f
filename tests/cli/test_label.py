"""`memdose label`."""

from tests.support.library import seat_record, write_runs


def test_a_label_overrides_the_log_until_it_is_removed(cli, tmp_path):
    log = write_runs(tmp_path / "runs.jsonl", [seat_record("a")])
    cli("mine", log)
    (id,) = cli("forget", "--task", "a", "--dry-run", "--json").json["runs"]

    labelled = cli("label", id[:4], "fail", "--json").json
    cli("mine", log)

    assert labelled == {"runs": [{"id": id, "success": False}]}
    assert cli("failures", "--json").json["failed"] == 1
    assert "counts as passed" in cli("label", id, "none").out
    assert "No run" in cli("label", "missing", "pass", code=2).err
