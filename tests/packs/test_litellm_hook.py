"""Real clients, through a real LiteLLM proxy on loopback, to a scripted server."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import httpx
import openai
import pytest

from memdose_distill.library.store import Store
from memdose_dosing.pack import build_pack
from memdose_dosing.pack_file import write_pack
from tests.packs.dialects import chat, written
from tests.packs.examples import BRAKE, GUIDELINES, MINED_SINCE, PAYMENT_TASK, prescribe
from tests.support.model_server import Scripted, ScriptedServer, prompt_text

FETCHED_AT_START = (
    "MODEL_COST_MAP ANTHROPIC_BETA_HEADERS BLOG_POSTS POLICY_TEMPLATES AUTOROUTER_PRESETS"
)
KEY = "sk-only-for-this-test-0123456789"
MESSAGES = [{"role": "system", "content": "Be kind."}, {"role": "user", "content": PAYMENT_TASK}]


def reply(request):
    if request["model"].startswith("claude"):
        usage = {"input_tokens": 1, "output_tokens": 1}
        body = {"id": "1", "type": "message", "role": "assistant", "model": request["model"]}
        body |= {"content": [{"type": "text", "text": "Done."}], "stop_reason": "end_turn"}
        return Scripted(body=json.dumps(body | {"usage": usage}))
    if "input" in request:
        text = {"type": "output_text", "text": "Done.", "annotations": []}
        output = {"type": "message", "id": "1", "role": "assistant", "status": "completed"}
        body = {"id": "1", "object": "response", "created_at": 0, "model": request["model"]}
        body |= {"status": "completed", "output": [output | {"content": [text]}]}
        usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
        return Scripted(body=json.dumps(body | {"usage": usage}))
    if not request.get("stream"):
        return Scripted("Done.", status=400 if request["model"] == "broken" else 200)
    head = {"id": "1", "object": "chat.completion.chunk", "created": 0, "model": request["model"]}
    chunks = [
        head | {"choices": [{"index": 0, "delta": {"content": text}, "finish_reason": end}]}
        for text, end in (("Do", None), ("ne.", None), ("", "stop"))
    ]
    events = "".join(f"data: {data}\n\n" for data in (*map(json.dumps, chunks), "[DONE]"))
    return Scripted(body=events, headers={"Content-Type": "text/event-stream"})


def eventually(check, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return result


@pytest.fixture(scope="module")
def proxy(pack, tmp_path_factory):
    folder = tmp_path_factory.mktemp("proxy")
    write_pack(pack, folder / "pack.json")
    Store.open(folder / "library", create=True).close()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with ScriptedServer(reply) as server, (folder / "log").open("w") as log:
        models = {"small": "openai/weak", "large": "openai/strong", "broken": "openai/broken"}
        models |= {"claude": "anthropic/claude-new", "strong": "hosted_vllm/deployment-7"}
        access = {"api_base": server.url, "api_key": KEY}
        config = {
            "model_list": [
                {"model_name": alias, "litellm_params": {"model": model, **access}}
                for alias, model in models.items()
            ],
            "litellm_settings": {
                "callbacks": "memdose.litellm_hook.hook",
                "disable_hf_tokenizer_download": True,
            },
            "router_settings": {"num_retries": 0, "fallbacks": [{"broken": ["large"]}]},
            "general_settings": {"master_key": KEY},
        }
        (folder / "config.yaml").write_text(json.dumps(config))
        env = os.environ | {"MEMDOSE_PACK": "pack.json", "MEMDOSE_RECORD": "library"}
        env |= {"LITELLM_MODE": "PRODUCTION", "HF_HUB_OFFLINE": "1"}
        env |= {f"LITELLM_LOCAL_{name}": "True" for name in FETCHED_AT_START.split()}
        env.pop("DATABASE_URL", None)
        command = [Path(sys.executable).with_name("litellm"), "--config", "config.yaml"]
        command += ["--host", "127.0.0.1", "--port", str(port)]
        process = subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log)

        def listening():
            assert process.poll() is None, (folder / "log").read_text()
            return "Uvicorn running" in (folder / "log").read_text()

        try:
            eventually(listening, 300)
            url = f"http://127.0.0.1:{port}/v1"
            with openai.OpenAI(base_url=url, api_key=KEY, max_retries=0) as client:
                yield SimpleNamespace(client=client, url=url, sent=server.requests, folder=folder)
        finally:
            process.kill()
            process.wait()


def ask(proxy, model, messages=MESSAGES, stream=False):
    answer = proxy.client.chat.completions.create(model=model, messages=messages, stream=stream)
    if stream:
        return "".join(chunk.choices[0].delta.content or "" for chunk in answer if chunk.choices)
    return answer.choices[0].message.content


def recorded(proxy, task, steps):
    def runs():
        with Store.open(proxy.folder / "library") as store:
            found = [run for run in store.runs() if task in run.task]
        return found if any(len(run.steps) == steps for run in found) else []

    return eventually(runs)


@pytest.mark.parametrize("stream", [False, True])
def test_two_models_get_different_doses(proxy, pack, stream):
    for alias, model in (("small", "weak"), ("large", "strong")):
        assert ask(proxy, alias, stream=stream) == "Done."
        assert proxy.sent[-1]["messages"] == pack.apply(MESSAGES, model)
    assert [GUIDELINES[-1].text in prompt_text(sent) for sent in proxy.sent[-2:]] == [False, True]


@pytest.mark.parametrize("alias", ["broken", "strong"])
def test_a_fallback_and_a_calibrated_alias_get_their_own_dose(proxy, pack, alias):
    ask(proxy, alias)
    assert proxy.sent[-1]["messages"] == pack.apply(MESSAGES, "strong")


@pytest.mark.parametrize("alias", ["claude", "strong"])
def test_an_anthropic_request(proxy, pack, alias):
    task = f"{PAYMENT_TASK} ({alias})"
    body = {"system": "Be kind.", "messages": [{"role": "user", "content": task}], "max_tokens": 9}
    url, headers = f"{proxy.url}/messages", {"x-api-key": KEY}
    httpx.post(url, json=body | {"model": alias}, headers=headers, timeout=90).raise_for_status()
    sent, chosen = json.dumps(proxy.sent[-1]), pack.select(task, alias)
    assert sent.count(json.dumps(chosen.core_text)[1:-1]) == sent.count("book_trip") == 1
    assert sent.count("cache_control") == (alias == "claude")
    (run,) = recorded(proxy, task, 2)
    assert (run.instructions.strip(), run.task) == ("Be kind.", task)


def test_a_responses_request(proxy, pack):
    task = f"{PAYMENT_TASK} (responses)"
    proxy.client.responses.create(model="small", instructions="Be kind.", input=task)
    chosen = pack.select(task, "weak")
    assert proxy.sent[-1]["instructions"] == f"Be kind.\n\n{chosen.core_text}"
    assert proxy.sent[-1]["input"][0]["content"] == f"{chosen.retrieved_text}\n\n{task}"
    (run,) = recorded(proxy, task, 2)
    assert (run.instructions, run.task, run.steps[-1].text) == ("Be kind.", task, "Done.")


def test_a_conversation_is_recorded_as_one_run_without_its_dose(proxy):
    messages = [MESSAGES[0], {"role": "user", "content": "Wake me up at seven."}]
    ask(proxy, "small", messages, stream=True)
    recorded(proxy, "Wake me", 2)
    messages += [{"role": "assistant", "content": "Done."}, {"role": "user", "content": "Thanks."}]
    ask(proxy, "small", messages)
    (run,) = recorded(proxy, "Wake me", 4)
    assert [step.text for step in run.steps] == [
        "Wake me up at seven.",
        "Done.",
        "Thanks.",
        "Done.",
    ]
    assert (run.instructions, run.success) == ("Be kind.", None)


def test_with_a_damaged_pack_requests_go_through_undosed_until_it_is_replaced(proxy, pack):
    (proxy.folder / "pack.json").write_text("{")
    try:
        assert ask(proxy, "large") == "Done."
        assert proxy.sent[-1]["messages"] == MESSAGES
        assert "undosed: pack.json is damaged" in (proxy.folder / "log").read_text()
    finally:
        write_pack(pack, proxy.folder / "pack.json")
    ask(proxy, "large")
    assert proxy.sent[-1]["messages"] == pack.apply(MESSAGES, "strong")


def test_a_conversation_keeps_the_pack_that_it_began_with(proxy, pack):
    """Anthropic, "Preserved thinking": a changed earlier message voids replayed thinking."""
    messages = [MESSAGES[0], {"role": "user", "content": f"{PAYMENT_TASK} (kept)"}]
    ask(proxy, "small", messages)
    opening = proxy.sent[-1]["messages"]
    newer = build_pack(MINED_SINCE, [prescribe("weak", "curated:core=0,recall=turn", MINED_SINCE)])
    write_pack(newer, proxy.folder / "pack.json")
    try:
        later = written(chat, [("call", "start_engine", BRAKE)])
        ask(proxy, "small", messages + later)
        assert proxy.sent[-1]["messages"][:2] == opening
        assert proxy.sent[-1]["messages"][-1]["content"] == BRAKE

        fresh = [{"role": "user", "content": f"{PAYMENT_TASK} (fresh)"}, *later]
        tools = [{"type": "function", "function": {"name": "start_engine", "parameters": {}}}]
        proxy.client.chat.completions.create(model="small", messages=fresh, tools=tools)
        task, _, result = proxy.sent[-1]["messages"]
        assert task == fresh[0]  # this agent cannot book
        assert "press_brake" in result["content"]
        (run,) = recorded(proxy, "(fresh)", 3)
        assert run.steps[1].text == BRAKE
    finally:
        write_pack(pack, proxy.folder / "pack.json")
