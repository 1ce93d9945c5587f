"""A scripted stand-in for Claude Code: it writes transcripts, and runs the installed hooks."""

import json
import os
import re
import subprocess
import uuid

import psutil

SETTINGS = ".claude/settings.local.json"


def git(folder, *arguments):
    command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", *arguments]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


def new_repository(folder):
    folder.mkdir(exist_ok=True)
    git(folder, "init")
    git(folder, "commit", "--allow-empty", "-m", "Start")
    return folder


def learning_done(project):
    """Waits for what the project's hooks have started in the background."""
    processes = psutil.process_iter(["cmdline"])
    for process in [p for p in processes if _learns_near(project, p.info["cmdline"] or ())]:
        _, alive = psutil.wait_procs([process], timeout=0)
        while alive and process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            _, alive = psutil.wait_procs([process], timeout=0.2)


def _learns_near(project, command):
    """A worktree's learning runs in the main checkout, which the tests put beside it."""
    beside = f"{project.parent}/"
    return any("learning" in word for word in command) and any(beside in word for word in command)


class Session:
    """`told` is all that the hooks have added to its context."""

    def __init__(self, project, day=1, source="startup", settings=None):
        self.settings = (settings or project) / SETTINGS
        self.project, self.day, self.id, self.told = project, day, str(uuid.uuid4()), []
        folder = (settings or project).parent / "projects" / re.sub(r"\W", "-", str(project))
        folder.mkdir(parents=True, exist_ok=True)
        self.transcript, self._parent = folder / f"{self.id}.jsonl", None
        if source:
            self.fire("SessionStart", source=source)

    def fire(self, name, **fields):
        event = {"session_id": self.id, "transcript_path": str(self.transcript)}
        event |= {"cwd": str(self.project), "hook_event_name": name, **fields}
        groups = json.loads(self.settings.read_text())["hooks"].get(name, [])
        context = ""
        for handler in (handler for group in groups for handler in group["hooks"]):
            done = subprocess.run(
                handler["command"],
                shell=True,
                input=json.dumps(event),
                cwd=self.project,
                env=os.environ | {"CLAUDE_PROJECT_DIR": str(self.project)},
                capture_output=True,
                text=True,
                check=True,
            )
            if done.stdout:
                output = json.loads(done.stdout)["hookSpecificOutput"]
                assert output["hookEventName"] == name
                context += output["additionalContext"]
        assert len(context) <= 10_000
        if context:
            self.told.append(context)
            added = {"type": "hook_additional_context", "content": [context], "hookEvent": name}
            self._write("attachment", attachment=added)
        return context

    def ask(self, prompt):
        self._write("user", message={"role": "user", "content": prompt})
        return self.fire("UserPromptSubmit", prompt=prompt)

    def run(self, command, result="ok", failed=False):
        id, given = f"toolu_{uuid.uuid4().hex}", {"command": command}
        self._reply({"type": "tool_use", "id": id, "name": "Bash", "input": given})
        block = {"type": "tool_result", "tool_use_id": id, "content": result, "is_error": failed}
        self._write("user", message={"role": "user", "content": [block]})
        fields = {"tool_name": "Bash", "tool_input": given, "error": result, "is_interrupt": False}
        return self.fire("PostToolUseFailure", **fields) if failed else ""

    def say(self, text="Done."):
        self._reply({"type": "text", "text": text})
        self.fire("Stop", stop_hook_active=False)

    def end(self):
        self.fire("SessionEnd", reason="prompt_input_exit")
        learning_done(self.project)

    def _reply(self, block):
        message = {"role": "assistant", "model": "claude-sonnet-4-5", "content": [block]}
        self._write("assistant", message=message | {"id": f"msg_{uuid.uuid4().hex}"})

    def _write(self, kind, **body):
        line = {"parentUuid": self._parent, "uuid": str(uuid.uuid4()), "type": kind, **body}
        line |= {"sessionId": self.id, "cwd": str(self.project), "isSidechain": False}
        with self.transcript.open("a") as file:
            print(json.dumps(line | {"timestamp": f"2026-03-0{self.day}T09:00:00Z"}), file=file)
        self._parent = line["uuid"]
