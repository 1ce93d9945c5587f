import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import pytest

from memdose_distill.llm.client import LLMClient
from memdose_distill.llm.errors import ContextExceeded, JobStopped, ModelError, ProviderDown
from memdose_distill.llm.settings import ModelSettings, RetryPolicy
from tests.support.model_server import Scripted, prompt_text
from tests.support.teaching import QUICK, in_turn, say, scripted

pytestmark = pytest.mark.slow

PASSING = {
    "500": Scripted(status=500),
    "503": Scripted(status=503),
    "529": Scripted(status=529),
    "429": Scripted(status=429),
    "hang-up": Scripted(hang_up=True),
    "cut-off body": Scripted(body='{"choices": [{"mess'),
    "no choices": Scripted(body='{"choices": []}'),
    "empty object": Scripted(body="{}"),
    "a list": Scripted(body="[]"),
    "no body": Scripted(body=""),
    "a proxy's page": Scripted(body="<html>", headers={"Content-Type": "text/html"}),
}


def outcomes(llm, count):
    def one(number):
        try:
            return say(llm, f"task {number}")
        except (ModelError, JobStopped) as error:
            return error

    with ThreadPoolExecutor(llm.concurrency) as pool:
        return list(pool.map(one, range(count)))


@pytest.mark.parametrize("fault", PASSING)
def test_a_passing_fault_is_retried(fault):
    with scripted(in_turn(PASSING[fault], PASSING[fault], "fine")) as (llm, server):
        assert say(llm).text == "fine"
    assert (len(server.requests), llm.usage.calls) == (3, 1)


@pytest.mark.parametrize("fault", [*PASSING.values(), Scripted(status=400), Scripted(delay=30)])
def test_one_bad_request_fails_alone_and_within_bounds(fault):
    def reply(request):
        return fault if "poison" in prompt_text(request) else "fine"

    with scripted(reply, timeout=1.5 if fault.delay else 60) as (llm, server):
        with pytest.raises(ModelError) as failure:
            say(llm, "poison")
        assert say(llm).text == "fine"
    assert "\n" not in str(failure.value)
    assert len(server.requests) <= 13


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (Scripted(status=401), "refused the key"),
        (Scripted(status=404), "--model"),
        (Scripted("insufficient_quota", status=429), "credit"),
        (Scripted("no such model", status=400), "no such model"),
        (Scripted(status=403), "every request"),
        (Scripted(status=500), "every request"),
        (Scripted(body="nonsense"), "every request"),
        (Scripted(status=429, headers={"Retry-After": "86400"}), "86400 s"),
    ],
)
def test_a_provider_that_fails_everything_stops_the_job(fault, words):
    with scripted(lambda _: fault, concurrency=4) as (llm, server):
        results = outcomes(llm, 200)
    assert {type(result) for result in results} == {ProviderDown}
    assert {words in str(result) and "\n" not in str(result) for result in results} == {True}
    assert len(server.requests) <= 4 * QUICK.max_attempts + 1


def test_endless_rate_limiting_stops_the_job():
    refusal = Scripted(status=429, headers={"Retry-After": "0"})
    with scripted(lambda _: refusal, retry=RetryPolicy(first_wait=0.02, outage=0.5)) as (
        llm,
        _,
    ):
        assert {type(result) for result in outcomes(llm, 50)} == {ProviderDown}


def test_a_closed_port_stops_the_job():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        settings = ModelSettings("x", f"http://127.0.0.1:{unused.getsockname()[1]}/v1")
        with LLMClient(settings, retry=QUICK) as llm:
            assert {type(result) for result in outcomes(llm, 20)} == {ProviderDown}


def test_a_hung_provider_is_not_waited_for_until_the_time_out():
    with scripted(delay=600, retry=RetryPolicy(outage=0.6)) as (llm, _):
        results = outcomes(llm, 20)
    assert all("stopped answering" in str(result) for result in results)


def test_a_slow_reply_is_waited_for_while_the_provider_shows_life():
    def reply(request):
        return Scripted("done", delay=4 if "slow" in prompt_text(request) else 0)

    with scripted(reply, retry=RetryPolicy(outage=3)) as (llm, server):
        assert say(llm, "slow").text == "done"
    assert len(server.requests) == 2


