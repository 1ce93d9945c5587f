"""What agents leave in the inbox is stored whole, once, and without secrets."""

import random
import stat
import threading

import pytest

import memdose
from memdose.integrations.adapter import ENTRIES_BETWEEN_STORING, Adapter
from memdose.integrations.live_run import result_message
from memdose_distill.library.inbox import FOLDER
from tests.support.crowd import record_in_a_crowd
from tests.support.library import bytes_of


@pytest.fixture
def library(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return memdose.Library(tmp_path / "library")


def user(text):
    return {"role": "user", "content": text}


def reply(text):
    return {"role": "assistant", "content": text}


def call(id, tool, **arguments):
    return {"type": "tool_call", "id": id, "name": tool, "arguments": arguments}


def start(library, *opening, id="t"):
    return Adapter("test", None, library=library).start(id, opening)


def entries(library):
    return sorted((library.path / FOLDER).glob("*.json"))


def said(library):
    return [[step.text for step in run.steps] for run in library.runs()]


def wait_for_threads():
    for thread in threading.enumerate():
        if thread.name == "memdose":
            thread.join()


@pytest.mark.parametrize("seed", range(25))
@pytest.mark.slow
def test_a_conversation_is_whole_however_its_history_is_cut_and_whenever_it_is_read(library, seed):
    rng, history, expected = random.Random(seed), [], []
    for _ in range(5):
        kept = history[rng.choice([at for at, m in enumerate(history) if "role" in m] or [0]) :]
        kept = [m for m in kept[:1] if m["role"] != "tool"] + kept[1:]
        asked = user(rng.choice(["Yes.", "Go on."]))
        opening = rng.choice(
            [history, [], kept, [user("So far...") | {"harness": True}, *kept] if kept else []]
        )
        run = start(library, *opening, asked)
        history = [*history, asked]
        expected.append(asked["content"])
        for _ in range(rng.randint(0, 2)):
            id = f"c{len(history)}"
            history += [call(id, "ping"), result_message(id, "Up.")]
            run.add_response(history[-2:-1])
            run.add_result(history[-1])
            expected.append("Up.")
            if rng.random() < 0.3:
                assert said(library) == [expected]
        history.append(reply("Done."))
        run.add_response(history[-1:], tokens=3)
        expected.append("Done.")
    assert said(library) == [expected]
    assert next(library.runs()).tokens == 15


def test_entries_whose_files_outlive_their_storing_are_not_stored_again(library):
    start(library, user("Hi.")).add_response([reply("Hello.")], tokens=5)
    files = {path: path.read_bytes() for path in entries(library)}
    assert said(library) == [["Hi.", "Hello."]] and not entries(library)
    for path, content in files.items():  # as if the process had died before deleting them
        path.write_bytes(content)
    assert said(library) == [["Hi.", "Hello."]] and not entries(library)
    assert next(library.runs()).tokens == 5


def test_a_damaged_entry_is_set_aside_and_named(library, caplog):
    for id in "ab":
        start(library, user("Hi."), id=id).add_response([reply("Hello.")])
    entries(library)[1].write_text('{"kind": "mo')
    assert said(library) == [["Hi."], ["Hi.", "Hello."]]
    assert ".damaged is damaged" in caplog.text


def test_a_clock_that_goes_back_does_not_reorder_a_run(library, monkeypatch):
    ticks = iter(range(10**18, 0, -(10**9)))
    monkeypatch.setattr("time.time_ns", lambda: next(ticks))
    start(library, user("Hi.")).add_response([reply("Hello.")])
    assert said(library) == [["Hi.", "Hello."]]


@pytest.mark.parametrize("stored_between", [False, True])
def test_a_value_that_later_proves_secret_is_taken_out_of_earlier_steps(library, stored_between):
    run = start(library, user("Use tr0ub4dor3x."))
    run.add_response([call("a", "note", text="tr0ub4dor3x")])
    run.add_result(result_message("a", "Noted tr0ub4dor3x."))
    if stored_between:
        said(library)
    run.add_response([call("b", "login", password="tr0ub4dor3x")])
    run.add_result(result_message("b", "Welcome."))
    wait_for_threads()
    assert not entries(library) and b"tr0ub4dor3x" not in bytes_of(library.path)
    assert len(said(library)[0]) == 3


def test_only_the_owner_can_read_the_inbox_and_git_leaves_it_out(library):
    start(library, user("Hi.")).finish()
    modes = [
        stat.S_IMODE(path.stat().st_mode) for path in (library.path / FOLDER, *entries(library))
    ]
    assert modes == [0o700, 0o600]
    assert (library.path / FOLDER / ".gitignore").read_text() == "*\n"


def test_an_agent_keeps_its_inbox_small(library):
    run = start(library, user("Hi."))
    for _ in range(ENTRIES_BETWEEN_STORING - 1):
        run.add_response([reply("Hello.")])
    wait_for_threads()
    assert not entries(library)


def test_a_forgotten_conversation_does_not_come_back_through_the_inbox(library, cli):
    run = start(library, user("Hi."))
    run.add_response([reply("Hello.")])
    cli("forget", "t", "--library", library.path)
    run.add_response([reply("Hello again.")])
    assert said(library) == [] and not entries(library)


@pytest.mark.slow
def test_no_finished_run_is_lost_or_doubled_in_a_crowd(tmp_path):
    tally = record_in_a_crowd(tmp_path / "library", processes=3, runs=150, kills=2, lock_seconds=2)
    assert (tally.finished, tally.lost, tally.doubled, tally.agents_killed) == (150, 0, 0, 2)
    assert tally.mined == tally.finished + tally.cut_short


def test_a_library_that_a_group_shares_has_an_inbox_that_it_shares(library):
    (library.path / "library.db").chmod(0o664)
    start(library, user("Hi.")).finish()
    paths = library.path / FOLDER, *entries(library)
    assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [0o770, 0o660]
