import json
import random
import re
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import memdose
from tests.support.model_server import ScriptedServer, prompt_text

ROLES = {"u": "user", "a": "assistant", "t": "tool"}
PORT = ["u: Use port 8080 for the API, because 80 needs root.", "a: Noted: port 8080."]
MOVED = ["u: Actually, move the API to port 9090, since Jenkins has the other.", "a: Done."]


def said(*lines):
    return [{"role": ROLES[line[0]], "content": line[3:]} for line in lines]


def ledger_of(*lines):
    ledger = memdose.Ledger()
    ledger.add(said(*lines))
    return ledger


@pytest.fixture
def words_only(monkeypatch):
    monkeypatch.setenv("MEMDOSE_EMBEDDER", "none")


@pytest.fixture(params=["", "none"], ids=["embeddings", "words"])
def either_embedder(request, monkeypatch):
    monkeypatch.setenv("MEMDOSE_EMBEDDER", request.param)


def texts(recall):
    return [entry.text for entry in sorted(recall.entries, key=lambda entry: entry.id)]


def test_it_recalls_what_applies_in_time_order(either_embedder):
    ledger = ledger_of(PORT[0], "u: Write the release notes for the spring launch.", MOVED[0])
    assert ledger.recall("Which port did we choose?").text.splitlines() == [
        f"[turn 1, user] {PORT[0][3:]}",
        f"[turn 3, user] {MOVED[0][3:]}",
    ]
    assert ledger.recall("How long should pasta boil?").text == ""


CHORES = [f"u: Please tidy up the comments in module number {n} today." for n in range(8)]


@pytest.mark.parametrize(
    ("first", "later", "query"),
    [
        ("Use Postgres for the database.", "Postgres is out; SQLite is enough here.", "database"),
        ("use yarn as package manager", "forget yarn, pnpm is what we want now", "package manager"),
        ("Use tabs for indentation.", "The team prefers spaces for indentation.", "indentation"),
        ("Set MAX_WORKERS to 4.", "We have more cores, so bump MAX_WORKERS to 16.", "MAX_WORKERS"),
        ("Der Mailserver nutzt Port 587.", "587 ist gesperrt, nimm bitte lieber 2525.", "Port"),
    ],
)
def test_an_overturned_decision_never_comes_back_alone(first, later, query, either_embedder):
    ledger = ledger_of(f"u: {first}", *CHORES, f"u: {later}", *CHORES[:2])
    both = ledger.recall(query)
    assert texts(both) == [first, later]
    assert ledger.recall(query, both.tokens).text == both.text
    short = ledger.recall(query, both.tokens - 1)
    assert (texts(short), short.left_out) == ([later], 1)


@pytest.mark.parametrize("seed", range(25))
def test_a_chain_of_reversals_is_never_cut_at_its_end(seed, words_only):
    """Only the first message names the subject. Each later one names the value that it drops."""
    rng = random.Random(seed)
    names = iter(rng.sample([f"{a}{b}ix" for a in "BDKLMNPRTVZ" for b in ("al", "or", "um")], 30))
    reversals = [
        "{old} is out; {new} is enough here.",
        "Legal will not sign off on {old}, so it has to be {new}.",
        "After the outage last night we are leaving {old} for {new}.",
    ]
    chains, timed = {}, [(rng.random(), line) for line in rng.choices(CHORES, k=30)]
    for subject in ("database", "queue", "compiler", "font"):
        values = [next(names) for _ in range(rng.randint(2, 5))]
        chain = chains[subject] = [f"Use {values[0]} for the {subject}."]
        chain += [rng.choice(reversals).format(old=a, new=b) for a, b in pairwise(values)]
        timed += zip(sorted(rng.random() for _ in chain), (f"u: {x}" for x in chain), strict=True)
        timed += [(rng.random(), f"t: {values[0]} answered in {n} ms") for n in range(20)]
    ledger = ledger_of(*(line for _, line in sorted(timed)))
    for subject, chain in chains.items():
        assert set(chain) <= set(texts(ledger.recall(f"Which {subject}?", 1000)))
        for tokens in range(0, 150, 7):
            recall = ledger.recall(f"Which {subject}?", tokens)
            found = [text for text in texts(recall) if text in chain]
            assert found == chain[len(chain) - len(found) :]
            assert recall.tokens <= tokens


def test_the_agents_chatter_does_not_bury_the_users_reversal(words_only):
    chatter = [f"a: Postgres step {n} is finished." for n in range(450)]
    reversal = "Postgres is out; SQLite is enough here."
    ledger = ledger_of("u: Use Postgres for the database.", *CHORES, f"u: {reversal}", *chatter)
    assert reversal in ledger.recall("Which database?", 60).text


