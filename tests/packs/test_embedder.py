"""The embedding model inside other people's processes."""

import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from memdose_dosing.retrieval.embedder import MODEL, model_file
from tests.packs.examples import PAYMENT_TASK

pytestmark = pytest.mark.slow

TELEMETRY = "ORT_DISABLE_TELEMETRY"
SELECT = "print(*pack.select(TASK, 'weak').retrieved, 'onnxruntime' in sys.modules)"


def run(pack_file, script=SELECT, **env):
    start = (
        f"import os, sys, memdose\npack, TASK = memdose.load_pack(sys.argv[1]), {PAYMENT_TASK!r}\n"
    )
    inherited = {k: v for k, v in os.environ.items() if k not in ("HF_HUB_OFFLINE", TELEMETRY)}
    done = subprocess.run(
        [sys.executable, "-c", start + script, pack_file],
        env=inherited | {name: str(value) for name, value in env.items()},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip(), done.stderr


@contextmanager
def hub(fault=None):
    """Serves the real model's files, or hangs at the step that `fault` names."""
    closing, asked = threading.Event(), []
    files = {
        f"/{MODEL}/resolve/main/{name}": model_file(MODEL, name)
        for name in ("tokenizer.json", "onnx/model.onnx")
    }

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            if fault == "answer":
                closing.wait()
                return
            self.send_response(200)
            self.send_header("X-Repo-Commit", "c" * 40)
            self.send_header("ETag", f'"{files[self.path].name}"')
            self.send_header("Content-Length", str(files[self.path].stat().st_size))
            self.end_headers()

        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Length", str(files[self.path].stat().st_size))
            self.end_headers()
            self.wfile.write(files[self.path].read_bytes()[: 100 if fault else None])
            if fault:
                closing.wait()

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", asked
        finally:
            closing.set()
            server.shutdown()


def test_a_download_lands_where_the_hubs_own_library_finds_it(pack_file, tmp_path):
    from huggingface_hub import try_to_load_from_cache

    with hub() as (url, asked):
        for _ in "ab":
            found, warning = run(pack_file, HF_HUB_CACHE=tmp_path, HF_ENDPOINT=url)
            assert (found, "words alone" in warning) == ("payment True", False)
    assert len(asked) == 4  # for each file, whether the hub answers and then the download
    assert try_to_load_from_cache(MODEL, "onnx/model.onnx", tmp_path)


@pytest.mark.parametrize("fault", ["answer", "download"])
def test_a_hub_that_hangs_is_asked_by_no_later_process(pack_file, tmp_path, fault):
    with hub(fault) as (url, asked):
        for _ in "ab":
            asked.clear()
            found, warning = run(
                pack_file, HF_HUB_CACHE=tmp_path, HF_ENDPOINT=url, HF_HUB_DOWNLOAD_TIMEOUT=1
            )
            assert found.endswith("False")
            assert "words alone" in warning
    assert not asked
    assert not list(tmp_path.rglob("tokenizer.json"))


def test_a_cache_that_cannot_be_written_is_named_as_the_cause(pack_file):
    with hub() as (url, asked):
        _, warning = run(pack_file, HF_HUB_CACHE=pack_file / "below-a-file", HF_ENDPOINT=url)
    assert "cannot be written" in warning
    assert "online" not in warning
    assert not asked


def test_without_its_own_cache_the_model_gives_the_same_bits(pack_file):
    script = (
        "from memdose_dosing.retrieval.embedder import load_embedder\n"
        "print(load_embedder().embed([TASK]).tobytes().hex())"
    )
    assert run(pack_file, script, MEMDOSE_CACHE=pack_file / "x") == run(pack_file, script)


def test_a_selection_stores_no_telemetry_and_imports_no_downloader(pack_file, tmp_path):
    (home := tmp_path / "home").mkdir()
    places = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME", "TMPDIR"), home)
    places |= {"HF_HUB_CACHE": model_file(MODEL, "tokenizer.json").parents[3]}
    script = f"{SELECT}\nassert 'httpx' not in sys.modules"
    assert run(pack_file, script, MEMDOSE_CACHE=pack_file / "x", **places)[0] == "payment True"
    assert not list(home.iterdir())


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
@pytest.mark.parametrize("wait", ["first.wait()", "time.sleep(0.05)"])
def test_workers_forked_after_or_during_a_selection_run_and_exit(pack_file, wait):
    script = f"""
import signal, threading, time
first, stop = threading.Event(), threading.Event()
def keep_selecting():
    while not stop.is_set():
        pack.select(f"{{TASK}} {{time.time()}}")
        first.set()
thread = threading.Thread(target=keep_selecting)
thread.start()
{wait}
for _ in range(8):
    if not (child := os.fork()):
        signal.alarm(60)
        sys.exit(pack.select(TASK).retrieved != ("payment",))
    print(os.waitpid(child, 0)[1], end="", flush=True)
stop.set()
"""
    assert run(pack_file, script)[0] == "0" * 8
