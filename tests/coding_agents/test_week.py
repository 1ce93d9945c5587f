"""Days of hook events, played through the installed command. The agent is scripted."""

import json

import pytest

from memdose_distill.library.store import Store
from tests.support.claude_code import Session, git, learning_done, new_repository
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


def told_of_pnpm(folder, **options):
    session = Session(folder, source=None, **options)
    return "pnpm" in session.ask("Add zod and use it to check the order form")


def test_one_repository_is_one_project(cli, tmp_path):
    library = ("--library", tmp_path / "shared")
    shop, blog = new_repository(tmp_path / "shop"), new_repository(tmp_path / "blog")
    git(shop, "remote", "add", "origin", "https://example.com/team/shop.git")
    git(shop, "worktree", "add", worktree := tmp_path / "fix")
    git(tmp_path, "clone", shop, clone := tmp_path / "clone")
    git(clone, "remote", "set-url", "origin", "git@example.com:team/shop")
    (shop / "src").mkdir()
    for folder in (shop, blog, clone):
        cli("install", "claude-code", "--project", folder, *library)

    earlier = Session(worktree, source=None)  # no hook hears of this conversation
    earlier.fire = lambda *_, **__: ""
    correct(earlier)
    Session(shop).end()

    assert all(map(told_of_pnpm, (shop, worktree, clone))) and not told_of_pnpm(blog)
    assert told_of_pnpm(shop / "src", settings=shop)
    store = shop.rename(tmp_path / "store")
    assert told_of_pnpm(store)
    for folder, holds in {store: True, clone: True, blog: False}.items():
        chosen = cli("select", "Add zod", "--dose", "full", "--project", folder, *library).out
        assert ("pnpm" in chosen) == holds
