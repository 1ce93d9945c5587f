import difflib
import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import jsonschema
import pytest

import memdose
from memdose_dosing.exporters.export import export
from memdose_dosing.pack import build_pack
from memdose_dosing.pack_file import describe_changes, diff_packs, pack_bytes
from memdose_dosing.records import Scope
from memdose_dosing.storage import digest
from tests.packs.examples import (
    CHECKED,
    GUIDELINES,
    MINED_SINCE,
    PAYMENT_TASK,
    PHONE,
    example_pack,
    prescribe,
)
from tests.support.model_server import ScriptedServer

SAVED = Path(__file__).with_name("format-1.json")
SCHEMA = json.loads((files("memdose_data") / "pack.schema.json").read_text())


def select_in_a_new_process(path, **env):
    script = (
        "import json, sys, memdose\n"
        "sockets = []\n"
        "sys.addaudithook(lambda event, _: event in ('socket.connect', 'socket.getaddrinfo')"
        " and sockets.append(event))\n"
        "pack = memdose.load_pack(sys.argv[1])\n"
        "found = [pack.select('Pay the total price', 'weak').retrieved for _ in 'ab']\n"
        "pack.apply([{'role': 'user', 'content': 'Hello'}], 'weak')\n"
        "print(json.dumps([found[0], sockets, list(sys.modules)]))"
    )
    command = [sys.executable, "-c", script, path]
    done = subprocess.run(
        command, env=os.environ | env, capture_output=True, text=True, timeout=200
    )
    assert done.returncode == 0, done.stderr
    return *json.loads(done.stdout), done.stderr


def test_selecting_imports_nothing_heavy_and_stays_offline(pack_file):
    found, sockets, modules, warnings = select_in_a_new_process(pack_file)
    assert (found, sockets, warnings) == (["payment"], [], "")
    assert "onnxruntime" in modules
    assert not {"litellm", "dspy", "pandas", "sklearn", "scipy", "memdose_distill"} & set(modules)


@pytest.mark.slow
def test_when_the_model_cannot_be_fetched_words_alone_work(pack_file, tmp_path):
    with ScriptedServer() as hub:  # it serves no files
        found, _, _, warnings = select_in_a_new_process(
            pack_file, HF_HUB_CACHE=str(tmp_path / "empty"), HF_ENDPOINT=hub.url
        )
    assert found == ["payment"]
    assert warnings.count("words alone") == 1


def test_a_loaded_pack_is_the_pack_that_was_written(pack, pack_file):
    loaded = memdose.load_pack(pack_file)
    assert (loaded.guidelines, loaded.fingerprint) == (pack.guidelines, pack.fingerprint)
    assert loaded.select(PAYMENT_TASK, "weak") == pack.select(PAYMENT_TASK, "weak")
    assert pack_bytes(loaded) == pack_file.read_bytes()
    assert diff_packs(pack, loaded) == []


def test_the_same_library_gives_the_same_bytes_and_no_source_task(pack):
    shuffled = build_pack(GUIDELINES[::-1], pack.prescriptions[::-1], library_version=4)
    assert pack_bytes(shuffled) == pack_bytes(pack)
    assert b"Oslo" not in pack_bytes(pack)


def test_packs_follow_the_schema(pack):
    for content in map(pack_bytes, (pack, example_pack(embedder=None), build_pack(()))):
        jsonschema.validate(json.loads(content), SCHEMA)
    document = json.loads(pack_bytes(pack))
    assert set(document) == set(SCHEMA["properties"]) - {"examples"}  # this pack has none
    members = {
        kind: set(SCHEMA["$defs"][kind]["properties"]) for kind in ("guideline", "prescription")
    }
    assert {*document["guidelines"][0], *document["statistics"]} == members["guideline"]
    assert set(document["prescriptions"][0]) == members["prescription"]


def test_a_saved_format_1_pack_still_loads():
    jsonschema.validate(json.loads(SAVED.read_text()), SCHEMA)
    pack = memdose.load_pack(SAVED)
    chosen = pack.select(PAYMENT_TASK, model="weak")
    assert (chosen.calibrated, chosen.core, chosen.retrieved) == (True, ("confirm",), ("payment",))
    # A new way to fingerprint would turn every user's prescriptions stale.
    assert pack.fingerprint == pack.prescriptions[0].guidelines_digest


