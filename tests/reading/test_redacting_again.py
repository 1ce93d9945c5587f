"""`memdose redact`, on a library that holds what today's rules would have kept out."""

from dataclasses import replace

import pytest

from memdose_distill.library.mining import mine
from memdose_distill.library.store import Store
from memdose_distill.readers.plain import run_from_record
from memdose_distill.records import Step
from tests.support.library import bytes_of, seat_record, take_in

BODY = "Zq8xW3vB7nM2kL5jH9gF4dS6aP1oI0uYtReC"
# As the first release stored them: some whole, and some from a comma or the second line on.
LEFT = {
    "Winter.Plums": "DB_PW=Winter.Plums",
    "tail;End9": "API_TOKEN=[REDACTED],tail;End9",
    "s3ss10nValue": "Cookie: [REDACTED]; sid=s3ss10nValue",
    "aB3/x9Qz": "postgres://me:aB3/x9Qz@db",
    "Geheim99x": "Passwort: Geheim99x",
    BODY: f"1→[REDACTED]→{BODY}\n3→-----END RSA PRIVATE " + "KEY-----",
}


@pytest.fixture
def library(tmp_path, monkeypatch):
    monkeypatch.setenv("MEMDOSE_EMBEDDER", "none")
    runs = [
        run_from_record(seat_record(f"t{n}", asked=f"Book a seat.\n{text}", run_id=f"ACME-{n}"))
        for n, text in enumerate(LEFT.values())
    ]
    with Store.open(tmp_path / ".memdose", create=True) as store:
        mine(store, runs, redacted=True)
        grown = replace(runs[0], steps=(*runs[0].steps, Step("agent", "I used Winter.Plums")))
        mine(store, [grown], redacted=True)
        take_in(store, "Sign in with Geheim99x before booking.")
        store.save_paid("reply", {"text": "Try aB3/x9Qz"})
    return tmp_path / ".memdose"


def test_no_secret_is_left_in_any_version(cli, library):
    assert all(secret.encode() in bytes_of(library) for secret in LEFT)
    done = cli("redact", "--json").json
    assert (done["changed_runs"], len(done["guidelines"])) == (len(LEFT), 1)
    assert [secret for secret in LEFT if secret.encode() in bytes_of(library)] == []
    assert "nothing to redact" in cli("redact").out
    with Store.open(library) as store:
        assert store.version == done["version"]
        assert any("book_seat" in guideline.text for guideline in store.guidelines(1))


def test_a_new_pattern_renames_runs_and_keeps_their_citations(cli, library):
    cli("redact", "--redact", r"ACME-\d+")
    assert b"ACME" not in bytes_of(library)
    with Store.open(library) as store:
        book = store.snapshot()
        cited = {citation.run for lesson in book.lessons.values() for citation in lesson.citations}
        assert cited and cited <= book.sources.keys() == {run.id for run in store.runs()}
        assert mine(store).runs == len(LEFT)
