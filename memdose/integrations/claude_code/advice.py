"""What Claude Code is told at the start, with a prompt, and after a tool has failed."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from distill.actions.pack import pack_library
from distill.library.database import FILE, Database
from distill.library.store import Store
from distill.library.vectors import cached_embedder
from dosing.errors import InputError
from dosing.guideline import Guideline
from dosing.models import prescription_for
from dosing.packs.pack import Pack, contents
from dosing.projects import as_shown_in
from dosing.render import CORE_HEADING, render_part
from dosing.retrieval.embed import MODEL, Rows, load_embedder
from memdose.integrations.claude_code.learning import learn_in_background
from memdose.integrations.claude_code.state import Conversation

log = logging.getLogger("memdose")

DOSE = "curated:budget=3000,recall=turn"
"""For a model with no prescription. The budget is for a whole conversation, and these are long."""

_ROOM = 10_000  # characters: Claude Code shows only a preview of more
_WAIT = 0.5  # seconds. Readers wait only for a program that has locked the whole file
_EMBEDDED_AT_ONCE = 30


def advise(
    library: Path, event: Mapping[str, Any], conversation: Conversation, dose: str | None
) -> str:
    """What the conversation has not been told yet. Notes it in `conversation`."""
    parts = []
    if (library / FILE).exists():
        with Store(library, Database(library, create=False, wait=_WAIT)) as store:
            try:
                with _offline():
                    pack = pack_library(store, embedder=cached_embedder(store, _Hurried()))
                    parts = _guidelines(pack, event, conversation, dose)
            except _NotEmbedded as lack:
                if lack.too_many:
                    project = Path(conversation.project)
                    learn_in_background(library, project, conversation.transcript)
                parts = _guidelines(pack_library(store, embedder=None), event, conversation, dose)
    if event["hook_event_name"] == "SessionStart" and event.get("source") == "compact":
        parts.append(_briefing(conversation.transcript, _ROOM - sum(len(p) + 2 for p in parts)))
    return "\n\n".join(filter(None, parts))


def _guidelines(
    pack: Pack, event: Mapping[str, Any], conversation: Conversation, dose: str | None
) -> list[str]:
    model, project = conversation.model or None, conversation.project
    if not (dose or prescription_for(pack.prescriptions, model)):
        dose = DOSE
    advisor = contents(pack).advisor(model, dose, project=project)
    advisor.shown.update(conversation.shown)
    advisor.spent = conversation.spent
    advisor.notice(rules := _rule_files(Path(project)))
    advice = None
    if event["hook_event_name"] == "UserPromptSubmit":
        advice = advisor.for_request(_field(event, "prompt"))
    elif event["hook_event_name"] == "PostToolUseFailure":
        tool, arguments = _field(event, "tool_name"), event.get("tool_input")
        given = arguments if isinstance(arguments, dict) else None
        advice = advisor.after_result(_field(event, "error"), tool, given, failed=True)
    text = advice.text if advice and len(advice.text) <= _ROOM else ""
    if advice and text:
        conversation.shown += advice.ids
        conversation.spent = advisor.spent
    # The core comes first, and with any event: it may have been learned since the start, or be
    # too long for one answer.
    by_id = {guideline.id: guideline for guideline in pack.guidelines}
    core: list[Guideline] = []
    part = ""
    for id in (id for id in advisor.core.core if id not in conversation.shown):
        guideline = as_shown_in(by_id[id], project)
        if len(part) + len(guideline.text) + len(text) < _ROOM and guideline.text not in rules:
            longer = render_part(CORE_HEADING, [*core, guideline])
            if len(longer) + 2 + len(text) <= _ROOM:
                core.append(guideline)
                part = longer
    conversation.shown += [guideline.id for guideline in core]
    return [part, text]


def _rule_files(project: Path) -> str:
    """What Claude Code reads by itself, and so need not be told."""
    files = (project / name for name in ("CLAUDE.md", "CLAUDE.local.md", ".claude/CLAUDE.md"))
    return "\n".join(file.read_text("utf-8", "replace") for file in files if file.is_file())


def _field(event: Mapping[str, Any], name: str) -> str:
    if not isinstance(value := event.get(name), str):
        raise InputError(f"The event has no text in `{name}`.")
    return value


def _briefing(transcript: str, room: int) -> str:
    from distill.memory.handoff.briefing import briefing_for

    if room < 1000 or not Path(transcript).is_file():
        return ""
    try:
        return briefing_for(transcript, tokens=min(2000, room // 4)).text
    except InputError as failure:
        log.warning("No briefing followed a compaction: %s", failure)
        return ""


@contextmanager
def _offline() -> Iterator[None]:
    """Downloading the embedding model is left to the learning in the background."""
    before = os.environ.get("HF_HUB_OFFLINE", "0")
    os.environ["HF_HUB_OFFLINE"] = "1"
    try:
        yield
    finally:
        os.environ["HF_HUB_OFFLINE"] = before


class _NotEmbedded(Exception):
    """Words alone have to do: there is no model, or there are too many texts to wait for."""

    def __init__(self, too_many: bool) -> None:
        self.too_many = too_many


class _Hurried:
    """An embedder that is loaded only if it is needed, and does little."""

    name = MODEL

    def embed(self, texts: Sequence[str]) -> Rows:
        embedder = load_embedder()
        if not embedder or len(texts) > _EMBEDDED_AT_ONCE:
            raise _NotEmbedded(too_many=bool(embedder))
        return embedder.embed(texts)
