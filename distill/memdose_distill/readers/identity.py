"""Run ids, which depend on what a log says and never on where or how it was saved.

A run that its format names uniquely keeps one id as it grows. Any other is `<opening>~<content>`,
so that it can overwrite no other run; when it grows, `grew_from` finds its earlier self.
"""

import hashlib
import json
import re
from typing import TYPE_CHECKING

from memdose_distill.records import NO_RESULT, Run, Step
from memdose_dosing.dialects.fields import clean_text
from memdose_dosing.storage import digest

if TYPE_CHECKING:  # the library imports this before every prompt of a hook
    from memdose_distill.readers.protocol import RunDraft

_RANDOM = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-|[0-9a-f]{16}", re.IGNORECASE)
_WHOLE = re.compile(r"\.0(?=[],}])")  # some tools save 12 as 12.0, and others the reverse
_OURS = re.compile(r"(.*[0-9a-f]{10}~)[0-9a-f]{10}(?:\.\d+)?")
_MADE_ID = re.compile(r"[-~][0-9a-f]{10}(?:\.\d+)?$")
_CODING_AGENTS = ("claude-code", "qwen-code", "codex", "gemini-cli", "opencode", "copilot-cli")
_CODING_LOG = re.compile(
    r"/\.(?:claude/projects|(?:codex|pi/agent|factory|kimi)/sessions)/|api_conversation_history\."
)


def run_id(draft: "RunDraft", task: str, steps: tuple[Step, ...], outcome: object) -> str:
    """Make a run's id. `steps` are as logged, and `outcome` is the log's own."""
    name = draft.name
    if name and (draft.unique or _OURS.fullmatch(name)):
        return name
    model = draft.model or draft.transcript.model
    opening = digest(name, draft.environment, draft.task_id, draft.trial, model, task, length=10)
    if _RANDOM.search(name):
        return f"{name}-{opening}"  # the name could still be that of a whole batch
    content = hashlib.sha256()
    for step in steps:
        given = _WHOLE.sub("", json.dumps(step.arguments, sort_keys=True)) if step.arguments else ""
        content.update(f"{step.kind}\0{step.tool}\0{given}\0{step.text}\0".encode())
    calls = [turn.id for turn in draft.transcript.turns if turn.id]
    prompts = [clean_text(prompt) for prompt in draft.transcript.system]
    marks = (calls, draft.stamp, draft.split, draft.agent, prompts, outcome)
    content.update(json.dumps(marks).encode())
    return f"{name[:60]}{'-' if name else ''}{opening}~{content.hexdigest()[:10]}"


def was_from_owner(run: Run) -> bool:
    """Whether a run that was stored before `Run.from_owner` existed came from an owner's log."""
    # Benchmarks and traces name these agents too, but such runs get an id of our making.
    own_session = run.agent in _CODING_AGENTS and not _MADE_ID.search(run.id)
    return own_session or bool(_CODING_LOG.search(run.source.replace("\\", "/")))


def lineage(id: str) -> str | None:
    """What the ids of this run's earlier selves start with. `None` if they have the same id."""
    found = _OURS.fullmatch(id)
    return found[1] if found else None


def grew_from(new: Run, old: Run) -> bool:
    """Whether `old`, stored before and no longer in the logs, is `new` at an earlier time."""
    if new.id == old.id or lineage(new.id) is None or lineage(new.id) != lineage(old.id):
        return False
    if old.success is not None and old.source != new.source:
        return False  # a finished trial from elsewhere, which merely began the same way
    size = len(old.steps)
    if not 0 < size <= len(new.steps) or old.steps[:-1] != new.steps[: size - 1]:
        return False
    was, now = old.steps[-1], new.steps[size - 1]
    if was == now:
        relabelled = (old.success, old.split) != (new.success, new.split)
        return size < len(new.steps) or (old.source == new.source and relabelled)
    return (
        was.kind == "call"
        and was.text in ("", NO_RESULT)
        and (was.tool, was.arguments) == (now.tool, now.arguments)
    )