def test_chance_overlaps_in_a_long_conversation_do_not_push_out_the_match(words_only):
    rng = random.Random(0)
    words = [f"w{a}{b}o" for a in "bcdfghjklmnpqrstvxz" for b in "bcdfghjklmnpqrstvxz"]
    lines = [" ".join(rng.sample(words, rng.randint(7, 12))) for _ in range(600)]
    ledger = ledger_of(*(f"{rng.choice('ua')}: {line}" for line in lines))
    assert all(line in texts(ledger.recall(line)) for line in lines[:20])


def test_a_reversal_in_other_words_is_linked_by_meaning():
    later = "On reflection, customers should get their bills every quarter."
    ledger = ledger_of("u: Send invoices to clients monthly.", *CHORES, f"u: {later}")
    assert texts(ledger.recall("When do we send invoices?"))[-1] == later


def test_a_short_reply_comes_with_what_it_answers(words_only):
    ledger = ledger_of("u: The preview listens on 8080.", "a: Done.", "u: Make that 9090.")
    assert ledger.recall("preview").text.endswith("Make that 9090.")
    ledger = ledger_of("a: Should I delete the backups?", "u: No.")
    assert ledger.recall("backups").text.endswith("[on: Should I delete the backups?] No.")


def test_look_alikes_stay_apart(words_only):
    ports = {"billing": 4001, "search": 4002, "mail": 4003}
    ledger = ledger_of(*(f"u: From now on, use port {p} for {name}." for name, p in ports.items()))
    for name, port in ports.items():
        assert re.findall(r"400\d", ledger.recall(f"The port for {name}?").text) == [str(port)]


def test_a_list_item_keeps_its_heading(words_only):
    ledger = ledger_of("u: Never touch these:\n- the migrations\n- the lock file")
    assert "[on: Never touch these:] the lock file" in ledger.recall("lock file").text


def test_asking_for_a_kind_lists_the_users_latest_words(words_only):
    ledger = ledger_of(PORT[0], "a: I have read the code.", *MOVED)
    assert texts(ledger.recall("What did we decide?")) == [PORT[0][3:], MOVED[0][3:]]
    assert texts(ledger.recall("What are the constraints?", 25)) == [MOVED[0][3:]]


def test_an_identifier_is_found_exactly_or_not_at_all():
    output = "\n".join(f"ERR_44{n}: lease {n} expired" for n in range(10, 99))
    ledger = ledger_of("u: Read the log.", f"t: {output}", "a: ERR_4417 is harmless.")
    assert ledger.recall("What is ERR_4471?").text.endswith("] ERR_4471: lease 71 expired")
    assert ledger.recall("What is ERR_9999?").text == ""


def test_every_way_of_passing_the_history_gives_the_same_ledger(words_only):
    lines = [*PORT, *(f"{'ua'[n % 2]}: The size of part_{n} is {n}00." for n in range(12)), *MOVED]
    history = [{"role": "system", "content": "Never lie."}, *said(*lines)]
    expected = ledger_of(*lines).entries
    for window in (2, 5, 100):
        ledger = memdose.Ledger()
        for end in range(3, len(history) + 1, 2):
            batch = history[max(end - window, 0) : end]
            ledger.add(batch)
            assert ledger.add(batch) == 0
        assert ledger.add(history) == ledger.add(said(*PORT)) == 0
        assert ledger.entries == expected


def test_a_decision_made_again_in_the_same_words_holds_again(words_only):
    ledger, history = memdose.Ledger(), []
    for turn in (PORT, MOVED, PORT):
        history += said(*turn)
        ledger.add(history)
    assert ledger.recall("API port").text.count(f"[turn 3, user] {PORT[0][3:]}") == 1
    assert max(entry.turn for entry in ledger.recall("API port").entries) == 3


def test_its_own_recall_is_not_taken_for_something_said(words_only):
    ledger = ledger_of(*PORT)
    old = ledger.recall("API port").text
    ledger.add(said(*MOVED))
    assert ledger.add(said(f"u: {old}\n\nWhat next?")) == 1
    assert ledger.entries[-1].text == "What next?"


def test_anthropic_blocks_and_bad_messages(words_only):
    ledger = memdose.Ledger()
    result = {"type": "tool_result", "tool_use_id": "1", "content": "E_DISK_FULL on node 7"}
    ledger.add([{"role": "user", "content": [result]}])
    assert ledger.recall("E_DISK_FULL").entries[0].speaker == "tool"
    for bad in ("Use port 1.", [*said(*PORT), 7], [{"content": "x"}]):
        with pytest.raises(memdose.InputError):
            ledger.add(bad)
    assert len(ledger.entries) == 1


