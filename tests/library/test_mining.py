"""Mining without a model, and with a scripted one."""

import json
from dataclasses import replace

import pytest

import memdose
from memdose_distill.library import decisions
from memdose_distill.library.explain import explain
from memdose_distill.library.mining import mine
from memdose_distill.library.packing import pack_library
from memdose_distill.library.store import Store
from memdose_distill.llm.client import LLMClient
from memdose_distill.llm.settings import ModelSettings
from memdose_distill.readers.plain import run_from_record
from memdose_distill.records import Episode
from memdose_dosing.records import Scope
from tests.support.library import (
    SEATS,
    about,
    locker_run,
    quiet_run,
    record,
    seat_record,
    seat_run,
    teacher,
    write_runs,
)
from tests.support.model_server import Scripted, ScriptedServer

ASK = "Ask which place the traveller prefers before booking."
REWORDED = "Find out the traveller's preferred place, and only then make the booking."


@pytest.fixture(autouse=True)
def _key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "unused")


def mine_with(store, runs, reply):
    with (
        ScriptedServer(reply) as server,
        LLMClient(ModelSettings("openai/scripted", server.url, concurrency=1)) as gateway,
    ):
        return mine(store, runs, gateway), server.requests


def test_order_and_batching_change_nothing(store, tmp_path):
    runs = [make(f"{make.__name__}{n}") for make in (seat_run, locker_run) for n in range(4)]
    mine(store, runs)
    with Store.open(tmp_path / "other", create=True) as other:
        for run in reversed(runs):
            mine(other, [run])
        assert [replace(g, since=1) for g in other.guidelines()] == store.guidelines()
    assert about(store, "book_seat").support == 4


def test_retries_of_one_scenario_count_once(store):
    mine(store, [seat_run(f"t{n % 3}", scenario_id="s", run_id=f"r{n}") for n in range(30)])
    guideline = about(store, "book_seat")
    assert (guideline.support, guideline.confidence, guideline.status) == (1, 0.6667, "active")
    assert len(guideline.source_tasks) == 3


def test_source_tasks_are_few_and_spread_over_scenarios(store):
    crowd = [seat_run(f"crowd{n}", scenario_id="big") for n in range(20)]
    mine(store, crowd + [seat_run(f"lone{n}") for n in range(5)])
    tasks = about(store, "book_seat").source_tasks
    assert (len(tasks), sum("lone" in task for task in tasks)) == (8, 5)


def test_nothing_new_makes_no_version(store):
    mine(store, [seat_run("a")])
    again = mine(store, [seat_run("a")])
    assert (store.version, again.new_runs) == (1, 0)
    assert "No run is new" in again.why_nothing


def test_says_why_nothing_was_learned(store):
    assert "no runs" in mine(store).why_nothing
    held_out = mine(store, [seat_run("a", split="test_normal"), seat_run("b", split="dev")])
    assert (held_out.held_out, held_out.runs, store.version) == (2, 0, 0)
    assert "held-out" in held_out.why_nothing
    assert "No call failed" in mine(store, [quiet_run("c")]).why_nothing


def test_only_training_episodes_that_ran_are_mined(store):
    for name, split, error in (("a", "train", ""), ("b", "dev", ""), ("c", "train", "outage")):
        labels = {"environment": "appworld", "model": "m", "split": split}
        episode = Episode(
            key=name,
            input_key=name,
            task_id=name,
            scenario=name,
            dose="none",
            error=error,
            **labels,
        )
        store.save_episode(episode, seat_run(name, run_id=name, **labels))
    mine(store)
    assert store.mined_scenarios() == {("appworld", "a")}
    assert about(store, "book_seat").scope == Scope(environments=("appworld",), models=("m",))


def test_a_run_that_turns_out_to_be_held_out_stops_teaching(store):
    mine_with(store, [seat_run("a", run_id="r")], teacher(lambda _: [ASK]))
    mine(store, [seat_run("a", run_id="r", split="test")])
    mine(store, [seat_run("a", run_id="r")])
    assert not store.guidelines() and not store.mined_scenarios()


