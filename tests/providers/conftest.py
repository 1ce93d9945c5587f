import os
import socket
from contextlib import ExitStack
from dataclasses import dataclass

import pytest

from memdose_distill.llm.client import LLMClient
from memdose_distill.llm.models import load_litellm
from memdose_distill.llm.settings import ModelSettings
from tests.support.engine import practice  # noqa: F401
from tests.support.providers.base import KEY, Provider
from tests.support.teaching import QUICK, Notes

KEYS = ("ANTHROPIC", "OPENAI", "AZURE", "GEMINI", "OPENROUTER")


@dataclass
class Hosted:
    llm: LLMClient
    server: Provider
    notes: list[str]


@pytest.fixture
def serve(monkeypatch):
    """Starts a simulated provider. Keys are made up, and nothing else can be connected to."""
    for name in (*(f"{provider}_API_KEY" for provider in KEYS), "AWS_BEARER_TOKEN_BEDROCK"):
        monkeypatch.setenv(name, KEY)
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name, raising=False)
    for name in ("AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE"):
        monkeypatch.setenv(name, os.devnull)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_REGION_NAME", "us-west-2")
    ports, strays, resolve = set(), [], socket.getaddrinfo

    def only_ours(host, port, *rest, **options):
        if host != "127.0.0.1" or int(port) not in ports:
            strays.append((host, port))
            raise OSError("not one of this test's servers")
        return resolve(host, port, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_ours)
    with ExitStack() as stack:

        def start(server):
            ports.add(stack.enter_context(server)._http.server_port)
            monkeypatch.setenv("OLLAMA_API_BASE", server.api_base)
            return server

        yield start
    assert not strays


@pytest.fixture
def hosted(serve, monkeypatch):
    """A client to a simulated provider. Each test ends by checking every reply's cost."""
    litellm, figures, checked = load_litellm(), [], []
    send = litellm.completion

    def watched(**request):
        response = send(**request)
        figures.append(response._hidden_params.get("response_cost"))
        return response

    monkeypatch.setattr(litellm, "completion", watched)
    with ExitStack() as stack:

        def connect(server, name, budget=None, **settings):
            notes = Notes()
            model = ModelSettings(name, serve(server).api_base, **settings)
            llm = stack.enter_context(LLMClient(model, budget, notes, QUICK))
            record = llm._costs.record

            def compared(*arguments):
                usage = record(*arguments)
                theirs = server.usages[-1].get("cost", figures.pop() if figures else None)
                if theirs and "price" not in settings:
                    checked.append((usage.cost, theirs))
                return usage

            monkeypatch.setattr(llm._costs, "record", compared)
            return Hosted(llm, server, notes.notes)

        yield connect
    assert [ours for ours, _ in checked] == pytest.approx([theirs for _, theirs in checked])
