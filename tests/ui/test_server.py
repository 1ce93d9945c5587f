"""The guards, bad input, and what an action does when the library has moved on."""

import re
import socket
from dataclasses import replace
from urllib.parse import urlsplit

import httpx
import pytest

from memdose_distill.library import decisions
from memdose_distill.records import Run, Step
from tests.support.traffic import traffic
from tests.ui.libraries import CONFLICTING, DOUBTFUL, MARKUP, TOKEN, id_of, status_of

PAGES = ("", "guidelines", "failures", "runs", "results", "history")


def choose(store, *texts, **more):
    return {"id": [id_of(store, text) for text in texts], "seen": store.version, **more}


@pytest.mark.parametrize("store", ["empty"], indirect=True)
def test_every_page_of_an_empty_library_opens_with_its_headers(client):
    for path in (*PAGES, "static/keys.js"):
        with client(f"/{TOKEN}/{path}") as answer:
            assert answer.status_code == 200, path
            assert "default-src 'none'" in answer.headers["Content-Security-Policy"]
            assert answer.headers["Cache-Control"] == "no-store"
            assert "Set-Cookie" not in answer.headers


@pytest.mark.parametrize(
    "prefix", ["", "/", "/wrong/", f"/{TOKEN}x/", f"/{TOKEN[:-1]}/", f"/x/{TOKEN}/", "/é/"]
)
def test_nothing_is_read_or_changed_without_the_token(client, store, prefix):
    before = store.version
    answers = [client(prefix + path) for path in (*PAGES, "static/keys.js")]
    answers.append(client(prefix + "retire", choose(store, DOUBTFUL[0])))

    assert {answer.status_code for answer in answers} == {403}
    assert not any(TOKEN in answer.text for answer in answers)
    assert store.version == before


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": None},
        {"Origin": "null"},
        {"Origin": "http://elsewhere.test"},
        {"Origin": "http://127.0.0.1:8124"},
        {"Host": "elsewhere.test:8123", "Origin": "http://elsewhere.test:8123"},
        {"Host": "localhost.elsewhere.test", "Origin": "http://localhost.elsewhere.test"},
    ],
)
def test_other_origins_and_hosts_are_refused_even_with_the_token(client, store, headers):
    before = store.version
    assert client(f"/{TOKEN}/retire", choose(store, DOUBTFUL[0]), **headers).status_code == 403
    assert store.version == before
    if headers["Origin"]:
        assert client(f"/{TOKEN}/", **headers).status_code == 403


def test_a_tunnel_on_another_port_is_allowed(client, store):
    tunnel = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert client(f"/{TOKEN}/retire", choose(store, DOUBTFUL[0]), **tunnel).status_code == 303


def test_a_link_alone_changes_nothing(client, store):
    before, id = store.version, id_of(store, DOUBTFUL[0])
    for action in ("approve", "retire", "rollback", "label/pass"):
        assert client(f"/{TOKEN}/{action}?id={id}&seen={before}").status_code == 405
    assert store.version == before


@pytest.mark.parametrize("back", ["//elsewhere.test/", "http://elsewhere.test", "/\r\nA: b", ""])
def test_an_action_returns_only_to_the_page_itself(client, store, back):
    answer = client(f"/{TOKEN}/retire", choose(store, DOUBTFUL[0], back=back))
    assert answer.status_code == 303 and answer.location.startswith(f"/{TOKEN}/")


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("runs?page=two", 400, "page must be a whole number"),
        ("runs?outcome=maybe", 400, "pass, fail or unknown"),
        (f"runs?page={10**30}", 200, "Previous"),
        ("runs?q=%25", 200, "No run matches"),
        ("run?id=missing", 400, "No run"),
        ("guidelines/missing", 400, "No guideline"),
        ("edit?id=missing", 404, "no longer has"),
        ("history/999", 404, "no version 999"),
        ("?before=1&after=999", 200, "Waiting"),
    ],
)
def test_a_wrong_address_is_explained(client, path, status, words):
    answer = client(f"/{TOKEN}/{path}")
    assert answer.status_code == status and words in answer.text


