"""Guidelines with checks, as if they had been mined."""

from memdose_distill.library.store import Store
from memdose_distill.merge.records import GuidelineRecord
from memdose_dosing.checks import Check
from memdose_dosing.records import Guideline


def checked(id, text, before, *tests, **fields):
    check = Check.from_json({"before": before, "if": list(tests)})
    return Guideline(id=id, text=text, check=check, confidence=0.5, support=1, **fields)


LOOK_FIRST = checked(
    "look", "Call get_order before a refund.", "refund", {"called": "get_order", "not": True}
)


def library_with(folder, *guidelines):
    with Store.open(folder, create=True) as store:
        before, draft = store.begin_change()
        for guideline in guidelines:
            draft.entries[guideline.id] = GuidelineRecord(id=guideline.id, guideline=guideline)
        store.commit(before, draft, "test")
    return folder
