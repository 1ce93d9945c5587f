"""Files are written in one step, and a killed writer leaves nothing for good."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from memdose_dosing.exporters.export import export
from memdose_dosing.pack import build_pack
from memdose_dosing.records import Guideline
from memdose_dosing.storage import write_atomically

KILLED = """
import os, pathlib, sys
from memdose_dosing.storage import write_atomically
os.fsync = lambda descriptor: os._exit(9)
write_atomically(pathlib.Path(sys.argv[1]), b"half")
"""


@pytest.mark.parametrize("before", [None, b"old", b"new"])
def test_a_private_file_is_its_owners_alone(tmp_path, before):
    file = tmp_path / "report.html"
    if before:
        file.write_bytes(before)
        file.chmod(0o664)
    write_atomically(file, b"new", private=True)
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (b"new", 0o600)


@pytest.mark.parametrize(("format", "name"), [("pack", "pack.json"), ("agents-md", "AGENTS.md")])
def test_an_export_clears_up_after_a_killed_one_though_it_has_nothing_to_write(
    tmp_path, format, name
):
    pack = build_pack([Guideline(id="a", text="Lint first.", pinned=True)], embedder=None)
    export(pack, format, tmp_path)
    subprocess.run([sys.executable, "-c", KILLED, tmp_path / name], check=False)
    assert len(list(tmp_path.iterdir())) == 2
    assert export(pack, format, tmp_path).changed == []
    assert list(tmp_path.iterdir()) == [tmp_path / name]


def test_writers_in_one_folder_all_finish(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: write_atomically(tmp_path / str(n), b"%d" % n), range(60)))
    assert {f.name: f.read_text() for f in tmp_path.iterdir()} == {
        f"{n}": f"{n}" for n in range(60)
    }
