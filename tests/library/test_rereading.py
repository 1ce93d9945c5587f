"""Logs that change between two minings: what was held out or forgotten stays so."""

import pytest

from memdose_distill.library.forget import choose_runs, forget
from memdose_distill.library.mining import mine
from memdose_distill.merge.consolidate import consolidate
from memdose_distill.readers.read import ReadOptions, ReadReport, read_runs
from memdose_distill.records import Citation, Lesson
from tests.support.library import bytes_of, record, seat_record, write_runs

CALLS = [("look_up", {"name": "Quillfeather"}, "Found"), ("close_case", {}, "Closed")]


@pytest.fixture
def mine_log(store, tmp_path):
    def run(*records, **options):
        path = write_runs(tmp_path / "runs.jsonl", records)
        return mine(store, read_runs([str(path)], ReadOptions(**options), ReadReport()))

    return run


def test_a_run_that_its_log_moves_to_a_test_split_is_no_longer_learned_from(store, mine_log):
    assert mine_log(seat_record("a")).guidelines == 1
    before, draft = store.begin_change()
    cited = (Citation(next(iter(draft.sources)), (1,)),)
    consolidate(draft, [Lesson(text="Be brief.", origin="model:m", citations=cited)], lambda: None)
    store.commit(before, draft, "a model's lesson")
    assert len(store.guidelines()) == 2
    moved = mine_log(seat_record("a", split="test"))
    assert (moved.runs, moved.held_out, moved.guidelines) == (0, 1, 0)


def test_a_held_out_run_stays_so_when_its_log_grows(mine_log):
    mine_log(record("a", CALLS[:1], None), split="test")
    grown = mine_log(record("a", CALLS, None))
    assert (grown.runs, grown.held_out) == (0, 1)


@pytest.mark.parametrize("cut", [2, 3, 5], ids=["before a result", "between calls", "ungraded"])
def test_a_forgotten_run_does_not_return_when_its_log_grows(store, mine_log, cut):
    whole = record("a", CALLS, True)
    mine_log({"task_id": "a", "messages": whole["messages"][:cut]})
    forget(store, choose_runs(store, tasks=["a"]))
    again = mine_log(whole, record("a", CALLS[1:], True))
    assert (again.stored.forgotten, again.runs) == (1, 1)
    assert b"Quillfeather" not in bytes_of(store.folder)
