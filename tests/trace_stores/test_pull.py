"""`memdose pull`, against STAND-INS for the three trace stores."""

import random
import sqlite3
import time
from itertools import count

import pytest

import memdose
from tests.trace_stores import servers
from tests.trace_stores.servers import KEY, iso

HOUR, DAY = 3600, 86_400
NOW = time.time()
SINCE = ("--since", iso(NOW - 4 * DAY))
WITH_CLIENTS = [
    pytest.param(kind, marks=pytest.mark.slow) for kind in (servers.Langfuse, servers.LangSmith)
]


@pytest.fixture(params=[servers.Phoenix, *WITH_CLIENTS])
def server(request):
    started = request.param()
    yield started
    started.shutdown()
    started.server_close()


@pytest.fixture
def pull(cli, server):
    def run(*arguments, code=0, env=None, score="resolved"):
        arguments = (*SINCE, *arguments, *(["--score", score] if score else []), "--json")
        done = cli(
            "pull", server.name, *arguments, code=code, env=server.environment() | (env or {})
        )
        return done.json if code == 0 else done.err

    return run


@pytest.fixture
def stored(tmp_path):
    return lambda: {run.id: run for run in memdose.Library(tmp_path / ".memdose").runs()}


@pytest.fixture
def waits(monkeypatch):
    asked = []
    monkeypatch.setattr(time, "sleep", asked.append)
    return asked


def changes(result):
    return result["runs"], result["updated"], result["outcomes"]


def requests_and_calls(run):
    return [s.text if s.kind == "user" else s.tool for s in run.steps if s.kind != "agent"]


def test_turns_join_a_second_pull_adds_nothing_and_a_late_score_arrives(server, pull, stored):
    first = server.turn(NOW - 3 * DAY, "Where is order 7?", "chat")
    second = server.turn(NOW - 3 * DAY + 60, "Refund it.", "chat")
    alone = server.turn(NOW - 2 * DAY, "Is order 9 paid?")
    server.score(NOW - 3 * DAY + 90, first, 0)
    server.score(NOW - 3 * DAY + 90, second, 1)
    server.score(NOW - 3 * DAY + 90, second, 0, name="toxic")
    assert changes(result := pull()) == (2, 0, 1) and not result["skipped"] + result["notes"]
    runs = stored()
    assert requests_and_calls(runs[first]) == [
        *("Where is order 7?", "get_order", "Refund it.", "get_order")
    ]
    assert (runs[first].success, runs[alone].success) == (True, None)
    assert changes(pull()) == (0, 0, 0) and stored() == runs

    server.score(NOW - 60, alone, "incorrect")
    assert changes(pull()) == (0, 0, 1) and stored()[alone].success is False

    server.turn(NOW - HOUR, "And order 8?", "chat")
    assert changes(pull()) == (0, 1, 0)
    grown = stored()[first]
    assert grown.steps[: len(runs[first].steps)] == runs[first].steps and grown.success
    assert requests_and_calls(grown)[4:] == ["And order 8?", "get_order"] and len(stored()) == 2


@pytest.mark.slow
def test_pulling_at_any_moments_gives_the_same_runs_as_pulling_once(
    server, pull, stored, tmp_path, monkeypatch
):
    rng = random.Random(4)
    starts = sorted(NOW - rng.uniform(0.2, 3.5) * DAY for _ in range(7))
    starts.append(NOW - 3 * DAY - 300)  # this trace crosses the end of a window
    for n, start in enumerate(sorted(starts)):
        trace = server.turn(start, f"Question {n}", rng.choice(["a", "b", None]), step=200)
        server.score(start + rng.uniform(700, 0.2 * DAY), trace, rng.choice([0, 1]))
    spans, scores = server.spans, server.scores
    for now in [*sorted(start + rng.choice([300, 500, 900]) for start in starts[::2]), NOW]:
        # A root is sent last, when it ends.
        server.spans = [s for s in spans if s.start + (0 if s.parent else 601) < now]
        server.scores = [score for score in scores if score["time"] < now]
        with monkeypatch.context() as patched:
            patched.setattr(time, "time", lambda now=now: now)
            pull()
    pull("--library", "once")
    assert stored() == {run.id: run for run in memdose.Library(tmp_path / "once").runs()}
    assert sum(step.kind == "call" for run in stored().values() for step in run.steps) == 8


def test_it_waits_at_a_rate_limit_and_resumes_after_an_outage(server, pull, stored, waits):
    traces = [server.turn(NOW - (days + 0.5) * DAY, f"Day {days}") for days in (3, 2, 1, 0)]
    server.score(NOW - 3 * DAY, traces[0], 1)
    server.faults = {2: 429} | dict.fromkeys(range(4 if server.name == "phoenix" else 7, 99), 503)
    assert "run the same command again" in pull(code=1)
    assert waits[0] == 3 and 0 < len(before := stored()) < 4

    server.faults, server.requests = {}, []
    assert changes(pull()) == (4 - len(before), 0, 1)
    assert stored().keys() == set(traces) and stored()[traces[0]].success
    window = next(q for q in server.requests if "name" not in q)
    begins = next(
        window[k] for k in ("start_time", "fromStartTime", "min_start_time") if k in window
    )
    assert servers.seconds(begins) > NOW - 3 * DAY


