"""Checks in the library: adding, listing, explaining, packing, forgetting and redacting them."""

import json
from dataclasses import replace

import pytest

import memdose
from memdose_distill.library import decisions
from memdose_distill.library.mining import mine
from memdose_distill.library.packing import pack_library
from memdose_distill.merge.consolidate import consolidate
from memdose_distill.readers.plain import run_from_record
from memdose_distill.records import Citation, Lesson
from memdose_dosing.checks import Check
from tests.support.library import bytes_of, record, take_in

ADVICE = "Never refund more than 100 at once."
TOO_MUCH = {"before": "refund", "if": [{"arg": "amount", "gt": 100}]}


def refund(id, amount, success, account="shop", **fields):
    calls = [("refund", {"amount": amount, "account": account}, "Done")]
    return record(f"task-{id}", calls, success, run_id=id, **fields)


def on_account(pattern):
    return {"before": "refund", "if": [{"arg": "account", "matches": pattern}]}


@pytest.fixture
def mined(store):
    records = [refund(f"big-{n}", 500, False) for n in range(3)]
    records += [refund(f"small-{n}", 5, True) for n in range(6)]
    records += [refund("lucky", 500, True), refund("open", 500, None)]
    records += [refund("exam", 500, False, split="test")]
    mine(store, map(run_from_record, records))
    return store


def add(cli, *options, check=TOO_MUCH, code=0):
    return cli("add", ADVICE, "--check", json.dumps(check), *options, code=code)


def listed(cli, *options):
    (found,) = (g for g in cli("list", "--json", *options).json if g["text"] == ADVICE)
    return found


def test_a_dry_run_shows_the_same_replay_and_saves_nothing(cli, mined):
    tried = add(cli, "--dry-run", "--json").json
    assert tried["replay"] == {"failed": 3, "passed": 1, "unknown": 1}
    assert [run["success"] for run in tried["firings"]][:3] == [False, True, None]
    assert mined.version == tried["version"] == 1

    saved = add(cli, "--json").json
    assert (saved["id"], saved["replay"], mined.version) == (tried["id"], tried["replay"], 2)
    assert "Nothing changed" in add(cli).out


def test_list_and_why_show_the_check_and_keep_its_replay_up_to_date(cli, mined):
    id = add(cli, "--json").json["id"]
    take_in(mined, "Answer in one line.")
    mine(mined, [run_from_record(refund("big-9", 900, False))])
    found = listed(cli)
    assert (found["check"], found["replay"]["failed"], found["tested"]) == (TOO_MUCH, 4, True)
    assert listed(cli, "--at", 2)["replay"]["failed"] == 3
    (plain,) = cli("list", "one line", "--json").json
    assert (plain["check"], plain["replay"], plain["tested"]) == (None, None, False)
    assert "has a check" in cli("list", "refund").out
    assert "has a check" not in cli("list", "one line").out

    why = cli("why", id, "--all", "--json").json
    assert {(run["run"], run["steps"][0]["step"]) for run in why["firings"]} == {
        (run, 1) for run in ("big-0", "big-1", "big-2", "big-9", "lucky", "open")
    }
    assert "4 failed, 1 passed, 1 with no outcome" in cli("why", id).out
    assert cli("diff", 1, 2, "--json").json


def test_runs_that_are_not_mined_yet_are_replayed_and_can_be_cited(cli, store):
    store.add_runs([run_from_record(refund("new", 500, False))])
    added = add(cli, "--cite", "new:1", "--json")
    assert added.json["replay"]["failed"] == 1 and "Not mined yet" in added.err
    assert [run["run"] for run in added.json["evidence"]] == ["new"]
    cli("mine")
    assert (listed(cli)["replay"]["failed"], listed(cli)["support"]) == (1, 1)


@pytest.mark.parametrize(
    ("citation", "why"),
    [("nobody:1", "No run"), ("lucky:2", "no step 2"), ("lucky", "no step"), ("exam:1", "split")],
)
def test_a_wrong_citation_is_refused(cli, mined, citation, why):
    assert why in cli("add", ADVICE, "--cite", "big-0:1", "--cite", citation, code=2).err
    assert mined.version == 1


def test_a_doubtful_or_malformed_check_is_reported(cli, mined):
    assert "--check, test 1" in add(cli, check={"before": "x", "if": [{"argh": "a"}]}, code=2).err
    assert "no stored run" in add(cli, "--dry-run", check={"before": "refnud", "if": []}).err
    assert "passed" in add(cli, "--dry-run", check={"before": "refund", "if": []}).err


