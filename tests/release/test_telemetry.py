"""The docs promise no network, and onnxruntime decides on its telemetry as it is imported."""

import os
import subprocess
import sys

import pytest

from tests.release.observing import HERE, ROOT

# It leaves before the import runs, so that no test ever starts the telemetry.
WATCH = """
import os, sys

def watch(event, details):
    if event == "import" and details[0].partition(".")[0] == "onnxruntime":
        print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
        os._exit(0)

sys.addaudithook(watch)
import memdose
"""
SELECT = f"memdose.load_pack({str(HERE / 'ff5a7db/pack.json')!r}).select('Refund my order')"
MINE = f"memdose.mine({str(ROOT / 'data/sample-runs.jsonl')!r}); {SELECT}"


@pytest.mark.parametrize(
    ("work", "chosen", "wanted"),
    [
        pytest.param(SELECT, None, "1", id="selecting"),
        pytest.param(SELECT, "0", "0", id="chosen"),
        pytest.param(MINE, None, "1", id="mining", marks=pytest.mark.slow),
    ],
)
def test_telemetry_is_off_before_the_import_unless_the_user_chose(tmp_path, work, chosen, wanted):
    unset = ("ORT_DISABLE_TELEMETRY", "MEMDOSE_EMBEDDER", "MEMDOSE_LIBRARY")
    variables = {name: value for name, value in os.environ.items() if name not in unset}
    if chosen:
        variables["ORT_DISABLE_TELEMETRY"] = chosen
    command = [sys.executable, "-c", WATCH + work]
    seen = subprocess.check_output(command, cwd=tmp_path, env=variables, text=True)
    assert seen.strip() == wanted
