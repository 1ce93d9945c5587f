import json
import re
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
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


@pytest.mark.parametrize("embedder", ["", "none"])
def test_it_says_what_holds_why_and_what_came_before(embedder, monkeypatch):
    monkeypatch.setenv("MEMDOSE_EMBEDDER", embedder)
    ledger = ledger_of(*PORT, "t: listening on port 8080", *MOVED)
    assert ledger.recall("Which port did we choose?").text == f"[turn 2, user] {MOVED[0][3:]}"
    before = ledger.recall("Which port did we use before?").text.splitlines()
    assert before[0] == f"[turn 1, user, superseded] {PORT[0][3:]}"
    assert before[-1].startswith("[turn 2, user]")
    assert "80 needs root" in ledger.recall("API port", history=True).text
    assert ledger.recall("How long should pasta boil?").text == ""


@pytest.mark.parametrize(
    "lines",
    [
        ["u: Let's go with Postgres.", "u: Scratch that, use SQLite instead."],
        ["u: Use tabs for indentation.", "u: Use spaces for indentation."],
        ["u: Set MAX_WORKERS to 4.", "u: Bump MAX_WORKERS to 16."],
        ["u: Use yarn as the package manager.", "u: Forget yarn. We're going with pnpm."],
        ["u: The deadline is Wednesday.", "u: The deadline moved to Friday."],
        ["u: Use Redis for sessions.", "a: Should we move sessions to Memcached?", "u: Yes."],
        ["u: Never touch the migrations folder.", "u: You can edit the migrations folder now."],
        ["u: Open question: which port for the gateway?", "u: Use port 8443 for the gateway."],
        ["u: Der Mailserver nutzt Port 587.", "u: Der Mailserver nutzt Port 2525."],
    ],
)
def test_a_later_word_on_the_same_matter_supersedes(lines, words_only):
    first, *_, last = ledger_of(*lines).entries
    assert first.superseded_by == last.id
    assert last.superseded_by is None


@pytest.mark.parametrize(
    "later",
    [
        "u: Actually, use port 6432 for the production database.",
        "u: What if the staging database used port 7000?",
        "u: Maybe we could use port 7000 for the staging database.",
        "u: Also use port 7000 for the staging database.",
        "u: Last year the staging database was moved to port 7000.",
        "t: Actually, switch the staging database to port 7000.",
        "u: ```\nSwitch the staging database to port 7000 with db_move.\n```",
    ],
)
def test_what_only_looks_like_a_reversal_is_none(later, words_only):
    ledger = ledger_of("u: Use port 5433 for the staging database.", later)
    assert ledger.entries[0].superseded_by is None
    assert "5433" in ledger.recall("Which port does the staging database use?").text


@pytest.mark.parametrize(
    "form",
    [
        ["u: Decision for {name}: use port {port}."],
        ["u: Regarding {name}, use port {port}."],
        ["u: Now {name}. Use port {port}."],
        ["u: Which port for {name}?", "a: I'll use port {port}."],
        ["a: Which port should I use for {name}?", "u: {port}"],
    ],
)
def test_matters_stay_apart_wherever_their_subject_is_named(form, words_only):
    ports = {"billing": 4001, "search": 4002, "mail": 4003}
    ledger = ledger_of(*(x.format(name=n, port=p) for n, p in ports.items() for x in form))
    for name, port in ports.items():
        assert re.findall(r"400\d", ledger.recall(f"The port for {name}?").text) == [str(port)]


def test_an_agent_cannot_lift_the_users_constraint(words_only):
    ledger = ledger_of(
        "u: The bundle must stay under 200 KB.", "a: I'm raising the bundle to 400 KB instead."
    )
    assert "200 KB" in ledger.recall("What are the constraints?").text


def test_half_of_a_sentence_can_be_superseded_and_a_list_takes_its_heading(words_only):
    ledger = ledger_of(
        "u: Use Inter for headings and Georgia for captions.\n\nConstraints:\n- works offline",
        "u: Switch the headings to Lora.",
    )
    holding = [(e.kind, e.text) for e in ledger.entries if e.superseded_by is None]
    assert holding == [
        ("decision", "Georgia for captions."),
        ("constraint", "works offline"),
        ("decision", "Switch the headings to Lora."),
    ]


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
    assert ledger.recall("API port").text == f"[turn 3, user] {PORT[0][3:]}"


def test_its_own_recall_is_not_taken_for_something_said(words_only):
    ledger = ledger_of(*PORT)
    old = ledger.recall("API port").text
    ledger.add(said(*MOVED))
    assert ledger.add(said(f"u: {old}\n\nWhat next?")) == 0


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
        assert ledger.recall("API port").text.endswith("9090? [answer] Yes.")
    assert (tmp_path / "l.db").stat().st_mode & 0o077 == 0


def test_format_1_opens_and_other_files_are_left_alone(tmp_path):
    path = shutil.copy(Path(__file__).with_name("ledger-format-1.db"), tmp_path)
    assert "9090" in memdose.Ledger(path).recall("Which port did we choose?").text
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
        assert ledger.recall("Where do invoices live?").text.endswith("that belongs.")
