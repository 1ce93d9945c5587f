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
    assert set(document) == set(SCHEMA["properties"])
    for kind in ("guideline", "prescription"):
        assert set(document[f"{kind}s"][0]) == set(SCHEMA["$defs"][kind]["properties"])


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
        (lambda content: content.replace(b'"format_version": 2', b'"format_version": 3'), "newer"),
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
    assert pack.fingerprint == pack.prescriptions[0].guidelines_digest == made.fingerprint
    assert pack.select(PAYMENT_TASK, "weak").core == ("confirm",)


def test_an_upgrade_alone_leaves_a_prescription_fresh_and_its_pack_up_to_date(tmp_path):
    path = Path(shutil.copy(SAVED, tmp_path))
    old = memdose.load_pack(path)
    rebuilt = build_pack(GUIDELINES, old.prescriptions, embedder=None, unaided=["Say hello."])
    assert rebuilt.fingerprint == old.fingerprint
    assert not any(prescription.stale for prescription in rebuilt.prescriptions)
    assert export(old, "pack", path).changed == []


@pytest.mark.parametrize(
    "change",
    [
        {"source_tasks": ("Another task.",)},
        {"errors": ("No such …",)},
        {"about_arguments": True},
        {"by_request": True},
        {"cues": ("deploy",)},
        {"scope": Scope(projects=("/srv/b",))},
    ],
)
def test_the_fingerprint_covers_all_that_decides_retrieval(change):
    changed = [*MINED_SINCE[:-1], replace(MINED_SINCE[-1], **change)]
    packs = build_pack(MINED_SINCE), build_pack(changed), build_pack(MINED_SINCE, unaided=["Hi."])
    assert len({pack.fingerprint for pack in packs}) == 3
    diluted = build_pack(replace(g, reach=g.reach / 2) for g in MINED_SINCE)
    assert diluted.fingerprint == packs[0].fingerprint


def test_a_scoped_prescription_is_checked_against_its_own_unaided_tasks():
    measured = build_pack([g for g in MINED_SINCE if g.scope == PHONE], unaided=["Ring Ana."])
    prescription = prescribe("m", "full", scope=PHONE, guidelines_digest=measured.fingerprint)
    for tasks, stale in ((["Ring Ana."], False), (["Ring Bo."], True)):
        pack = build_pack(MINED_SINCE, [prescription], unaided_within={PHONE: tasks})
        assert pack.prescriptions[0].stale == stale
