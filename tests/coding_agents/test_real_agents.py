"""The real coding agents against a scripted model. Run `scripts/test-coding-agents`.

This shows that the advice and the warnings arrive, and not that a model heeds them.
"""

import json
import os
import re
import socket

import pytest

from tests.coding_agents.real_agents import ClaudeCode, Codex, Copilot, ScriptedModel
from tests.support.claude_code import git, learning_done, new_repository

pytestmark = pytest.mark.slow

PROGRAMS = {"claude-code": ClaudeCode, "codex": Codex, "copilot": Copilot}
SCRIPTS = {
    "check": "test -e up || { echo 'Error: the database is down, run ./db-up first' >&2; exit 1; }",
    "db-up": "touch up",
    "npm": "echo $2 >> installed",
    "pnpm": "",
    "yarn": "touch ran; echo 'Error: this project uses pnpm' >&2; exit 1",
}
CORE = "Answer in French."
PNPM = "Install packages with ./pnpm add."
FINISH = "Redo a failed command before you reply."
CHECKS = {
    PNPM: {"before": "Bash", "if": [{"arg": "command", "matches": "npm install"}]},
    FINISH: {"before": "reply", "if": [{"unresolved": True}]},
}


@pytest.fixture
def shop(tmp_path):
    """A repository, with a worktree named `fix` beside it."""
    shop = new_repository(tmp_path / "shop")
    for name, script in SCRIPTS.items():
        (shop / name).write_text(f"#!/bin/sh\n{script}\n")
        (shop / name).chmod(0o755)
    git(shop, "add", ".")
    git(shop, "commit", "-m", "Add the scripts")
    git(shop, "worktree", "add", tmp_path / "fix")
    return shop


@pytest.fixture
def memdose(cli, shop):
    return lambda *arguments: cli(*arguments, "--json", "--library", shop / ".memdose").json


@pytest.fixture
def talk(name, cli, shop, tmp_path):
    """Runs one prompt, waits for the learning, and gives the model's last request."""
    variable = f"MEMDOSE_{name.upper().replace('-', '_')}"
    if not os.environ.get(variable):
        pytest.skip(f"{variable} does not name the program")
    if [interface for _, interface in socket.if_nameindex()] != ["lo"]:
        pytest.skip("A real agent is run only where there is no network but loopback")
    model = ScriptedModel()
    agent = PROGRAMS[name](os.environ[variable], model, tmp_path / "home")
    if name == "codex":
        agent.trust(shop)
    cli("install", name, "--project", shop)

    def talk(folder, *arguments, **options):
        seen = agent.run(folder, *arguments, **options)
        learning_done(shop)
        return seen

    talk.model = model
    yield talk
    model.shutdown()


def times(text, request):
    return request.count(json.dumps(text)[1:-1])


@pytest.mark.parametrize("name", PROGRAMS)
def test_it_learns_in_one_conversation_and_is_advised_and_checked_in_the_next(talk, memdose, shop):
    memdose("add", CORE, "--pin")
    worktree = shop.with_name("fix")
    first = talk(worktree, "Check the totals", "./check", "./db-up", "./check")
    assert times(CORE, first) == 1
    (fix,) = memdose("list", "db-up")

    for text, check in CHECKS.items():
        memdose("add", text, "--when", "a check asks for it", "--check", json.dumps(check))
    (worktree / "up").unlink()
    for folder in (shop, worktree):
        seen = talk(folder, "Tidy the cart", *["./npm install zod"] * 2, "./check")
        held, repeated = talk.model.requests[1:3]
        assert times(f"did not run. {PNPM}", held) == times(f"did not run. {PNPM}", repeated) == 1
        assert (folder / "installed").read_text() == "zod\n"  # asked for twice, and run once
        assert times(fix["text"], seen) == 1 and times(f"Before you reply: {FINISH}", seen)
        assert len(talk.model.requests) == 5  # the second reply went through
    talk(shop, "Add dayjs", "./npm install dayjs", "./pnpm add dayjs")
    assert (shop / "installed").read_text() == "zod\n"

    status = memdose("status")
    assert (status["runs"], status["unmined"], status["hook_faults"]) == (4, 0, [])
    counts = {
        check["text"]: (check["fired"], check["changed_course"]) for check in status["checks"]
    }
    assert counts == {PNPM: (3, 1), FINISH: (2, 0)}
    assert "memdose check" not in json.dumps(memdose("list"))


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_mistake_of_two_conversations_is_held_in_the_third(talk, memdose, shop):
    worktree = shop.with_name("fix")
    talk(worktree, "Check the totals", "./yarn test", "./pnpm test")
    talk(shop, "Mend the cart", "./yarn test", "./pnpm test")
    (learned,) = memdose("list")
    (worktree / "ran").unlink()
    seen = talk(worktree, "Tidy the orders", "./yarn test", "./pnpm test")
    assert times(f"did not run. {learned['text']}", seen) == 1 and not (worktree / "ran").exists()


SUBAGENT_TOOLS = {
    "claude-code": ("Agent", {"description": "Add", "run_in_background": False}),
    "copilot": ("task", {"description": "Add", "agent_type": "general-purpose", "name": "add"}),
}


@pytest.mark.parametrize("name", SUBAGENT_TOOLS)
def test_a_sub_agent_gets_the_core_and_is_checked(name, talk, memdose, shop):
    memdose("add", CORE, "--pin")
    unchecked = [{"arg": "command", "matches": "npm"}, {"called": "Lint", "not": True}]
    memdose("add", PNPM, "--check", json.dumps({"before": "Bash", "if": unchecked}))
    tool, arguments = SUBAGENT_TOOLS[name]
    talk(shop, "Have it done", (tool, arguments | {"prompt": "Add zod"}), "./npm install zod")
    own = talk.model.requests[2]
    assert "Have it done" not in own and times(CORE, own) == times(f"not run. {PNPM}", own) == 1
    assert not (shop / "installed").exists() and memdose("status")["hook_faults"] == []


@pytest.mark.parametrize("name", PROGRAMS)
def test_it_finds_the_skill_and_hears_of_a_rule_file_once(name, talk, memdose, shop):
    memdose("add", CORE, "--pin")
    (shop / "AGENTS.md").write_text(f"- {CORE}\n")
    for own_rules in ("", "- Be brief.\n", "@AGENTS.md\n")[: 3 if name == "claude-code" else 1]:
        if own_rules:  # Claude Code then reads AGENTS.md only if this file names it
            (shop / "CLAUDE.md").write_text(own_rules)
        talk(shop, "Hello")
        assert times(CORE, talk.model.whole_request) == 1
    assert re.search(r"- memdose:|<name>memdose<", talk.model.whole_request)


@pytest.mark.parametrize("name", ["claude-code"])
def test_the_core_and_a_briefing_follow_a_compaction(talk, memdose, shop):
    memdose("add", CORE, "--pin")
    talk(shop, "Tidy the cart", "./db-up")
    talk(shop, "/compact", resume=True)
    after = talk(shop, "Go on", resume=True)
    assert CORE in after and "Tidy the cart" in after