def test_a_batch_with_one_mistake_changes_nothing(client, store):
    before = store.version
    both = client(f"/{TOKEN}/approve", choose(store, DOUBTFUL[0], *CONFLICTING))
    ids = sorted(choose(store, *DOUBTFUL)["id"], key=[g.id for g in store.guidelines()].index)
    words = {f"text-{ids[0]}": "New words.", f"text-{ids[1]}": " "}
    empty = client(
        f"/{TOKEN}/edit", choose(store, *DOUBTFUL, **words, **{f"when-{id}": "" for id in ids})
    )

    assert "conflicts with" in both.text and "cannot be empty" in empty.text
    assert store.version == before


def test_words_that_the_person_has_not_seen_are_not_approved(client, store):
    form = choose(store, DOUBTFUL[0])
    other = choose(store, DOUBTFUL[1])
    decisions.edit(store, form["id"][0], "Cancel every order.")

    assert client(f"/{TOKEN}/approve", form).status_code == 409
    assert client(f"/{TOKEN}/approve", other).status_code == 303


def test_undo_takes_back_nobody_elses_work_and_reveals_nothing_private(client, store):
    before = store.version
    client(f"/{TOKEN}/retire", choose(store, DOUBTFUL[0]))
    decisions.edit(store, id_of(store, f"Marked {MARKUP}"), private=True)

    late = client(f"/{TOKEN}/rollback?to={before}&latest={before + 1}", {})
    revealing = client(f"/{TOKEN}/rollback?to={before}&latest={before + 2}", {})

    assert "newer versions" in late.text and "private guidelines" in revealing.text
    assert (store.version, status_of(store, DOUBTFUL[0])) == (before + 2, "retired")


@pytest.mark.parametrize("store", ["empty"], indirect=True)
def test_pages_hold_every_run_and_every_step_once(client, store):
    steps = tuple(Step("agent", f"turn {n}") for n in range(450))
    fields = {"task_id": "t", "scenario": "t", "task": "t"}
    store.add_runs(Run(id=f"r{n:03}", steps=steps[: 450 * (n == 0)], **fields) for n in range(120))

    def found(pattern, path):
        pages = (client(f"/{TOKEN}/{path}page={number}").text for number in (1, 2, 3))
        return [match for text in pages for match in re.findall(pattern, text)]

    assert sorted(found(r'value="(r\d+)"', "runs?")) == [f"r{n:03}" for n in range(120)]
    assert found(r">(turn \d+)<", "run?id=r000&") == [step.text for step in steps]


@pytest.mark.slow
@pytest.mark.parametrize("store", ["empty"], indirect=True)
def test_the_command_serves_on_loopback_with_a_long_token(url):
    psutil = pytest.importorskip("psutil")
    parts = urlsplit(url)
    (server,) = (p for p in psutil.Process().children() if "ui" in p.cmdline())
    listening = [c.laddr for c in server.net_connections() if c.status == "LISTEN"]

    assert listening == [("127.0.0.1", parts.port)] and len(parts.path) > 32
    with httpx.Client(trust_env=False) as http:
        assert http.get(url).status_code == 200
        assert http.get(url.removesuffix(parts.path)).status_code == 403
        assert http.get(url, headers={"Host": "elsewhere.test"}).status_code == 403
        assert http.post(f"{url}retire", headers={"Origin": "null"}).status_code == 403


def test_a_missing_library_and_a_busy_port_are_explained(cli):
    assert "no library" in cli("ui", code=2).err
    cli("add", "Be brief.")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in cli("ui", "--port", taken.getsockname()[1], code=2).err


@pytest.mark.parametrize("store", ["empty"], indirect=True)
def test_a_benchmarks_sealed_runs_are_not_shown_one_by_one(client, store):
    fields = {"task_id": "t", "scenario": "t", "steps": (), "environment": "appworld"}
    store.add_runs(
        Run(id=s, task=f"Task of {s}", split=s, **fields) for s in ("dev", "test_normal")
    )

    listed = client(f"/{TOKEN}/runs").text
    assert "Task of dev" in listed and "Task of test" not in listed
    assert client(f"/{TOKEN}/run?id=test_normal").status_code == 403


@pytest.mark.parametrize("store", ["empty"], indirect=True)
def test_the_results_chart_a_trial_of_two_packs(client, store):
    store.add_runs(
        replace(run, dose="curated", pack=f"trial:a:b:{'old' if run.dose == 'none' else 'new'}")
        for run in traffic(200, 0.8, 0.2)
    )
    page = client(f"/{TOKEN}/results").text
    assert "trial of a new pack" in page and "loss proven" in page
    assert "Gain over the older pack" in page
