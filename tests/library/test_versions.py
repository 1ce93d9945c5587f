"""Any sequence of changes: every version can be restored, and every lesson is there once."""

import shutil
import tempfile
from contextlib import suppress

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from memdose_distill.library import decisions
from memdose_distill.library.history import rollback
from memdose_distill.library.mining import mine
from memdose_distill.library.store import Store
from memdose_dosing.errors import InputError
from tests.support.library import advice, locker_run, seat_run, take_in

RUNS = {
    f"{tool}{n}": make(f"{tool}{n}", run_id=f"{tool}{n}", scenario_id=f"s{n // 2}")
    for tool, make in (("book_seat", seat_run), ("take_parcel", locker_run))
    for n in range(6)
}
TEXTS = st.sampled_from(
    [
        "Always confirm before cancelling.",
        "ALWAYS CONFIRM BEFORE CANCELLING",
        "Never confirm before cancelling.",
        "Pass amounts in cents.",
        "Pass amounts in dollars.",
        "Pass amounts in euros.",
        "Read every page.",
    ]
)
PICK = st.integers(0, 20)


class Library(RuleBasedStateMachine):
    """`runs` and `imports` are the test's own account of what the latest version should hold."""

    def __init__(self):
        super().__init__()
        self.folder = tempfile.mkdtemp()
        self.store = Store.open(self.folder, create=True)
        self.runs, self.imports, self.decided = frozenset(), frozenset(), {}
        self.seen, self.rolled_back = {}, set()

    def teardown(self):
        self.store.close()
        shutil.rmtree(self.folder)

    @rule(ids=st.sets(st.sampled_from(sorted(RUNS)), max_size=4))
    def mine(self, ids):
        before = self.delivered()
        mine(self.store, [RUNS[id] for id in sorted(ids)], redacted=True)
        self.runs |= ids
        returned = self.rolled_back & self.decisions().keys() - self.decided.keys()
        assert self.rolled_back.isdisjoint(self.delivered() - before)
        self.decided = self.decided | dict.fromkeys(returned, (False, False, True))
        self.rolled_back -= returned

    @rule(texts=st.lists(TEXTS, max_size=3), file=st.sampled_from("ab"))
    def take_in(self, texts, file):
        take_in(self.store, *texts, file=file)
        self.imports |= {(text, f"import:{file}") for text in texts}

    @precondition(lambda self: self.store.guidelines())
    @rule(pick=PICK, what=st.sampled_from(["edit", "pin", "retire", "approve"]), text=TEXTS)
    def decide(self, pick, what, text):
        guidelines = self.store.guidelines()
        id = guidelines[pick % len(guidelines)].id
        with suppress(InputError):  # a retired one cannot be pinned or approved
            getattr(decisions, what)(self.store, id, *([text] if what == "edit" else []))
        self.decided = self.decisions()

    @rule(pick=PICK)
    def roll_back(self, pick):
        latest = self.store.version
        version = pick % (latest + 1)
        before = self.delivered()
        assert rollback(self.store, version).version == latest + 1
        self.rolled_back = (self.rolled_back | before) - self.delivered()
        guidelines, self.runs, self.imports, self.decided = self.seen[version]
        assert self.store.guidelines() == guidelines

    def delivered(self):
        return {g.id for g in self.store.guidelines() if g.deliverable}

    def decisions(self):
        found = {
            g.id: (g.edited and g.text, g.pinned, g.status == "retired")
            for g in self.store.guidelines()
        }
        return {id: marks for id, marks in found.items() if any(marks)}

    @invariant()
    def history_stands(self):
        state = (self.store.guidelines(), self.runs, self.imports, self.decided)
        assert self.seen.setdefault(self.store.version, state) == state
        for version, (guidelines, *_) in self.seen.items():
            assert self.store.guidelines(version) == guidelines
        assert self.decisions() == self.decided

    @invariant()
    def each_lesson_is_there_once(self):
        latest = self.store.snapshot()
        lessons = [x for entry in latest.entries.values() for x in latest.lessons_of(entry)]
        imported = [(lesson.text, lesson.origin) for lesson in lessons if not lesson.rule]
        assert sorted(imported) == sorted(self.imports)
        for tool in ("book_seat", "take_parcel"):
            scenarios = {RUNS[id].scenario for id in self.runs if id.startswith(tool)}
            support = [g.support for g in advice(self.store) if tool in g.tools]
            assert support == ([len(scenarios)] if scenarios else [])


TestLibrary = pytest.mark.slow(Library.TestCase)
TestLibrary.settings = settings(max_examples=30, stateful_step_count=20)
