"""Real processes and real files: writers at once, kills, a full disk, and damage."""

import random
import resource
import signal
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from memdose_distill.library import decisions
from memdose_distill.library.mining import mine
from memdose_distill.library.packing import pack_library
from memdose_distill.library.store import Store
from memdose_dosing.errors import InputError
from tests.support.library import about, advice, seat_record, seat_run, take_in, write_runs

ROOT = Path(__file__).parents[2]
WRITER = """
import sys
from memdose_distill.library.store import Store
from memdose_distill.library.mining import mine
from tests.support.library import seat_run, take_in

folder, name, count = sys.argv[1:]
with Store.open(folder, create=True) as store:
    for n in range(int(count)):
        mine(store, [seat_run(f"{name}{n}")])
        take_in(store, f"Call {name}_{n}.")
        print(n, flush=True)
"""


def writer(folder, name, count):
    command = [sys.executable, "-c", WRITER, str(folder), name, str(count)]
    return subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE)


def assert_whole(store):
    book = store.snapshot()
    mined = [entry.guideline for entry in book.entries.values() if entry.rule]
    supports = [guideline.support for guideline in mined if guideline.kind != "example"]
    assert supports == ([len(book.sources)] if book.sources else [])


@pytest.mark.slow
def test_two_writers_and_a_reader_lose_nothing(tmp_path):
    folder = tmp_path / "new"
    with writer(folder, "left", 10) as left, writer(folder, "right", 10) as right:
        left.stdout.readline()
        with Store.open(folder) as store:
            while left.poll() is None or right.poll() is None:
                assert_whole(store)
                time.sleep(0.02)
            assert (left.returncode, right.returncode) == (0, 0)
            assert (len(advice(store)), about(store, "book_seat").support) == (21, 20)


def test_threads_share_a_store(store):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: take_in(store, f"Call tool_{n}."), range(12)))
    assert len(store.guidelines()) == store.version == 12


def test_a_reader_does_not_wait_for_a_writer(store):
    mine(store, [seat_run("a")])
    with store.database.writing() as connection, Store.open(store.folder) as reader:
        connection.execute("DELETE FROM entries")
        assert pack_library(reader).select("book a seat with book_seat", dose="curated").retrieved


@pytest.mark.slow
def test_kills_lose_nothing_and_count_nothing_twice(tmp_path):
    folder, chance, finished = tmp_path / "killed", random.Random(0), 0
    for _ in range(3):
        with writer(folder, "job", 1000) as process:
            for _ in range(finished + 1):
                process.stdout.readline()
            finished += 1
            time.sleep(chance.uniform(0, 0.05))
            process.kill()
        with Store.open(folder) as store:
            store.database.check()
            assert_whole(store)
            assert about(store, "book_seat").support >= finished
            count = len(store.snapshot().sources) + 2
    for each in (folder, tmp_path / "unbroken"):
        with writer(each, "job", count) as process:
            assert process.wait() == 0
    with Store.open(folder) as killed, Store.open(tmp_path / "unbroken") as unbroken:
        assert killed.guidelines() == unbroken.guidelines()


@pytest.mark.slow
def test_a_full_disk_leaves_the_last_version_whole(store, tmp_path):
    mine(store, [seat_run("a")])
    before = store.guidelines()
    log = write_runs(
        tmp_path / "big.jsonl", [seat_record(f"t{n}", asked="word " * 4000) for n in range(40)]
    )

    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))

    command = [sys.executable, "-m", "memdose", "mine", log, "--library", store.folder]
    full = subprocess.run(command, preexec_fn=limit_file_size, capture_output=True, text=True)
    assert full.returncode == 1 and "free space" in full.stderr.splitlines()[-1]
    store.database.check()
    assert store.guidelines() == before
    subprocess.run(command, check=True, capture_output=True)
    assert about(store, "book_seat").support == 41


DAMAGE = {
    "two bytes cut off": lambda data: data[:-2],
    "half gone": lambda data: data[: len(data) // 8192 * 4096],
    "empty": lambda data: b"",
    "not a database": lambda data: b"x" * len(data),
    "a page overwritten": lambda data: data[:8192] + b"\xff" * 4096 + data[12288:],
    "a record garbled": lambda data: data.replace(b'"lessons":[', b'"lessons"?['),
    "a field garbled": lambda data: data.replace(b'"lessons":[', b'"lessonz":['),
    "a newer format": lambda data: data[:60] + (99).to_bytes(4) + data[64:],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_or_newer_library_is_reported_and_left_untouched(store, damage):
    mine(store, [seat_run("a")])
    store.close()
    file = store.folder / "library.db"
    file.write_bytes(damaged := DAMAGE[damage](file.read_bytes()))
    for act in (lambda s: mine(s, [seat_run("b")]), lambda s: decisions.pin(s, "a")):
        with pytest.raises(InputError, match="left untouched"), Store.open(store.folder, True) as s:
            act(s)
        assert file.read_bytes() == damaged


def test_another_programs_database_is_left_untouched(tmp_path):
    with closing(sqlite3.connect(tmp_path / "library.db")) as connection:
        connection.execute("CREATE TABLE books (title)")
    before = (tmp_path / "library.db").read_bytes()
    with pytest.raises(InputError, match="not a memdose library"):
        Store.open(tmp_path, create=True)
    assert (tmp_path / "library.db").read_bytes() == before
