"""What Claude Code is told at the start, with a prompt, and after a tool has failed."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from memdose.integrations.claude_code.learning import learn_in_background
from memdose.integrations.claude_code.state import Conversation
from memdose_distill.actions.pack import pack_library
from memdose_distill.library.database import FILE, Database
from memdose_distill.library.store import Store
from memdose_distill.library.vectors import cached_embedder
from memdose_dosing.errors import InputError
from memdose_dosing.pack import Pack
from memdose_dosing.records import Guideline
from memdose_dosing.render import CORE_HEADING, render_part
from memdose_dosing.retrieval.embedder import MODEL, Rows, load_embedder
from memdose_dosing.scope import as_shown_in, prescription_for
from memdose_dosing.selector import Advice, ResolvedDose

log = logging.getLogger("memdose")

DOSE = "curated:budget=3000,recall=turn"
"""For a model with no prescription. The budget is for a whole conversation, and these are long."""

_ROOM = 10_000  # characters: Claude Code shows only a preview of more
_CORRECTIONS = 2000  # characters
_WAIT = 0.5  # seconds. Readers wait only for a program that has locked the whole file
_END = 10_000  # characters that are searched at each end of a long paste or error
_EMBEDDED_AT_ONCE = 30
_RULE_FILES = ("CLAUDE.md", "CLAUDE.local.md", ".claude/CLAUDE.md", ".claude/rules/memdose.md")


def advise(
    library: Path, event: Mapping[str, Any], conversation: Conversation, dose: str | None
) -> str:
    """What the conversation has not been told yet. Notes it in `conversation`."""
    parts = []
    if (library / FILE).exists():
        with Store(library, Database(library, create=False, wait=_WAIT)) as store:
            try:
                with _offline():
                    pack = pack_library(
                        store, embedder=cached_embedder(store, _Hurried()), anonymise=False
                    )
                    parts = _guidelines(pack, event, conversation, dose)
            except _NotEmbedded as lack:
                if lack.too_many:
                    project = Path(conversation.project)
                    learn_in_background(library, project, conversation.transcript)
                parts = _guidelines(
                    pack_library(store, embedder=None, anonymise=False), event, conversation, dose
                )
    if event["hook_event_name"] == "SessionStart" and event.get("source") == "compact":
        parts.append(_briefing(conversation.transcript, _ROOM - sum(len(p) + 2 for p in parts)))
    return "\n\n".join(filter(None, parts))


def _guidelines(
    pack: Pack, event: Mapping[str, Any], conversation: Conversation, dose: str | None
) -> list[str]:
    model, project = conversation.model or None, conversation.project
    if not (dose or prescription_for(pack.prescriptions, model)):
        dose = DOSE
    resolved = pack.resolve(model, dose, project)
    selector = pack.selector(resolved)
    selector.shown.update(conversation.shown)
    selector.spent = conversation.spent
    selector.notice(rules := _rule_files(Path(project)))
    # The core goes with any event: it may be new since the start, or too long for one answer.
    standing, advice = [pack.guidelines[i] for i in resolved.core], Advice()
    if event["hook_event_name"] == "UserPromptSubmit":
        advice = selector.for_request(_field(event, "prompt"))
        if resolved.dose.by_turn and not resolved.prescription:
            standing += _corrections(pack, resolved)
    elif event["hook_event_name"] == "PostToolUseFailure":
        tool, arguments = _field(event, "tool_name"), event.get("tool_input")
        advice = selector.after_result(_field(event, "error"), tool, arguments, failed=True)
    if len(advice.text) > _ROOM:
        advice = Advice()
    conversation.shown += advice.ids
    conversation.spent = selector.spent
    new = (g for g in standing if g.id not in conversation.shown and g.text not in rules)
    given = _fitting((as_shown_in(g, project) for g in new), _ROOM - 2 - len(advice.text))
    conversation.shown += [guideline.id for guideline in given]
    return [render_part(CORE_HEADING, given), advice.text]


def _corrections(pack: Pack, resolved: ResolvedDose) -> list[Guideline]:
    """A correction is about what the agent will do, which a prompt seldom tells: any task may come
    to install a package. So the latest few go with the first prompt, and the rest are retrieved."""
    others = (
        g for i, g in enumerate(pack.guidelines) if resolved.allowed[i] and i not in resolved.core
    )
    said = [guideline for guideline in others if guideline.said and not guideline.stale]
    return _fitting(sorted(said, key=lambda g: (-g.support, -g.since)), _CORRECTIONS)


def _fitting(guidelines: Iterable[Guideline], characters: int) -> list[Guideline]:
    chosen: list[Guideline] = []
    used = 0
    for guideline in guidelines:
        if used + len(guideline.text) <= characters:  # spares rendering thousands that cannot fit
            longer = len(render_part(CORE_HEADING, [*chosen, guideline]))
            if longer <= characters:
                chosen.append(guideline)
                used = longer
    return chosen


def _rule_files(project: Path) -> str:
    """What Claude Code reads by itself, and so need not be told."""
    files = (project / name for name in _RULE_FILES)
    return "\n".join(file.read_text("utf-8", "replace") for file in files if file.is_file())


def _field(event: Mapping[str, Any], name: str) -> str:
    if not isinstance(value := event.get(name), str):
        raise InputError(f"The event has no text in `{name}`.")
    return value if len(value) <= 2 * _END else f"{value[:_END]}\n{value[-_END:]}"


def _briefing(transcript: str, room: int) -> str:
    from memdose_distill.session.handoff import briefing_for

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