WORDS = re.split(" ", "use port 80 API to for never instead, yes ? . \n - `a_b` and not it : ```")
TEXTS = st.lists(st.sampled_from(WORDS), max_size=14).map(" ".join) | st.text(max_size=30)


@pytest.mark.slow
@given(st.lists(st.tuples(st.sampled_from("uat"), TEXTS), max_size=8), TEXTS, st.integers(0, 60))
def test_any_conversation_is_kept_once_and_recalled_within_the_limit(lines, query, tokens):
    messages, ledger = said(*map(": ".join, lines)), memdose.Ledger()
    ledger.add(messages)
    assert ledger.add(messages) == 0
    assert ledger.recall(query, tokens).tokens <= tokens


def test_threads_and_two_ledgers_on_one_file_lose_nothing(tmp_path, words_only):
    ledgers = [memdose.Ledger(tmp_path / "l.db") for _ in range(2)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: ledgers[n % 2].add(said(f"u: Set key_{n} to {n}.")), range(12)))
    assert len(ledgers[0].entries) == 12
    assert ledgers[0].entries == ledgers[1].entries


def test_it_survives_a_kill_and_imports_nothing_heavy(tmp_path, words_only):
    script = f"""
import memdose, os, sys
ledger = memdose.Ledger("l.db")
ledger.add({said(*PORT, "a: Should we move the API to port 9090?")})
ledger.recall("port")
print(*sys.modules, flush=True)
os.kill(os.getpid(), 9)"""
    run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert run.returncode == -9
    assert not re.search(rb"\b(litellm|dspy|pandas|sklearn|scipy|detect_secrets)\b", run.stdout)
    with memdose.Ledger(tmp_path / "l.db") as ledger:
        assert ledger.add(said(*PORT)) == 0
        ledger.add(said("u: Yes."))
        assert ledger.recall("API port").text.endswith("9090?] Yes.")


def copy_of_format_1(folder):
    return Path(shutil.copy(Path(__file__).with_name("ledger-format-1.db"), folder))


def test_format_1_opens_whole_and_can_be_continued(tmp_path):
    path = copy_of_format_1(tmp_path)
    with memdose.Ledger(path) as ledger:
        assert [(e.turn, e.speaker, e.kind, e.text, e.superseded_by) for e in ledger.entries] == [
            (1, "user", "decision", PORT[0][3:], 2),
            (1, "agent", "finding", PORT[1][3:], 2),
            (2, "user", "decision", MOVED[0][3:], None),
            (2, "agent", "question", "Should we add a cache?", None),
        ]
        assert "8080" not in ledger.recall("Which port did we choose?", history=False).text
        assert ledger.add(said(*PORT)) == 0
        ledger.add(said("u: Yes."))
        entries = ledger.entries
    assert (entries[-1].turn, entries[-1].context) == (3, "Should we add a cache?")
    assert memdose.Ledger(path).entries == entries


def test_only_the_owner_can_read_a_ledger(tmp_path, words_only):
    old, new = copy_of_format_1(tmp_path), tmp_path / "a/b/l.db"
    old.chmod(0o644)
    for path in (old, new):
        memdose.Ledger(path).close()
    assert [p.stat().st_mode & 0o077 for p in (old, new, *new.parents[:2])] == [0] * 4


def test_other_files_are_left_alone(tmp_path):
    path = copy_of_format_1(tmp_path)
    sqlite3.connect(path).execute("PRAGMA user_version = 99")
    sqlite3.connect(tmp_path / "other.db").execute("CREATE TABLE t (a)")
    (tmp_path / "notes.txt").write_text("mine " * 100)
    for file in list(tmp_path.iterdir()):
        content = file.read_bytes()
        with pytest.raises(memdose.InputError, match=file.name):
            memdose.Ledger(file)
        assert file.read_bytes() == content


@pytest.mark.slow
def test_a_scripted_teacher_relabels_but_cannot_invent_or_see_secrets(words_only):
    secret = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"

    def reply(request):
        assert secret not in prompt_text(request)
        replaces = 0 if "belongs" in prompt_text(request) else 41
        item = {"number": 0, "kind": "decision", "replaces": replaces, "text": "Invented."}
        return json.dumps({"items": [item, {"number": 9, "kind": "constraint"}]})

    lines = [
        f"u: Invoices live with Oracle, token {secret}.",
        "u: Snowflake is where that belongs.",
    ]
    with (
        ScriptedServer(reply) as server,
        memdose.Ledger(model="openai/scripted", api_base=server.url) as ledger,
    ):
        ledger.add(said(*lines))
        assert [entry.text for entry in ledger.entries] == [line[3:] for line in lines]
        old, new = ledger.recall("Where do invoices live?").text.splitlines()
        assert "superseded" in old and new.endswith("that belongs.")
        assert ledger.recall("Where do invoices live?", history=False).text == new
