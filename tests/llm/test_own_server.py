"""A `local/` model on a llama.cpp server that the user started."""

import socket

import pytest

import memdose
from memdose_distill.llm.local import serve

pytestmark = pytest.mark.slow

MODEL = "local/HuggingFaceTB/SmolLM2-135M-Instruct"


def test_a_running_server_is_used_only_for_the_model_and_context_that_it_has(monkeypatch, tmp_path):
    (tmp_path / "other.gguf").touch()
    with serve(MODEL, 512) as theirs:
        for address in (theirs.api_base, theirs.api_base.removesuffix("v1")):
            monkeypatch.setenv("MEMDOSE_LLAMA_SERVER", address)
            with serve(MODEL, 512) as used:
                assert used == theirs
        for name, context in ((f"local/{tmp_path}/other.gguf", 512), (MODEL, 4096)):
            refusal = pytest.raises(memdose.InputError, match=r"135M.* of 512 .*llama-server")
            with refusal, serve(name, context):
                pass


def test_an_address_with_no_server_is_named(monkeypatch, tmp_path):
    (tmp_path / "m.gguf").touch()
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        monkeypatch.setenv("MEMDOSE_LLAMA_SERVER", f"http://127.0.0.1:{ours.getsockname()[1]}")
        refusal = pytest.raises(memdose.InputError, match=r"MEMDOSE_LLAMA_SERVER is .*m\.gguf")
        with refusal, serve(f"local/{tmp_path}/m.gguf"):
            pass