def test_a_slow_server_that_lists_its_models_is_waited_for_with_a_note():
    with scripted(delay=4, retry=RetryPolicy(outage=3)) as (llm, server):
        server.lists_models = True
        assert say(llm).text == "OK"
    assert len(server.requests) == 1
    assert ["has not replied" in note for note in server.notes] == [True]


@pytest.mark.parametrize("has_answered", [True, False])
def test_listing_models_does_not_excuse_any_silence(has_answered):
    options = {"timeout": 300 if has_answered else 3, "retry": RetryPolicy(outage=1)}
    with scripted() as (warm, _):
        say(warm)  # the first request of a process is slow
    with scripted(**options) as (llm, server):
        server.lists_models = True
        if has_answered:
            say(llm)
        server.delay = 600
        with pytest.raises(ProviderDown, match="stopped answering"):
            say(llm)


def test_a_provider_that_has_worked_is_given_time_to_come_back():
    with scripted(in_turn("first", *[Scripted(status=503)] * 9, "back")) as (llm, _):
        assert [say(llm).text, say(llm).text] == ["first", "back"]


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize("form", ["seconds", "date"])
def test_retry_after_is_honoured(status, form):
    earliest = []

    def reply(_):
        if earliest:
            return "in time" if time.time() >= earliest[0] - 0.01 else "too early"
        earliest.append(time.time() + 0.5 if form == "seconds" else int(time.time()) + 2)
        wait = "0.5" if form == "seconds" else formatdate(earliest[0], usegmt=True)
        return Scripted(status=status, headers={"Retry-After": wait})

    with scripted(reply) as (llm, _):
        assert say(llm).text == "in time"


@pytest.mark.parametrize("wait", ["soon", "-5", "nan", "inf", ""])
def test_a_senseless_retry_after_is_ignored(wait):
    with scripted(in_turn(Scripted(status=429, headers={"Retry-After": wait}), "ok")) as (
        llm,
        _,
    ):
        assert say(llm).text == "ok"


def test_concurrency_falls_to_what_the_provider_takes_and_recovers():
    allowed, refused = 3, []

    def reply(_):
        if server.in_flight > allowed:
            refused.append(1)
            return Scripted(status=429)
        return "fine"

    with scripted(reply, delay=0.1, concurrency=10) as (llm, server):
        assert {result.text for result in outcomes(llm, 45)} == {"fine"}
        assert len(refused) < 45
        allowed, server.peak, server.delay = 100, 0, 0.4
        outcomes(llm, 50)
    assert 6 < server.peak <= 10


@pytest.mark.parametrize(
    "message",
    [
        "This model's maximum context length is 8192 tokens",
        "prompt is too long: 250000 tokens > 200000 maximum",
        "the request exceeds the available context size",
    ],
)
def test_a_prompt_that_is_too_long_is_not_retried(message):
    with scripted(lambda _: Scripted(message, status=400)) as (llm, server):  # noqa: SIM117
        with pytest.raises(ContextExceeded):
            say(llm)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "waiting", [Scripted(delay=600), Scripted(status=503, headers={"Retry-After": "200"})]
)
def test_closing_frees_every_waiting_thread(waiting):
    arrived = threading.Event()

    def reply(_):
        arrived.set()
        return waiting

    with scripted(reply, concurrency=2) as (llm, _), ThreadPoolExecutor(4) as pool:
        calls = [pool.submit(say, llm) for _ in range(4)]
        assert arrived.wait(60)
        llm.close()
        assert all(isinstance(call.exception(timeout=30), JobStopped) for call in calls)


def test_a_key_that_the_provider_quotes_is_not_in_the_error(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-for-this-test")
    body = json.dumps({"error": {"message": "Wrong key made-up-for-this-test, or sk-abc***wxyz"}})
    with scripted(lambda _: Scripted(status=401, body=body)) as (llm, server):  # noqa: SIM117
        with pytest.raises(ProviderDown) as failure:
            say(llm)
    assert "Bearer made-up-for-this-test" in server.headers[0].values()
    assert "made-up" not in str(failure.value)
    assert "wxyz" not in str(failure.value)
