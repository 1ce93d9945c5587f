"""Days of hook events, played through the installed command. The agent is scripted."""

import json

import pytest

from memdose_distill.library.store import Store
from tests.support.claude_code import Session, learning_done
from tests.support.library import bytes_of

pytestmark = pytest.mark.slow

MISSING = "Exit code 1\nError: the test database is not running, run make db-up first"


@pytest.fixture
def project(cli, tmp_path):
    def make(name, *flags):
        (tmp_path / name).mkdir()
        cli("install", "claude-code", "--project", name, *flags)
        return tmp_path / name

    return make


def correct(session):
    session.ask("Add dayjs and use it to format the order dates")
    session.run("npm install dayjs")
    session.ask("No, use pnpm instead of npm.")
    session.run("pnpm add dayjs")
    session.say()


def recover(session):
    session.ask("Check that the totals are right")
    told = session.run("pytest tests/test_totals.py", MISSING, failed=True)
    session.run("make db-up")
    session.run("pytest tests/test_totals.py", "3 passed")
    session.say()
    return told


def replay(sample, session):
    """A real conversation, with an event for each prompt and for its first failed call."""
    lines = [json.loads(line) for line in sample.read_text().splitlines()]
    moved = (line | {"sessionId": session.id, "cwd": str(session.project)} for line in lines)
    session.transcript.write_text("".join(json.dumps(line) + "\n" for line in moved))
    said = [line["message"]["content"] for line in lines if line["type"] == "user"]
    session.fire("UserPromptSubmit", prompt=next(text for text in said if isinstance(text, str)))
    blocks = [block for content in said if isinstance(content, list) for block in content]
    for failed in [block for block in blocks if block.get("is_error")][:1]:
        session.fire("PostToolUseFailure", tool_name="Bash", error=str(failed["content"]))


def test_a_week(cli, project, samples):
    shop, blog = project("shop"), project("blog")
    monday = Session(shop, day=1)
    correct(monday)
    monday.end()
    assert monday.told == []

    tuesday, elsewhere = Session(shop, day=2), Session(blog, day=2)
    advised = tuesday.ask("Add zod and use it to check the order form")
    elsewhere.ask("Add zod and use it to check the order form")
    tuesday.ask("Now add lodash too")
    assert "".join(tuesday.told).lower().count("use pnpm") == 1
    assert elsewhere.told == [] and "pnpm" in advised
    assert recover(tuesday) == ""  # and its terminal is closed, so that no SessionEnd comes

    for day, sample in enumerate(sorted((samples / "claude-code").glob("*.jsonl")), 3):
        session = Session(shop, day)
        replay(sample, session)
        session.end()

    saturday = Session(shop, day=6)
    saturday.run("pytest tests/test_cart.py", MISSING, failed=True)
    saturday.run("pytest tests/test_cart.py", MISSING, failed=True)
    assert sum("make db-up" in context for context in saturday.told) == 1
    saturday.end()
    learning_done(blog)

    status = cli("status", "--library", shop / ".memdose", "--json").json
    assert (status["runs"], status["unmined"], status["hook_faults"]) == (6, 0, [])
    with Store.open(shop / ".memdose") as store:  # the dose is not mined back
        assert not any("Guidelines learned" in s.text for run in store.runs() for s in run.steps)


def test_projects_that_share_a_library_keep_their_corrections_apart(project, tmp_path):
    shop, blog = (project(name, "--library", tmp_path / "shared") for name in ("shop", "blog"))
    first = Session(shop, source=None)
    correct(first)
    first.end()
    here, there = Session(shop, source=None), Session(blog, source=None)
    assert "pnpm" in here.ask("Add zod and use it to check the order form")
    assert there.ask("Add zod and use it to check the order form") == ""


def test_earlier_conversations_are_caught_up_on_and_redacted_as_set(cli, project, tmp_path):
    shop = project("shop")
    (shop / "memdose.toml").write_text("[mine]\nredact = 'ACME-\\d+'")
    earlier, stranger = Session(shop, source=None), Session(shop, source=None)
    stranger.project = tmp_path / "shop-2"  # its folder of transcripts can have the same name
    for session in (earlier, stranger):
        session._write("user", message={"role": "user", "content": "Close ACME-4471."})
        session.run("true")
    Session(shop)
    learning_done(shop)
    assert cli("status", "--library", shop / ".memdose", "--json").json["runs"] == 1
    assert b"ACME-4471" not in bytes_of(shop / ".memdose")


def test_a_failure_in_the_background_shows_in_status_and_is_caught_up_on(cli, project):
    shop = project("shop")
    (shop / "memdose.toml").write_text("budgit = 3")
    session = Session(shop, source=None)
    recover(session)
    session.end()
    assert "budgit" in cli("status", "--library", shop / ".memdose").out
    (shop / "memdose.toml").unlink()
    later = Session(shop)
    learning_done(shop)
    recover(later)
    assert "make db-up" in "".join(later.told)
