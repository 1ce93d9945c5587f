"""What differs between the coding agents: their events, their answers, and their files.

This is imported before every tool call, so it uses neither `typing`, `dataclasses` nor `pathlib`.
"""

from __future__ import annotations

import json
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, ClassVar, Literal

    Json = dict[str, Any]
    Kind = Literal["start", "subagent", "prompt", "call", "result", "reply", "end", "other"]

_CODEX_TAIL = 200_000
"""Bytes at the end of Codex's transcript in which a command's exit code is looked for, besides
room for its output. Only the lines of parallel calls can come after it."""


class Event:
    """One hook event, in the same terms for every agent.

    Args:
        name: The agent's own name for it.
        kind: What is happening. A `call` or a `reply` is about to be made, and can be held.
        fields: What the agent sent, under Claude Code's field names.
    """

    def __init__(self, name: str, kind: Kind, fields: Json) -> None:
        self.name, self.kind = name, kind
        self.session = _text(fields, "session_id")
        self.subagent = _text(fields, "agent_id")
        self.folder = _text(fields, "cwd")
        self.transcript = _text(fields, "transcript_path")
        self.model = _text(fields, "model")
        self.source = _text(fields, "source")
        """Why a conversation starts, such as `resume`, `clear` or `compact`."""
        self.prompt = _text(fields, "prompt")
        self.tool = _text(fields, "tool_name")
        given = fields.get("tool_input")
        self.arguments: Json = given if isinstance(given, dict) else {"input": given}
        self.error = "" if fields.get("is_interrupt") else _text(fields, "error")
        """The result of a call that failed."""
        if kind == "reply" and (fields.get("stop_hook_active") or self.subagent):
            self.kind = "other"  # a reply is held once, and only when it goes to the user

    @property
    def context(self) -> str:
        """A file name for the conversation. A sub-agent has a context of its own."""
        name = f"{self.session}_{self.subagent}"
        return "".join(c if c.isascii() and c.isalnum() else "-" for c in name[-150:])


class Agent:
    """A coding agent. The defaults are the conventions that Claude Code and Codex share."""

    name: str
    """As `memdose install` takes it."""
    title: str
    log_format: str
    events: ClassVar[dict[str, Kind]]
    settings_file: str
    skills_folder: str
    rule_files: tuple[str, ...]
    """Patterns of the files that it reads by itself, in each folder down to where it starts."""
    replace_agents_md: tuple[str, ...] = ()
    """It reads AGENTS.md too, unless it finds one of these."""
    logs: tuple[str, str]
    """The name of the folder that holds all its transcripts, and their pattern in it."""
    user_steps: tuple[str, ...] = ()
    """What the user has to do after installing."""
    shares_settings = False
    """In a worktree, it reads the main checkout's settings."""
    names_event = True
    """An event says which it is. Otherwise the hook's command has to."""
    batch_event = ""
    """The event that comes when the model is about to see the results of its parallel calls."""

    def read(self, name: str, fields: Json) -> Event:
        """Turn what the agent sent into an `Event`."""
        return Event(name, self.events.get(name, "other"), fields)

    def own_transcript(self, event: Event) -> str:
        """Return the path of the transcript that has the steps of this event's context."""
        return event.transcript

    def answer(self, event: Event, text: str) -> Json:
        """Hold a call or a reply with this text, or else add it to the model's context.

        There is no way to approve a call, since that would skip the user's permission prompt.
        """
        if event.kind == "reply":
            return {"decision": "block", "reason": text}
        if event.kind == "call":
            return self.wrap(
                event, {"permissionDecision": "deny", "permissionDecisionReason": text}
            )
        return self.wrap(event, {"additionalContext": text})

    def wrap(self, event: Event, output: Json) -> Json:
        """Put an answer where the agent looks for it."""
        return {"hookSpecificOutput": {"hookEventName": event.name, **output}}

    def entry(self, command: str, timeout: int) -> Json:
        """Make the entry of the settings file that runs a command for one event."""
        return {"hooks": [{"type": "command", "command": command, "timeout": timeout}]}

    def empty_settings(self) -> Json:
        """Return what a settings file holds besides its hooks."""
        return {}


_SHARED_EVENTS: dict[str, Kind] = {
    "SessionStart": "start",
    "SubagentStart": "subagent",
    "UserPromptSubmit": "prompt",
    "PreToolUse": "call",
    "Stop": "reply",
    "SessionEnd": "end",
}
_WORKTREE_STEP = "After you add a git worktree, run this command again."


