import copy
import json
import os
import subprocess
import sys

import pytest

from memdose_distill.llm.client import LLMClient
from memdose_distill.llm.models import load_litellm
from memdose_distill.llm.settings import ModelSettings
from memdose_dosing.errors import InputError
from tests.support.model_server import Scripted, ScriptedServer
from tests.support.teaching import say, scripted

SCHEMA = {"type": "object", "properties": {}, "required": [], "additionalProperties": False}
EVERYTHING = {"temperature": 0.5, "stop": ["END"], "seed": 7, "schema": SCHEMA}


@pytest.mark.parametrize(
    ("name", "sent"), [("openai/m", "m"), ("m", "m"), ("an-org/m-7b", "an-org/m-7b")]
)
def test_a_server_of_ones_own_needs_no_key_and_no_prefix(name, sent, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with scripted(name=name) as (llm, server):
        assert say(llm, **EVERYTHING).text == "OK"
    (request,) = server.requests
    assert (request["model"], request["seed"], request["stop"]) == (sent, 7, ["END"])
    assert request["response_format"]["json_schema"]["schema"] == SCHEMA


@pytest.mark.parametrize(
    ("name", "variable"),
    [("gpt-4.1", "OPENAI_API_KEY"), ("anthropic/claude-sonnet-4-5", "ANTHROPIC_API_KEY")],
)
@pytest.mark.parametrize("value", [None, "", " "])
def test_a_missing_key_is_named_at_the_first_call(name, variable, value, monkeypatch):
    for set_here in list(os.environ):
        if set_here.startswith(variable.split("_")[0]):
            monkeypatch.delenv(set_here)
    if value is not None:
        monkeypatch.setenv(variable, value)
    monkeypatch.setattr(load_litellm(), "completion", lambda **_: pytest.fail("a request was made"))
    with LLMClient(ModelSettings(name)) as llm, pytest.raises(InputError, match=variable):
        say(llm)
    assert os.environ.get(variable) == value


def test_an_empty_key_does_not_keep_a_server_of_ones_own_from_working(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "")
    with scripted() as (llm, _):
        assert say(llm).text == "OK"


def test_a_name_with_no_provider_says_how_to_name_one():
    with LLMClient(ModelSettings("invented")) as llm:  # noqa: SIM117
        with pytest.raises(InputError, match="--api-base"):
            say(llm)


@pytest.mark.parametrize("address", ["localhost:8000", "", "http://", "http://localhost:port"])
def test_an_address_that_is_no_url_is_refused(address):
    with pytest.raises(InputError, match="--api-base"), LLMClient(ModelSettings("m", address)):
        pass


@pytest.mark.parametrize("parameter", ["temperature", "stop", "seed", "response_format"])
def test_a_refused_parameter_is_dropped_once_with_a_note(parameter):
    def reply(request):
        refusal = Scripted(f"Unsupported parameter: '{parameter}'", status=400)
        return refusal if parameter in request else "one END two"

    with scripted(reply) as (llm, server):
        assert [say(llm, **EVERYTHING).text for _ in range(2)] == ["one ", "one "]
    assert len(server.requests) == 3
    assert set(server.requests[0]) - set(server.requests[2]) == {parameter}
    assert [parameter in note for note in server.notes] == [True]


def test_a_schema_that_is_refused_with_no_reason_is_dropped_too():
    def reply(request):
        return Scripted("Bad request", status=400) if "response_format" in request else "{}"

    with scripted(reply) as (llm, server):
        assert [say(llm, schema=SCHEMA).text for _ in range(2)] == ["{}", "{}"]
    assert sum("response_format" in request for request in server.requests) == 1


def test_the_newer_name_of_max_tokens_is_used_where_it_is_asked_for():
    refusal = Scripted("'max_tokens' is not supported. Use 'max_completion_tokens'.", status=400)
    with scripted(lambda r: refusal if "max_tokens" in r else "ok", reply_tokens=10) as (
        llm,
        server,
    ):
        say(llm)
    assert server.requests[-1]["max_completion_tokens"] == 10


def test_refused_cache_marks_are_dropped_and_the_callers_messages_left_alone():
    block = {"type": "text", "text": "Rules", "cache_control": {"type": "ephemeral"}}
    messages = [{"role": "user", "content": [block]}]
    before = copy.deepcopy(messages)
    refusal = Scripted("cache_control is not permitted", status=400)
    with scripted(lambda r: refusal if "cache_control" in json.dumps(r) else "ok") as (llm, _):
        assert llm.complete(messages, max_tokens=5).text == "ok"
    assert messages == before


def test_a_reasoning_model_gets_room_to_think_and_only_what_it_takes():
    with scripted(name="gpt-5") as (llm, server):
        say(llm, stop=["END"])
    (request,) = server.requests
    assert request["max_completion_tokens"] > 1000
    assert not {"temperature", "stop"} & set(request)


def test_broken_characters_do_not_break_a_request():
    with scripted(lambda _: Scripted("half \ud83d", finish_reason="length")) as (llm, _):
        reply = say(llm, "half \ud83d")
    assert (reply.text, reply.finish_reason) == ("half ?", "length")


@pytest.mark.slow
def test_litellm_prints_nothing_stays_offline_and_is_loaded_late(tmp_path):
    program = """
import sys
from memdose_distill.llm.errors import ProviderDown
from memdose_distill.llm.client import LLMClient
from memdose_distill.llm.settings import ModelSettings

hosts = set()
def watch(event, arguments):
    if event == "socket.getaddrinfo":
        hosts.add(arguments[0])
        assert arguments[0] == "127.0.0.1"
sys.addaudithook(watch)

with LLMClient(ModelSettings("llama-3-8b", sys.argv[1])) as llm:
    assert "litellm" not in sys.modules
    llm.complete([{"role": "user", "content": "first"}], max_tokens=5)
    try:
        llm.complete([{"role": "user", "content": "second"}], max_tokens=5)
    except ProviderDown:
        print(hosts)
"""
    (tmp_path / ".env").write_text("OPENAI_API_KEY=from-a-stray-file")
    prefixes = ("LITELLM", "OPENAI")
    environment = {k: v for k, v in os.environ.items() if not k.startswith(prefixes)}
    with ScriptedServer(lambda r: "ok" if "first" in str(r) else Scripted(status=401)) as server:
        done = subprocess.run(
            [sys.executable, "-c", program, server.url],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
        )
    assert (done.stdout, done.stderr) == ("{'127.0.0.1'}\n", "")
    assert "stray" not in str(server.headers)