def test_a_wrong_clock_here_loses_nothing(server, pull, stored, monkeypatch):
    server.turn(NOW - DAY, "Before")
    with monkeypatch.context() as patched:
        patched.setattr(time, "time", lambda: NOW + 9 * DAY)
        pull()
    server.turn(NOW - HOUR, "After")
    assert changes(pull()) == (1, 0, 0)


def test_going_further_back_keeps_a_conversation_one_run(server, pull, stored):
    server.turn(NOW - 5 * DAY, "Early", "chat")
    later = server.turn(NOW - DAY, "Late", "chat")
    pull()
    assert pull("--since", iso(NOW - 6 * DAY))["runs"] == 0
    assert requests_and_calls(stored()[later]) == ["Early", "get_order", "Late", "get_order"]


def test_very_late_traces_need_again_and_deleted_ones_stay(server, pull, stored):
    server.turn(NOW - HOUR, "On time")
    pull()
    server.turn(NOW - 2 * DAY, "Sent two days late")
    assert changes(pull()) == (0, 0, 0)
    assert changes(pull("--again", "--since", iso(NOW - 3 * DAY))) == (1, 0, 0)
    server.spans.clear()
    assert changes(pull()) == (0, 0, 0) and len(stored()) == 2


def test_the_score_can_be_chosen_later_and_a_label_outlasts_it(cli, server, pull, stored):
    ids = [server.turn(NOW - DAY * n, f"Question {n}") for n in (3, 2, 1)]
    for id, value in zip(ids, (0.9, 0.2, 0.1), strict=True):
        server.score(NOW - 3 * DAY, id, value, name="quality")
    assert "(quality). Pick one with --score" in pull(score=None)["notes"][0]
    assert "only quality" in pull(score="qualty")["notes"][0]
    cli("label", ids[2], "pass")
    pull("--threshold", "0.5", score="quality")
    assert [stored()[id].success for id in ids] == [True, False, True]
    server.score(NOW - DAY, ids[1], 1)
    pull()
    assert [stored()[id].success for id in ids] == [None, True, True]


def test_a_score_of_the_session_wins_and_one_of_a_step_does_not_count(server, pull, stored):
    if server.name == "langsmith":
        pytest.skip("LangSmith gives a thread's feedback with that of its runs")
    other = server.turn(NOW - 2 * DAY, "Hello")
    server.score(NOW - DAY, server.spans[0].id, 1, kind="span")
    assert "Scores of other spans" in pull()["notes"][0] and stored()[other].success is None
    trace = server.turn(NOW - DAY, "Refund it.", "chat")
    server.score(NOW - 90, "chat", 0, kind="session")
    server.score(NOW - 60, trace, 1)
    pull()
    assert stored()[trace].success is False


def test_no_key_secret_or_forgotten_run_is_stored(cli, server, pull, stored, tmp_path):
    (tmp_path / "memdose.toml").write_text("[mine]\nredact = ['ACME-\\d+']")
    gone = server.turn(NOW - 2 * DAY, "My locker is quince.", "chat")
    server.turn(NOW - DAY, "Account ACME-991.", "mia@example.org")
    pull()
    cli("forget", gone, "--yes")
    server.turn(NOW - HOUR, "Thanks.", "chat")
    assert pull()["forgotten"] == 1 and len(stored()) == 1
    with sqlite3.connect(tmp_path / ".memdose/library.db") as connection:
        everything = "\n".join(connection.iterdump())
    assert not [x for x in (KEY, "ACME-991", "mia@example.org", "quince") if x in everything]


def test_metadata_brings_runs_into_the_live_comparison(cli, server, pull):
    for n, dose in zip(count(), ("none", "curated")):
        labels = {"memdose_dose": dose, "memdose_pack": "f00"}
        server.score(NOW - HOUR, server.turn(NOW - DAY + n * 9, dose, metadata=labels), n)
    pull()
    (live,) = cli("status", "--json").json["live"].values()
    assert (live["pack"], live["gain"]) == ("f00", 100)


def test_mistakes_are_named(server, pull):
    (variable,) = (name for name, value in server.environment().items() if value == KEY)
    refused = pull(env={variable: "wrong-key"}, code=2)
    assert variable in refused and "wrong-key" not in refused
    assert "--project" in pull("--project", "other", code=2)
    with_password = pull("--url", server.url.replace("//", "//me:hunter2@"), code=2)
    assert "environment variables" in with_password and "hunter2" not in with_password
    assert "give a date" in pull("--since", "last week", code=2)