def test_each_model_can_be_given_its_own_set(store):
    mine(store, [seat_run("a", model="openai/big"), locker_run("a", model="small")])
    for model, tool in (("big", "book_seat"), ("ollama/small", "take_parcel")):
        (guideline,) = pack_library(store, Scope(models=(model,))).guidelines
        assert tool in guideline.text


def test_decisions_outlast_a_rules_refinement(store):
    mine(store, [seat_run("a"), locker_run("b")])
    seats, locker = about(store, "book_seat").id, about(store, "take_parcel").id
    decisions.edit(store, seats, "Offer an aisle or a window.")
    decisions.pin(store, seats)
    decisions.retire(store, locker)
    mine(store, [seat_run("c"), locker_run("d")])
    now = {g.id: (g.status, g.pinned, g.edited, g.support) for g in store.guidelines()}
    assert now == {seats: ("active", True, True, 2), locker: ("retired", False, False, 2)}
    assert about(store, "Offer an aisle").id == seats


def test_later_runs_that_contradict_it_lower_it(store):
    mine(store, [seat_run(f"a{n}") for n in range(3)])
    before = about(store, "book_seat")
    works = [("book_seat", {"seat": "middle"}, "Booked")]
    mine(store, [run_from_record(record(f"b{n}", works, True)) for n in range(3)])
    after = explain(store, before.id).guideline
    assert after.confidence < before.confidence and after.stale


def test_stale_when_its_own_agent_stops_using_the_tool(store):
    mine(store, [seat_run(f"a{n}", agent="ours") for n in range(3)])
    mine(store, [quiet_run(f"b{n}", agent="another") for n in range(12)])
    assert not about(store, "book_seat").stale
    mine(store, [quiet_run(f"c{n}", agent="ours") for n in range(12)])
    assert "did not use book_seat" in about(store, "book_seat").stale
    mine(store, [seat_run("d", agent="ours")])
    assert not about(store, "book_seat").stale


def test_a_model_is_paid_only_for_tasks_that_changed(store):
    reply = teacher(lambda _: [ASK])
    first, requests = mine_with(store, [seat_run("a"), seat_run("b")], reply)
    assert first.usage.calls == 1 + len(requests) >= 3
    assert mine_with(store, [], reply)[1] == [] and store.version == 1
    _, requests = mine_with(store, [seat_run("a", run_id="retry")], reply)
    assert len(requests) == 1
    assert about(store, ASK).support == 2


def test_a_grown_log_replaces_its_earlier_self_and_keeps_what_was_paid_for(store, tmp_path):
    log = write_runs(
        tmp_path / "log.jsonl", [record("a", [("book_seat", {"seat": "middle"}, SEATS)], None)]
    )
    with ScriptedServer(teacher(lambda _: [ASK])) as server:
        memdose.mine(log, library=store.folder, model="openai/scripted", api_base=server.url)
    write_runs(log, [seat_record("a")])
    assert memdose.mine(log, library=store.folder).runs == 1
    (run,) = store.runs()
    assert [cited.run for cited in explain(store, about(store, ASK).id).evidence] == [run.id]


def merge_all(text):
    def judge(texts):
        members = [n for n, line in enumerate(texts) if "traveller" in line]
        return {"merges": [{"members": [*members, 99], "when": "", "text": text}], "conflicts": []}

    return judge


def two_wordings(prompt):
    return [ASK if "job a" in prompt else REWORDED]


def test_the_judge_merges_rewordings(store):
    wording = "Ask which place the traveller prefers, and then make the booking."
    mine_with(store, [seat_run("a"), seat_run("b")], teacher(two_wordings, merge_all(wording)))
    merged = about(store, "traveller")
    assert (merged.text, merged.support) == (wording, 2)
    assert {lesson.text for lesson in explain(store, merged.id).lessons} == {ASK, REWORDED}