class ClaudeCode(Agent):
    name = log_format = "claude-code"
    title = "Claude Code"
    events: ClassVar = _SHARED_EVENTS | {"PostToolUseFailure": "result", "PostToolBatch": "result"}
    settings_file = ".claude/settings.local.json"  # settings.json is shared with the team
    skills_folder = ".claude/skills"
    replace_agents_md = ("CLAUDE.md", "CLAUDE.local.md", ".claude/CLAUDE.md")
    rule_files = (*replace_agents_md, ".claude/rules/**/*.md")
    logs = "projects", "*/*.jsonl"
    shares_settings = True
    batch_event = "PostToolBatch"

    def read(self, name: str, fields: Json) -> Event:
        if "timestamp" in fields and "COPILOT_CLI" in os.environ:
            return Event(name, "other", fields)  # Copilot runs these hooks, and drops the answers
        calls = fields.get("tool_calls")
        for call in calls if isinstance(calls, list) else ():
            # An invalid call, such as an edit of text that is missing, has no other event.
            if _text(call, "tool_response").startswith("<tool_use_error>"):
                error = call["tool_response"].partition(">")[2].removesuffix("</tool_use_error>")
                fields = fields | call | {"error": error}
                break
        event = super().read(name, fields)
        event.folder = os.environ.get("CLAUDE_PROJECT_DIR") or event.folder  # `cwd` follows a `cd`
        return event

    def own_transcript(self, event: Event) -> str:
        if not event.subagent:
            return event.transcript
        return f"{event.transcript.removesuffix('.jsonl')}/subagents/agent-{event.subagent}.jsonl"


class Codex(Agent):
    name = log_format = "codex"
    title = "Codex"
    events: ClassVar = _SHARED_EVENTS | {"PostToolUse": "result"}
    settings_file = ".codex/hooks.json"
    skills_folder = ".agents/skills"
    rule_files = replace_agents_md = ("AGENTS.override.md",)
    logs = "sessions", "*/*/*/*.jsonl"
    user_steps = (
        "In Codex, trust this folder, then type /hooks and trust memdose's. Until then none runs.",
        _WORKTREE_STEP,
    )

    def read(self, name: str, fields: Json) -> Event:
        event = super().read(name, fields)
        output = _text(fields, "tool_response")
        if output and (code := _exit_code(event, _text(fields, "tool_use_id"), len(output))):
            event.error = f"Exit code {code}\n{output}"
        return event


def _exit_code(event: Event, call: str, output_size: int) -> Any:
    """Codex's event has no exit code, but its transcript has it by then."""
    try:
        with open(event.transcript, "rb") as file:
            room = _CODEX_TAIL + 6 * output_size  # a character takes up to six bytes in JSON
            file.seek(max(0, file.seek(0, os.SEEK_END) - room))
            lines = file.read().splitlines()
        line = next(x for x in reversed(lines) if call.encode() in x and b'"exit_code"' in x)
        return json.loads(line)["payload"]["item"]["exit_code"]
    except (OSError, StopIteration, ValueError, KeyError, TypeError):  # it was no command
        return 0


class Copilot(Agent):
    name = "copilot"
    title = "Copilot CLI"
    log_format = "copilot-cli"
    events: ClassVar = {
        "sessionStart": "start",
        "subagentStart": "subagent",
        "userPromptSubmitted": "prompt",
        "preToolUse": "call",
        "postToolUse": "result",
        "postToolUseFailure": "result",
        "agentStop": "reply",
        "sessionEnd": "end",
    }
    settings_file = ".github/hooks/memdose.json"
    skills_folder = ".github/skills"
    rule_files = ("CLAUDE.md", ".github/copilot-instructions.md")
    logs = "session-state", "*/events.jsonl"
    user_steps = ("When Copilot CLI asks, trust this folder.", _WORKTREE_STEP)
    names_event = False

    def read(self, name: str, fields: Json) -> Event:
        session = _text(fields, "parentAgentId") or _text(fields, "sessionId")
        home = os.environ.get("COPILOT_HOME") or os.path.expanduser("~/.copilot")
        usual_path = os.path.join(home, "session-state", session, "events.jsonl")
        renamed = {
            "session_id": session,
            "agent_id": fields.get("agentId"),
            "transcript_path": fields.get("transcriptPath") or usual_path,  # most events name none
            "tool_name": fields.get("toolName"),
            "tool_input": _parsed(fields.get("toolArgs")),
        }
        event = super().read(name, fields | renamed)
        # A command that fails counts as a success, and only the end of its text tells.
        output = _text(fields.get("toolResult"), "textResultForLlm")
        code = output.rstrip().rpartition(" with exit code ")[2]
        if code.endswith(">") and code[:-1].isdigit() and code != "0>":
            event.error = output
        return event

    def wrap(self, event: Event, output: Json) -> Json:
        return output

    def entry(self, command: str, timeout: int) -> Json:
        return {"type": "command", "bash": command, "timeoutSec": timeout}

    def empty_settings(self) -> Json:
        return {"version": 1}


AGENTS: dict[str, Agent] = {agent.name: agent for agent in (ClaudeCode(), Codex(), Copilot())}


def _parsed(arguments: Any) -> Any:
    """Copilot CLI may send a call's arguments as JSON text."""
    try:
        return json.loads(arguments) if isinstance(arguments, str) else arguments
    except ValueError:
        return arguments


def _text(fields: Any, name: str) -> str:
    value = fields.get(name) if isinstance(fields, dict) else None
    return value if isinstance(value, str) else ""