def test_a_formatter_does_not_spoil_a_pack(pack, pack_file):
    text = json.dumps(json.loads(pack_file.read_text()), sort_keys=True, indent=4)
    pack_file.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert memdose.load_pack(pack_file).guidelines == pack.guidelines


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda content: content[:-3], "damaged"),
        (lambda content: b"\xff\x00\x01", "damaged"),
        (lambda content: b"[]", "not a memdose pack"),
        (lambda content: content.replace(b"a minute", b"an hour"), "altered"),
        (lambda content: content.replace(b'"dose": "none"', b'"dose": "full"'), "altered"),
        (lambda content: content.replace(b'"format_version": 3', b'"format_version": 4'), "newer"),
    ],
)
def test_a_spoiled_pack_is_refused(pack_file, spoil, message):
    pack_file.write_bytes(spoil(pack_file.read_bytes()))
    with pytest.raises(memdose.InputError, match=message):
        memdose.load_pack(pack_file)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda document: document.pop("guidelines"),
        lambda document: document["guidelines"].pop(),
        lambda document: document["guidelines"][0].update(text=5),
        lambda document: document["guidelines"][0].update(id="quota"),
        lambda document: document["prescriptions"][0].update(dose="double"),
        lambda document: document["statistics"]["support"].pop(),
        lambda document: document["statistics"].update(confidence=["high"] * 6),
        lambda document: document["vectors"].update(dimensions=3),
        lambda document: document["vectors"]["sources"][0].append(99),
    ],
)
def test_a_malformed_pack_with_a_right_hash_is_refused(pack_file, spoil):
    document = json.loads(pack_file.read_text())
    del document["hash"]
    spoil(document)
    pack_file.write_text(json.dumps(document | {"hash": f"sha256:{digest(document, length=64)}"}))
    with pytest.raises(memdose.InputError, match="is damaged: "):
        memdose.load_pack(pack_file)


def test_the_fingerprint_follows_guidelines_and_not_prescriptions(pack):
    assert build_pack(GUIDELINES).fingerprint == pack.fingerprint
    edited = build_pack([replace(GUIDELINES[0], text="Ask."), *GUIDELINES[1:]], pack.prescriptions)
    assert edited.fingerprint != pack.fingerprint
    assert all(prescription.stale for prescription in edited.prescriptions)


def test_diff_names_each_change():
    old = build_pack(GUIDELINES[:2], [prescribe("m", "none")], embedder=None)
    guidelines = [replace(GUIDELINES[1], text="Add up."), GUIDELINES[2]]
    new = build_pack(guidelines, [prescribe("m", "full")], embedder=None)
    text = describe_changes(diff_packs(old, new))
    for line in (
        "- guideline confirm",
        "+ guideline alarm-time",
        "-> 'Add up.'",
        "'none' -> 'full'",
    ):
        assert line in text


def test_a_saved_format_2_pack_still_loads():
    path = SAVED.with_name("format-2.json")
    jsonschema.validate(json.loads(path.read_text()), SCHEMA)
    pack, made = memdose.load_pack(path), build_pack(MINED_SINCE, embedder=None)
    assert pack.guidelines == made.guidelines
    assert pack.fingerprint == pack.prescriptions[0].guidelines_digest == made.content_hash
    assert pack.select(PAYMENT_TASK, "weak").core == ("confirm",)


def test_an_upgrade_alone_leaves_a_prescription_fresh_and_its_pack_up_to_date(tmp_path):
    path = Path(shutil.copy(SAVED, tmp_path))
    old = memdose.load_pack(path)
    rebuilt = build_pack(GUIDELINES, old.prescriptions, embedder=None, unaided=["Say hello."])
    assert rebuilt.content_hash == old.fingerprint
    assert not any(prescription.stale for prescription in rebuilt.prescriptions)
    assert export(old, "pack", path).changed == []


