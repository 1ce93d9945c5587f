"""Private guidelines stay in the library, and forgotten runs leave it."""

import pytest

from memdose.cli.main import app
from memdose_distill.library import decisions
from memdose_distill.library.forget import choose_runs, forget
from memdose_distill.library.history import rollback
from memdose_distill.library.mining import mine
from memdose_distill.library.packing import pack_library
from memdose_distill.library.store import Store
from memdose_distill.llm.client import LLMClient
from memdose_distill.llm.settings import ModelSettings
from memdose_distill.merge.records import lesson_id
from memdose_distill.readers.plain import run_from_record
from memdose_distill.readers.read import ReadOptions, ReadReport, read_runs
from memdose_distill.records import Episode
from memdose_dosing.errors import InputError
from tests.support.library import (
    about,
    bytes_of,
    locker_run,
    record,
    seat_run,
    take_in,
    teacher,
    write_runs,
)
from tests.support.model_server import ScriptedServer

FORMATS = ("pack", "markdown", "agents-md", "claude", "skill", "cursor", "copilot", "memory-bank")
CALLS = [("water_plant", {"pot": "fern"}, "Error: pot must be one of: marmalade, clay")]


@pytest.mark.parametrize("format", FORMATS)
def test_a_private_guideline_is_in_no_export(store, tmp_path, format):
    take_in(store, "Bill in cents.", "Bill in dollars, because of the marmalade deal.")
    secret, public = about(store, "marmalade"), about(store, "cents")
    for guideline in (secret, public):
        decisions.pin(store, guideline.id)
    decisions.edit(store, secret.id, private=True)
    take_in(store, "Because of the marmalade deal, bills go out in dollars.")
    out = tmp_path / "out"
    out.mkdir()
    command = ["export", "--format", format, "--output", str(out / "memory")]
    app([*command, "--library", str(store.folder)], standalone_mode=False)
    written = "".join(file.read_text() for file in out.rglob("*") if file.is_file())
    assert "Bill in cents" in written
    assert "marmalade" not in written and secret.id not in written


def test_a_forgotten_run_is_nowhere_in_the_files(store, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    labels = {"run_id": "unwanted", "asked": "Water the marmalade fern. " * 500}
    both = [*CALLS, ("book_seat", {"seat": "middle"}, seat_run("x").steps[1].text)]
    run = run_from_record(record("plant", both, **labels))
    episode = Episode(
        key="k",
        input_key="k",
        environment="",
        model="",
        task_id="t",
        scenario="t",
        split="",
        dose="none",
    )
    store.save_episode(episode, run)
    reply = teacher(lambda p: ["Open the marmalade valve." if "marmalade" in p else "Be brief."])
    with (
        ScriptedServer(reply) as server,
        LLMClient(ModelSettings("openai/scripted", server.url)) as gateway,
    ):
        mine(store, [seat_run("a")], gateway)
        decisions.retire(store, about(store, "water_plant").id)
        mine(store, [seat_run("b"), locker_run("c")], gateway)
        pack_library(store).select("anything", dose="curated")
        assert about(store, "book_seat").support == 3 and b"marmalade" in bytes_of(store.folder)

        with Store.open(store.folder):  # another connection keeps the write-ahead log in place
            forget(store, choose_runs(store, containing=["MARMALADE"]))
            assert b"marmalade" not in bytes_of(store.folder)
        assert b"unwanted" not in bytes_of(store.folder)
        assert not store.database.rows("SELECT * FROM vectors")
        assert about(store, "book_seat").support == 2 and about(store, "Be brief").support == 3

        again = mine(store, [run], gateway)
        assert (again.stored.forgotten, again.usage.calls, store.version) == (1, 0, 4)
    rollback(store, 1)
    assert about(store, "book_seat").support == 1
    assert all(id == lesson_id(lesson) for id, lesson in store.snapshot().lessons.items())
    assert b"marmalade" not in bytes_of(store.folder)


def test_forgetting_reaches_a_logs_earlier_self_and_an_undone_version(store, tmp_path):
    for calls in (CALLS, CALLS * 2):
        log = write_runs(tmp_path / "log.jsonl", [record("plant", calls, None)])
        mine(store, read_runs([str(log)], ReadOptions(), ReadReport()))
    rollback(store, 0)
    forget(store, choose_runs(store, tasks=["plant"]))
    assert b"marmalade" not in bytes_of(store.folder)


def test_a_choice_that_matches_nothing_forgets_nothing(store):
    mine(store, [seat_run("a")])
    for choice in ({}, {"ids": [""]}, {"containing": [""]}, {"tasks": ["a", "typo"]}):
        with pytest.raises(InputError):
            choose_runs(store, **choice)
