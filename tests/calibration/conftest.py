import pytest

from memdose_distill.library.store import Store
from memdose_distill.merge.records import GuidelineRecord, Source
from memdose_dosing.records import Guideline

ADVICE = {
    "cents": "Give refund amounts in cents, never in dollars.",
    "zones": "Convert meeting times to UTC before booking a room.",
}


@pytest.fixture
def library(tmp_path, monkeypatch):
    """A library where `curated` shows one guideline for a refund, and `full` shows two."""
    monkeypatch.setenv("MEMDOSE_EMBEDDER", "none")
    with Store.open(tmp_path / ".memdose", create=True) as store:
        before, draft = store.begin_change()
        for id, text in ADVICE.items():
            guideline = Guideline(id=id, text=text, confidence=0.5, support=1)
            draft.entries[id] = GuidelineRecord(id=id, guideline=guideline)
        draft.sources["r1"] = Source(digest="d", task_id="seen_1", scenario="seen")
        draft.sources["r2"] = Source(digest="d", task_id="far_1", scenario="far", environment="tau")
        store.commit(before, draft, "test")
        yield store
