"""What reading promises, checked at the far end: the library, a model's requests and the pack."""

import json

import pytest

from memdose_distill.library.mining import mine
from memdose_distill.library.store import Store
from tests.support import logs
from tests.support.library import SEATS, bytes_of, record, teacher
from tests.support.model_server import ScriptedServer

BODY = "Zq8xW3vB7nM2kL5jH9gF4dS6aP1oI0uYtReC"
SECRETS = {
    "argument": "correct-horse-91",
    "code": "Tr0ub4dor&3",
    "key": f"sk-proj-{BODY}",
    "system": f"ghp_{BODY[::-1]}",
    "url": "dbpass77xyz",
    "result": "f3a9c1d27be04488",
    "own": "ACME-551234",
    "setting": "Winter,Plums",
    "cookie": "s3ss10nValue",
    "slash": "aB3/x9Qz",
    "german": "Geheim99x",
    "line": "Tk3" + BODY.swapcase(),
}


def leaky(task, success):
    s = SECRETS
    calls = [
        ("login", {"password": s["argument"]}, f"Error: {s['argument']} is not accepted here"),
        (
            "python",
            {"code": f"sign_in(password='{s['code']}')"},
            json.dumps({"access_token": s["result"]}),
        ),
        ("bash", {"command": f"psql postgres://me:{s['url']}@db"}, f"Error: bad key {s['key']}"),
        ("cat", {}, f"DB_PW={s['setting']}\nCookie: a=1; b={s['cookie']}\nPasswort: {s['german']}"),
        (
            "grep",
            {"in": f"s3://me:{s['slash']}@a"},
            f"k:2:{s['line']}\nk:3:-----END PRIVATE KEY-----",
        ),
        ("book_seat", {"seat": "middle", "note": s["result"]}, SEATS),
        ("book_seat", {"seat": "aisle", "badge": s["own"]}, "Booked"),
    ]
    run = record(task, calls, success, asked=f"Book seat {task}. Sign in with {s['code']}.")
    run["messages"].insert(0, logs.said("system", f"Push with {s['system']}."))
    return run


@pytest.mark.slow
def test_planted_secrets_reach_no_library_model_or_pack(cli, tmp_path):
    logs.write(tmp_path / "runs.jsonl", [leaky(f"t{n}", n % 2 == 0) for n in range(6)])
    advice = ["Call book_seat with seat set to aisle or window."]
    env = {"OPENAI_API_KEY": "none", "MEMDOSE_EMBEDDER": "none"}
    with ScriptedServer(teacher(lambda prompt: advice)) as server:
        model = ("--model", "openai/scripted", "--api-base", server.url)
        mined = cli("mine", "runs.jsonl", *model, "--redact", r"ACME-\d+", env=env)
        requests = json.dumps(server.requests)
    cli("export", "--output", "pack.json", env=env)
    with Store.open(tmp_path / ".memdose") as store:
        stored = repr(list(store.runs()))  # the file's own bytes may be compressed
    pack = (tmp_path / "pack.json").read_text(encoding="utf-8")
    assert all("book_seat" in text for text in (requests, stored, pack))
    places = (requests, stored, pack, mined.out, bytes_of(tmp_path / ".memdose").decode("latin-1"))
    assert [name for name, secret in SECRETS.items() if any(secret in p for p in places)] == []


def test_logs_read_again_add_nothing_and_grown_ones_replace_themselves(tmp_path, monkeypatch):
    monkeypatch.setenv("MEMDOSE_EMBEDDER", "none")
    begun = logs.plain(success=None, messages=logs.chat()[:4])
    twice = [logs.plain(task_id="t2")] * 2
    days = [([begun, *twice], logs.claude_code()[:4]), ([logs.plain(), *twice], logs.claude_code())]
    with Store.open(tmp_path / "library", create=True) as store:
        for plain, session in (days[0], *days, days[1]):
            paths = (
                logs.write(tmp_path / "a.jsonl", plain),
                logs.write(tmp_path / "b.jsonl", session),
            )
            mine(store, logs.read(*paths)[0])
            assert len(list(store.runs())) == 4
        assert {run.steps[-1].text for run in store.runs()} == {logs.DONE}
