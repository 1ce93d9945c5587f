"""`memdose install claude-code`, and the settings that are not ours."""

import json

import pytest

from tests.support.claude_code import SETTINGS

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
    assert command.endswith(f"--library '{tmp_path}/our memory'")
    assert install(cli, "--project", "my app", "--undo") and not settings.exists()
    cli("install", "claude-code", "--project", "nowhere", code=2)


@pytest.mark.parametrize(
    "text", ['{"a": 1,}', "[]", '{"hooks": []}', '{"hooks": {"SessionEnd": 1}}']
)
def test_settings_that_cannot_be_read_are_left_untouched(cli, settings, text):
    settings.write_text(text)
    assert "left untouched" in cli("install", "claude-code", code=2).err
    assert settings.read_text() == text
