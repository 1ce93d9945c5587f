"""What was rolled back stays away, however its runs come to be mined again."""

import pytest

import memdose
from tests.support.library import locker_record, seat_record, write_runs


def delivered(cli):
    return [guideline["text"] for guideline in cli("list", "--json").json]


@pytest.mark.parametrize("again", ["same file", "recorded", "new runs"])
@pytest.mark.slow
def test_a_rolled_back_guideline_stays_away_until_it_is_restored(cli, tmp_path, again):
    records = [seat_record("a"), seat_record("b")]
    paths = [] if again == "recorded" else [write_runs(tmp_path / "runs.jsonl", records)]
    for record in [] if paths else records:
        memdose.Library(tmp_path / ".memdose").record(**record)
    cli("mine", *paths)
    [guideline] = cli("list", "--json").json
    cli("rollback", 0)
    if again == "new runs":
        write_runs(paths[0], [seat_record("c"), seat_record("d")])

    assert guideline["id"] in cli("mine", *paths).err
    assert delivered(cli) == []
    cli("mine", write_runs(tmp_path / "more.jsonl", [locker_record("e"), locker_record("f")]))
    assert ["open_locker" in text for text in delivered(cli)] == [True]

    cli("retire", "--undo", guideline["id"])
    cli("mine", write_runs(tmp_path / "last.jsonl", [seat_record("g")]))
    assert guideline["text"] in delivered(cli)


def test_rolling_forward_again_delivers_it(cli, tmp_path):
    cli("mine", write_runs(tmp_path / "runs.jsonl", [seat_record("a"), seat_record("b")]))
    before = delivered(cli)
    cli("rollback", 0)
    cli("rollback", 1)
    cli("mine", write_runs(tmp_path / "more.jsonl", [seat_record("c")]))
    assert before and delivered(cli) == before
