"""Answers one of Claude Code's hook events.

Exit code 2 would erase the user's prompt, so whatever happens, the code is 0 and the fault is
logged. This runs before every prompt: it imports only what the event needs.
"""

import argparse
import json
import logging
import os
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from memdose.home import LIBRARY, command_settings, find_library, find_project
from memdose.integrations.claude_code import state
from memdose.integrations.claude_code.learning import learn_in_background
from memdose_dosing.errors import InputError

DEADLINE = 10.0
"""Seconds, after which the agent goes on without advice."""

_ADVISED = ("SessionStart", "UserPromptSubmit", "PostToolUseFailure")


def main(arguments: Sequence[str]) -> None:
    call = _Call()
    watchdog = threading.Timer(DEADLINE, call.give_up)
    watchdog.start()
    logging.getLogger("memdose").addHandler(call)
    try:
        call.answer(arguments)
    except (Exception, SystemExit) as failure:  # noqa: BLE001 (nothing may reach the agent)
        call.fault(failure)
    finally:
        watchdog.cancel()
        logging.getLogger("memdose").removeHandler(call)


class _Call(logging.Handler):
    """Knows the library and the event as early as it can, so that a fault has somewhere to go."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._given = os.environ.get("MEMDOSE_LIBRARY")
        self._library: Path | None = None
        self._event = "hook"

    def answer(self, arguments: Sequence[str]) -> None:
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
        parser.add_argument("--library", default=self._given)
        parser.add_argument("--dose")
        flags, unknown = parser.parse_known_args(arguments)
        self._given = flags.library
        event = _read_event()
        self._event = event["hook_event_name"][:40]
        project = _project(event)
        self._library = library = self._find_library(project)
        if unknown := [word for word in unknown if word not in ("hook", "--json", "--debug")]:
            self.fault(f"The hook does not take {' '.join(unknown)}. Install it again.")
        # A sub-agent has a context of its own.
        name = event["session_id"], _text(event, "agent_id")
        with state.conversation(library, *name) as conversation:
            _note(conversation, event, project)
        if self._event in ("SessionStart", "SessionEnd"):
            going_on = conversation.transcript if self._event == "SessionStart" else ""
            learn_in_background(library, project, going_on)
        if self._event in _ADVISED and not event.get("is_interrupt"):
            from memdose.integrations.claude_code.advice import advise

            dose = flags.dose or self._settings(project).get("dose")
            with state.conversation(library, *name) as conversation:
                context = advise(library, event, conversation, dose)
            if context:
                output = {"hookEventName": self._event, "additionalContext": context}
                print(json.dumps({"hookSpecificOutput": output}), flush=True)

    def fault(self, failure: BaseException | str) -> None:
        with suppress(Exception):
            library = self._library or self._find_library(_project({}))
            if self._library or library.is_dir():  # junk starts no library
                state.log_fault(library, self._event, failure)
        with suppress(OSError, ValueError):
            print(f"memdose hook: {failure}", file=sys.stderr, flush=True)

    def emit(self, record: logging.LogRecord) -> None:
        if os.environ.get("MEMDOSE_EMBEDDER", "").lower() != "none":  # or else it was asked for
            self.fault(record.getMessage())

    def give_up(self) -> None:
        self.fault(f"No answer within {DEADLINE:.0f} s, so the agent went on without advice.")
        os._exit(0)

    def _find_library(self, project: Path) -> Path:
        if not project.is_dir():  # it has been removed, or lies in a container
            project = Path.cwd()
        if self._given:
            return project / Path(self._given).expanduser()
        try:
            return find_library(project)
        except InputError:  # `_settings` and the learning report it
            return project / LIBRARY

    def _settings(self, project: Path) -> Mapping[str, Any]:
        try:
            return command_settings("hook", project)
        except InputError as failure:
            self.fault(failure)
            return {}


def _read_event() -> dict[str, Any]:
    try:
        event = json.loads(sys.stdin.buffer.read())
    except (ValueError, RecursionError):
        event = None
    if not all(_text(event, name) for name in ("hook_event_name", "session_id")):
        raise InputError(
            "Standard input is not a hook event: a JSON object with hook_event_name and session_id."
        )
    return dict(event)


def _text(event: Any, name: str) -> str:
    value = event.get(name) if isinstance(event, dict) else None
    return value if isinstance(value, str) else ""


def _project(event: Mapping[str, Any]) -> Path:
    """The event's `cwd` follows the agent's `cd`, so Claude Code's own variable comes first."""
    named = os.environ.get("CLAUDE_PROJECT_DIR")
    folder = Path(named or _text(event, "cwd")).absolute()
    if not str(folder).isprintable():
        raise InputError(f"The event's cwd, {str(folder)[:80]!r}, is no folder.")
    return folder if named or not folder.is_dir() else find_project(folder)


def _note(conversation: state.Conversation, event: Mapping[str, Any], project: Path) -> None:
    conversation.project = str(project)
    conversation.model = _text(event, "model") or conversation.model
    transcript = project / os.path.expanduser(_text(event, "transcript_path"))  # noqa: PTH111
    if transcript.suffix == ".jsonl":
        conversation.transcript = str(transcript)
    if event["hook_event_name"] == "SessionStart" and event.get("source") in ("clear", "compact"):
        conversation.shown, conversation.spent = [], 0  # what it was told has left its context
