"""Libraries and packs that a release saved, against what that release read from them.

Each folder here is one release's record, made by record.py. Never edit one to make a test pass.
"""

import pytest

import memdose
from memdose_dosing.pack import fingerprint
from tests.release import observing
from tests.release.observing import HERE, ROOT
from tests.release.promises import RELEASES, broken, recorded, records

LIBRARIES, PACKS = recorded("libraries.json"), recorded("packs.json")


@pytest.mark.parametrize(("path", "saved"), LIBRARIES)
def test_a_library_opens_whole(cli, tmp_path, path, saved):
    observing.lay_out(tmp_path, path)
    assert broken(saved, observing.library_contents(cli, tmp_path)) == []


@pytest.mark.parametrize(("path", "saved"), PACKS)
def test_a_pack_holds_and_delivers_what_it_did(path, saved):
    pack = memdose.load_pack(ROOT / path)
    assert broken(saved["holds"], observing.pack_contents(pack)) == []
    for case in saved["delivers"]:
        gives = observing.delivered(pack, case["method"], case["arguments"])
        assert gives == case["gives"], case["arguments"]


@pytest.mark.parametrize("release", RELEASES)
def test_exporting_without_mining_leaves_prescriptions_fresh(cli, tmp_path, release):
    observing.lay_out(tmp_path, HERE / release / "library")
    released = memdose.load_pack(HERE / release / "pack.json")
    cli("list")
    cli("export", "--output", "pack.json")

    pack = memdose.load_pack(tmp_path / "pack.json")
    assert pack.fingerprint == fingerprint(released.guidelines)  # format 3 hashes fewer fields
    assert [(p.model, p.dose, p.stale) for p in pack.prescriptions] == [
        (p.model, p.dose, False) for p in released.prescriptions
    ]
    saved = records("packs.json")[release]
    models = {prescription.model for prescription in released.prescriptions}
    for case in saved[f"tests/release/{release}/pack.json"]["delivers"]:
        if case["arguments"].get("model") in models:  # fresh means: as it was measured
            gives = observing.delivered(pack, case["method"], case["arguments"])
            assert gives == case["gives"], case["arguments"]


@pytest.mark.parametrize("release", RELEASES)
def test_a_library_is_mined_again_and_keeps_what_people_decided(cli, tmp_path, release):
    observing.lay_out(tmp_path, HERE / release / "library")
    library = memdose.Library(tmp_path / ".memdose")
    before, runs = library.guidelines(all=True), observing.run_ids(cli)

    cli("mine", "sample-runs.jsonl")
    assert observing.run_ids(cli) == runs  # a log that it has read already adds no run
    cli("mine", "returns.jsonl")

    assert len(observing.run_ids(cli)) == len(runs) + 3
    assert any("unwanted" in guideline.text for guideline in library.guidelines())
    after = {guideline.id: guideline for guideline in library.guidelines(all=True)}
    for old in before:
        new = after[old.id]
        assert (new.edited, new.pinned, new.private) == (old.edited, old.pinned, old.private)
        assert new.deliverable == old.deliverable, old.text
        if old.edited or old.origins[0].startswith("import:"):
            assert new.text == old.text
    assert all(prescription.stale for prescription in library.pack().prescriptions)