@pytest.mark.parametrize("limit", ["nan", "inf", "-inf"])
def test_a_limit_that_no_pack_could_hold_is_refused(cli, limit):
    check = {"before": "refund", "if": [{"arg": "amount", "gt": float(limit)}]}
    assert "must be a number" in add(cli, check=check, code=2).err


def test_a_forgotten_run_leaves_every_replay_and_citation(cli, mined):
    mined.add_runs([run_from_record(refund("unmined", 5, True))])
    id = add(cli, "--cite", "lucky:1", "--cite", "unmined:0", "--json").json["id"]
    cli("pin", id)
    assert id in cli("forget", "lucky", "unmined").err
    assert b"lucky" not in bytes_of(mined.folder) and b"unmined" not in bytes_of(mined.folder)
    for version in (2, 3, 4):
        assert listed(cli, "--at", version)["replay"] == {"failed": 3, "passed": 0, "unknown": 1}


def test_redacting_drops_a_check_with_a_secret_and_keeps_the_others(cli, mined):
    add(cli, check=on_account(r"^vault\-77$"))
    cli("add", "Look first.", "--check", json.dumps(TOO_MUCH))
    cli("redact", "--redact", r"vault-\d+")
    assert b"vault" not in bytes_of(mined.folder)
    checks = {g["text"]: g["check"] for g in cli("list", "--json").json}
    assert (checks[ADVICE], checks["Look first."]) == (None, TOO_MUCH)


def test_an_exported_pack_runs_the_check_and_names_no_run(cli, mined, tmp_path):
    add(cli, "--cite", "lucky:1")
    cli("export", "--output", "pack.json")
    pack, messages = memdose.load_pack(tmp_path / "pack.json"), [{"role": "user", "content": "Hi"}]
    call = {"name": "refund", "arguments": {"amount": 500}}
    assert ADVICE in pack.check(messages, call, dose="curated:checks=on")
    assert "lucky" not in (tmp_path / "pack.json").read_text()


@pytest.mark.parametrize(
    ("pattern", "kept"),
    [
        (r"^ana\.diaz@corp\.com$", False),
        (r"ana[.]diaz@corp[.]com", False),
        (r"^/home/anadiaz/", False),
        (r"\+44 20 7946 0958", False),
        ("ghp_" + "a1B2c3D4e5F6" * 3, False),
        (r"^[\w.]+@[a-z]+\.com$", True),
        (r"--password[= ]\S+", True),
        (r"(^|[;&|] *)npm (install|i) ", True),
        (r"^AKIA[0-9A-Z]{16}$", True),
    ],
)
def test_a_pack_leaves_out_a_check_with_private_data(store, pattern, kept):
    decisions.add(store, ADVICE, check=Check.from_json(on_account(pattern)))
    pack = pack_library(store, embedder=None)
    assert [(g.text, bool(g.check)) for g in pack.guidelines] == [(ADVICE, kept)]
    assert any("check of" in warning for warning in pack.warnings) != kept
    assert pack_library(store, embedder=None, anonymise=False).guidelines[0].check


@pytest.mark.parametrize(("pattern", "kept"), [("^FROZEN", True), ("^FROZEN|mia_li_3668", False)])
def test_a_pack_leaves_out_a_learned_check_with_one_customers_value(store, pattern, kept):
    records = [refund(f"bad-{n}", 5, False, "FROZEN") for n in range(3)]
    records += [refund("mia", 5, False, "mia_li_3668")]
    records += [refund(f"good-{n}", 5, True) for n in range(6)]
    mine(store, map(run_from_record, records))
    before, draft = store.begin_change()
    lesson = Lesson(text=ADVICE, origin="model:m", citations=(Citation("mia", (1,)),))
    lesson = replace(lesson, check=Check.from_json(on_account(pattern)))
    consolidate(draft, [lesson], lambda: None, read_runs=store.runs)
    store.commit(before, draft, "a teacher's lesson")
    for anonymise, has_check in ((False, True), (True, kept)):
        pack = pack_library(store, embedder=None, anonymise=anonymise)
        assert [bool(g.check) for g in pack.guidelines if g.text == ADVICE] == [has_check]


def test_several_guidelines_are_retired_as_one_version_or_not_at_all(cli, store):
    a, b, c = (g.id for g in take_in(store, "Call alpha.", "Answer briefly.", "Use metric units."))
    cli("retire", a, "nothing", code=2)
    assert store.version == 1
    done = cli("retire", a, b[:6], a, "--json").json
    assert ([g["id"] for g in done["guidelines"]], done["version"]) == ([a, b], 2)
    assert [g["id"] for g in cli("list", "--json").json] == [c]
    cli("retire", "--undo", a, b)
    assert len(cli("list", "--json").json) == store.version == 3
