"""`memdose install`, and the settings that are not ours."""

import json
import subprocess
import sys

import pytest

from memdose.integrations.coding_agents.agents import AGENTS
from tests.support.claude_code import SETTINGS, git, new_repository

THEIRS = {
    "permissions": {"allow": ["Bash(echo café)"]},
    "hooks": {
        "Stop": [{"hooks": [{"type": "command", "command": "notify-send done"}]}],
        "SessionStart": [{"matcher": "startup", "hooks": [{"type": "prompt", "prompt": "Hi"}]}],
    },
}


@pytest.fixture
def settings(tmp_path):
    (tmp_path / ".claude").mkdir()
    return tmp_path / SETTINGS


def install(cli, *flags):
    return cli("install", "claude-code", *flags, "--json").json["changed"]


def commands(settings):
    groups = json.loads(settings.read_bytes())["hooks"]["UserPromptSubmit"]
    return [handler["command"] for group in groups for handler in group["hooks"]]


@pytest.mark.parametrize(("indent", "line_end"), [(2, "\n"), (4, "\r\n"), ("\t", "\n")])
def test_it_keeps_the_users_settings_and_is_undone_exactly(cli, settings, indent, line_end):
    text = json.dumps(THEIRS, indent=indent, ensure_ascii=False) + "\n"
    settings.write_bytes(before := text.replace("\n", line_end).encode())
    assert install(cli)
    installed = settings.read_bytes()
    hooks = json.loads(installed)["hooks"]
    assert all(hooks[event][:1] == groups for event, groups in THEIRS["hooks"].items())
    assert not install(cli) and settings.read_bytes() == installed
    assert install(cli, "--undo") and settings.read_bytes() == before
    assert not install(cli, "--undo")


def test_another_library_replaces_the_hooks_and_undoing_leaves_no_file(cli, tmp_path):
    (tmp_path / "my app").mkdir()
    settings = tmp_path / "my app" / SETTINGS
    assert install(cli, "--project", "my app")
    assert (tmp_path / "my app/.memdose").is_dir() and "--library" not in commands(settings)[0]
    assert install(cli, "--project", "my app", "--library", "our memory")
    (command,) = commands(settings)
    assert command.endswith(f"--library '{tmp_path}/our memory' || true")
    assert install(cli, "--project", "my app", "--undo") and not settings.exists()
    cli("install", "claude-code", "--project", "nowhere", code=2)


@pytest.mark.parametrize(
    "text", ['{"a": 1,}', "[]", '{"hooks": []}', '{"hooks": {"SessionEnd": 1}}']
)
def test_settings_that_cannot_be_read_are_left_untouched(cli, settings, text):
    settings.write_text(text)
    assert "left untouched" in cli("install", "claude-code", code=2).err
    assert settings.read_text() == text


def files_in(folder):
    skipped = {".memdose", "memdose-project", "index"}
    found = (path for path in folder.rglob("*") if skipped.isdisjoint(path.parts))
    return {path: path.is_file() and path.read_bytes() for path in found}


@pytest.mark.parametrize("agent", AGENTS.values(), ids=AGENTS)
def test_every_worktree_gets_it_git_sees_nothing_and_undoing_leaves_nothing(cli, tmp_path, agent):
    shop, beside = new_repository(tmp_path / "shop"), tmp_path / "shop [fix]"
    git(shop, "worktree", "add", "--detach", beside)
    before = files_in(tmp_path)
    assert cli("install", agent.name, "--project", beside, "--json").json["changed"]
    for folder in (shop, beside):
        assert "memdose hook" in (folder / agent.settings_file).read_text()
        skill = (folder / agent.skills_folder / "memdose/SKILL.md").read_text()
        assert skill.startswith("---\nname: memdose\n") and "memdose suggest" in skill
        assert git(folder, "status", "--porcelain") == ""
    assert (shop / ".memdose").is_dir() and not (beside / ".memdose").exists()
    assert not cli("install", agent.name, "--project", shop, "--json").json["changed"]
    cli("install", agent.name, "--project", shop, "--undo")
    assert files_in(tmp_path) == before


def test_the_user_is_told_of_each_step_that_is_theirs(cli, tmp_path):
    new_repository(tmp_path)
    theirs = {".codex/hooks.json": json.dumps(THEIRS), ".agents/skills/memdose/SKILL.md": "Mine."}
    for name, text in theirs.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    git(tmp_path, "add", ".codex")
    said = cli("install", "codex").out
    assert "/hooks" in said and "git tracks" in said and "is not memdose's" in said
    cli("install", "codex", "--undo")
    assert json.loads((tmp_path / ".codex/hooks.json").read_text()) == THEIRS
    assert (tmp_path / ".agents/skills/memdose/SKILL.md").read_text() == "Mine."


def test_a_python_that_is_gone_blocks_nothing_and_status_says_so(cli, tmp_path):
    cli("install", "copilot")
    assert cli("status", "--json").json["agents"] == {"copilot": ""}
    file = tmp_path / AGENTS["copilot"].settings_file
    file.write_text(file.read_text().replace(sys.executable, str(tmp_path / "gone/python")))
    command = json.loads(file.read_text())["hooks"]["preToolUse"][0]["bash"]
    assert subprocess.check_output(command, shell=True, input=b"{}") == b""
    assert cli("status", "--json").json["next"] == "memdose install copilot"
    cli("install", "copilot")
    assert cli("status", "--json").json["next"] is None


def test_status_names_a_new_worktree_that_needs_the_hooks(cli, tmp_path):
    new_repository(tmp_path)
    cli("install", "claude-code")
    git(tmp_path, "worktree", "add", tmp_path / "first")
    assert cli("status", "--json").json["next"] is None  # it reads the main checkout's
    cli("install", "codex")
    git(tmp_path, "worktree", "add", tmp_path / "second")
    assert "second has none" in cli("status").out