@pytest.mark.parametrize(
    "change",
    [
        {"text": "Deploy to `green`."},
        {"when": "deploying"},
        {"pinned": True},
        {"confidence": 0.9, "support": 9},  # it enters the core
        {"check": CHECKED[0].check},
        {"withheld_from": ("m",)},
        {"errors": ("No such …",)},
        {"about_arguments": True},
        {"by_request": True},
        {"cues": ("deploy",)},
        {"scope": Scope(projects=("/srv/b",))},
    ],
)
def test_the_fingerprint_changes_with_what_is_shown(change):
    changed = [*MINED_SINCE[:-1], replace(MINED_SINCE[-1], **change)]
    before, after = build_pack(MINED_SINCE), build_pack(changed)
    assert before.fingerprint != after.fingerprint
    assert before.content_hash != after.content_hash


def test_a_change_of_the_core_alone_leaves_a_full_dose_fresh():
    prescriptions = [prescribe(dose, dose, MINED_SINCE) for dose in ("curated", "full")]
    changed = [*MINED_SINCE[:-1], replace(MINED_SINCE[-1], confidence=0.9, support=9)]
    assert [p.stale for p in build_pack(changed, prescriptions).prescriptions] == [True, False]
    [change] = diff_packs(*(build_pack(g, embedder=None) for g in (MINED_SINCE, changed)))
    assert change.fields == {"in_core": (False, True)}


def test_mining_that_changes_no_word_leaves_a_pack_fresh_and_its_diff_short():
    prescriptions = [prescribe("m", "curated", MINED_SINCE)]
    later = [
        replace(g, confidence=g.confidence if g.support > 2 else 0.58 - g.confidence, reach=0.05)
        for g in MINED_SINCE
    ]
    later[1] = replace(later[1], source_tasks=(*later[1].source_tasks, "Book a trip to Bern."))
    before = build_pack(MINED_SINCE, prescriptions)
    after = build_pack(later, prescriptions, unaided=["Add two and two."], library_version=5)
    assert [g.id for g in before.guidelines] != [g.id for g in after.guidelines]
    assert before.fingerprint == after.fingerprint
    assert before.content_hash != after.content_hash
    assert diff_packs(before, after) == []
    old, new = (pack_bytes(pack).decode().splitlines() for pack in (before, after))
    # The hash, the version, the statistics, two tasks and the sources.
    assert sum(line.startswith("+ ") for line in difflib.ndiff(old, new)) == 6


def test_a_saved_format_3_pack_still_loads():
    path = SAVED.with_name("format-3.json")
    jsonschema.validate(json.loads(path.read_text()), SCHEMA)
    pack, made = memdose.load_pack(path), build_pack(CHECKED, embedder=None)
    assert pack.guidelines == made.guidelines
    assert pack.fingerprint == pack.prescriptions[0].guidelines_digest == made.fingerprint
    call = {"name": "cancel_order", "arguments": {"order_id": 7}}
    assert CHECKED[0].text in pack.check([], call, model="weak")


def test_a_malformed_check_is_refused_with_its_place(tmp_path):
    document = json.loads(SAVED.with_name("format-3.json").read_text())
    del document["hash"]
    document["guidelines"][1]["check"]["if"][0]["matches"] = "(shipped"
    path = tmp_path / "pack.json"
    path.write_text(json.dumps(document | {"hash": f"sha256:{digest(document, length=64)}"}))
    with pytest.raises(memdose.InputError, match=r'pack.json.*guidelines\[1\].check, test 1: "mat'):
        memdose.load_pack(path)


def test_a_scoped_prescription_of_format_2_is_checked_against_its_own_unaided_tasks():
    measured = build_pack([g for g in MINED_SINCE if g.scope == PHONE], unaided=["Ring Ana."])
    prescription = prescribe("m", "full", scope=PHONE, guidelines_digest=measured.content_hash)
    for tasks, stale in ((["Ring Ana."], False), (["Ring Bo."], True)):
        pack = build_pack(MINED_SINCE, [prescription], unaided_within={PHONE: tasks})
        assert pack.prescriptions[0].stale == stale
