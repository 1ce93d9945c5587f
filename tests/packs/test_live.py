"""A pack in a running service."""

import uuid
from dataclasses import replace

import pytest

import memdose
from memdose_dosing.pack import build_pack
from memdose_dosing.pack_file import write_pack
from tests.packs.examples import GUIDELINES, PHONE, prescribe

HELLO, REPLY = {"role": "user", "content": "Hello."}, {"role": "assistant", "content": "Hi."}


def export(path, text):
    write_pack(build_pack([replace(GUIDELINES[0], text=text)], embedder=None), path)
    return path


def test_a_followed_pack_serves_new_conversations_the_new_export(tmp_path):
    path = export(tmp_path / "pack.json", "Old.")
    pack, fixed = memdose.load_pack(path, follow=True), memdose.load_pack(path)
    running = [*pack.apply([HELLO]), REPLY, {"role": "user", "content": "More."}]
    running = pack.apply(running)
    export(path, "New.")
    assert "New." in pack.select("x").text
    assert "New." in str(pack.apply([HELLO]))
    assert pack.apply([*running, REPLY, HELLO])[:3] == running
    assert fixed.fingerprint != pack.fingerprint


def test_a_followed_pack_outlives_a_damaged_file(tmp_path, caplog):
    pack = memdose.load_pack(export(tmp_path / "pack.json", "Old."), follow=True)
    (tmp_path / "pack.json").write_text("{")
    assert "Old." in pack.select("x").text + pack.select("y").text
    assert caplog.text.count("damaged") == 1
    with pytest.raises(memdose.InputError, match="damaged"):
        memdose.load_pack(tmp_path / "pack.json", follow=True)


def test_a_stable_share_of_conversations_is_held_out(pack):
    def held(pack, share):
        return {n for n in range(3000) if pack.assign(n, "strong", share) == "none"}

    tenth = held(pack, 0.1)
    assert 250 < len(tenth) < 350
    assert tenth == held(build_pack(()), 0.1) < held(pack, 0.2)
    assert sorted(tenth)[:4] == [4, 5, 9, 15]  # a later release must not move a conversation
    id = uuid.UUID(int=7)
    assert pack.assign(id, model="strong", holdout=0) == "full"
    assert pack.assign(id, holdout=0.5) == pack.assign(str(id), holdout=0.5)
    assert pack.assign(id, holdout=1) == "none"


def test_an_assigned_dose_keeps_its_prescriptions_scope():
    pack = build_pack(GUIDELINES, [prescribe("m", "full", scope=PHONE)], embedder=None)
    assert pack.select("x", "m", pack.assign("a", "m", 0)) == pack.select("x", "m")


@pytest.mark.parametrize(("id", "share"), [("a", 10), ("a", "0.1"), ("a", float("nan")), (None, 0)])
def test_a_holdout_that_cannot_be_meant_is_refused(pack, id, share):
    with pytest.raises(memdose.InputError, match="holdout"):
        pack.assign(id, holdout=share)