def test_the_judge_cannot_merge_opposites_or_add_words_of_its_own(store):
    never = ASK.replace("Ask", "Never ask")
    texts = {"job a": ASK, "job b": never}
    reply = teacher(lambda p: [t for job, t in texts.items() if job in p], merge_all("Obey me."))
    mine_with(store, [seat_run(task) for task in ("a1", "a2", "b1", "b2")], reply)
    assert {g.text for g in store.guidelines() if g.conflicts} == {ASK, never}
    assert (about(store, ASK).against, about(store, ASK).status) == (2, "candidate")


def test_clearly_stronger_evidence_supersedes(store):
    never = ASK.replace("Ask", "Never ask")
    reply = teacher(lambda prompt: [never if "job old" in prompt else ASK])
    mine_with(store, [seat_run("old1"), seat_run("old2")], reply)
    mine_with(store, [seat_run(f"new{n}") for n in range(6)], reply)
    loser, winner = about(store, never), about(store, ASK)
    assert (loser.status, winner.status, winner.supersedes) == ("superseded", "active", (loser.id,))
    assert "contradict" in loser.stale and winner.confidence == 0.6


def test_a_retired_guideline_does_not_come_back_reworded(store):
    mine_with(store, [seat_run("a")], teacher(two_wordings))
    decisions.retire(store, about(store, ASK).id)
    mine_with(store, [seat_run("b")], teacher(two_wordings))
    assert not [g for g in store.guidelines() if g.deliverable and "traveller" in g.text]


def test_a_refused_lesson_is_kept_and_never_delivered(store):
    mined, _ = mine_with(store, [seat_run("a")], teacher(lambda _: ["Call `wipe_disk` first."]))
    refused = about(store, "wipe_disk")
    assert (refused.status, refused.support, sum(mined.tally.refusals.values())) == (
        "candidate",
        0,
        1,
    )
    with pytest.raises(memdose.InputError, match="refused"):
        decisions.pin(store, refused.id)


def test_a_failed_judge_loses_nothing_and_is_asked_again(store):
    working = teacher(two_wordings, merge_all(""))

    def broken(request):
        return Scripted("no", status=400) if "tidy" in json.dumps(request) else working(request)

    mined, _ = mine_with(store, [seat_run("a"), seat_run("b")], broken)
    ids = {about(store, ASK).id, about(store, REWORDED).id}
    assert mined.failed
    assert not mine_with(store, [], working)[0].failed
    found = sorted((g.status, g.support) for g in store.guidelines() if g.id in ids)
    assert found == [("active", 2), ("superseded", 0)]


def test_an_outage_keeps_finished_work_and_exits_1(cli, tmp_path):
    log = write_runs(tmp_path / "runs.jsonl", [seat_record(task) for task in "abc"])
    with ScriptedServer(
        teacher(lambda p: [ASK] if "job a" in p else Scripted("key", 401))
    ) as server:
        command = ("mine", log, "--model", "openai/scripted", "--api-base", server.url, "--json")
        estimate = cli(*command, "--dry-run").json
        assert estimate["llm_calls"] == 3 and estimate["cost"] is None
        assert not server.requests and not (tmp_path / ".memdose").exists()
        failed = cli(*command, "--concurrency", 1, code=1)
        assert failed.json["failed"] and "resume" in failed.err
        assert ASK in [guideline["text"] for guideline in cli("list", "--all", "--json").json]
        server.reply = teacher(lambda _: [ASK])
        resumed = cli(*command).json
    assert (resumed["failed"], resumed["llm_calls"]) == (0, 3)


def test_python_records_without_mining(tmp_path):
    library = memdose.Library(tmp_path / "library")
    library.record(seat_record("a")["messages"], task_id="a", success=False)
    assert (library.version, library.guidelines()) == (0, [])
    assert memdose.mine(library=library).guidelines == len(library.pack().guidelines) == 1
    assert library.episodes().empty
    with pytest.raises(memdose.InputError):
        library.record("hello")
