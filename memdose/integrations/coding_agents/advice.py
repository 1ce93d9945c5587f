"""What a coding agent is told at the start, with a prompt, and after a tool has failed."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from memdose.integrations.coding_agents.agents import Event
from memdose.integrations.coding_agents.checking import make_filters
from memdose.integrations.coding_agents.dose import open_library, resolve
from memdose.integrations.coding_agents.hook import library_stamp
from memdose.integrations.coding_agents.learning import learn_in_background
from memdose.integrations.coding_agents.state import Conversation, Place
from memdose_distill.library.caches import cached_embedder
from memdose_distill.library.packing import pack_library
from memdose_dosing.pack import Pack
from memdose_dosing.records import Guideline
from memdose_dosing.render import CORE_HEADING, render_part
from memdose_dosing.repository import find_checkout
from memdose_dosing.retrieval.embedder import MODEL, Rows, load_embedder
from memdose_dosing.scope import as_shown_in
from memdose_dosing.selector import Advice, ResolvedDose

MAX_ANSWER = 10_000
"""Characters in one answer. Claude Code shows only a preview of more."""
MAX_CORRECTIONS = 2000
"""Characters of the owner's corrections that go with the first prompt, whatever it asks."""
SEARCHED_END = 10_000
"""Characters that are searched at each end of a long paste or error."""
MAX_EMBEDDED = 30
"""Guidelines without a vector that a prompt waits for. More are left to the background."""
BRIEFING_TOKENS = range(250, 2001)
"""The sizes of a briefing. A shorter one says too little to be worth reading the transcript."""

_IN_PART = "\n\nThe conversation is very long, so this covers only its later tool calls."
_FOR_SOME_FILES = re.compile(r"---\s*\n(?:(?!---).*\n)*?paths:")


def advise(place: Place, event: Event, conversation: Conversation, dose: str | None) -> str:
    """Return what the conversation has not been told yet, and note it in `conversation`."""
    parts = []
    conversation.stamp, conversation.filters = library_stamp(str(place.library)), {}
    if store := open_library(place):
        with store:
            try:
                with _offline():
                    embedder = cached_embedder(store, _QuickEmbedder())
                    pack = pack_library(store, embedder=embedder, anonymise=False)
                    parts = _guidelines(pack, place, event, conversation, dose)
            except _NotEmbedded as lack:
                if lack.too_many:
                    learn_in_background(place, going_on=conversation.transcript)
                pack = pack_library(store, embedder=None, anonymise=False)
                parts = _guidelines(pack, place, event, conversation, dose)
    if event.kind == "start" and event.source == "compact":
        room = MAX_ANSWER - sum(len(part) + 2 for part in parts)
        parts.append(_briefing(place, Path(conversation.transcript), room))
    return "\n\n".join(filter(None, parts))


def _guidelines(
    pack: Pack, place: Place, event: Event, conversation: Conversation, dose: str | None
) -> list[str]:
    resolved = resolve(pack, place, conversation, dose)
    conversation.filters = make_filters(resolved.checked, conversation.warned)
    selector = pack.selector(resolved)
    selector.shown.update(conversation.shown)
    selector.spent = conversation.spent
    selector.notice(rules := _rule_files(place))
    # The core goes with any event: it may be new since the start, or too long for one answer.
    standing, advice = [pack.guidelines[i] for i in resolved.core], Advice()
    if event.kind in ("prompt", "subagent") and resolved.dose.by_turn and not resolved.prescription:
        standing += _corrections(pack, resolved)
    if event.kind == "prompt":
        advice = selector.for_request(_ends(event.prompt))
    elif event.error:
        advice = selector.after_result(_ends(event.error), event.tool, event.arguments, failed=True)
    if len(advice.text) > MAX_ANSWER:
        advice = Advice()
    conversation.shown += advice.ids
    conversation.spent = selector.spent
    new = (g for g in standing if g.id not in conversation.shown and g.text not in rules)
    room = MAX_ANSWER - 2 - len(advice.text)
    given = _fitting((as_shown_in(g, resolved.project) for g in new), room)
    conversation.shown += [guideline.id for guideline in given]
    return [render_part(CORE_HEADING, given), advice.text]


def _corrections(pack: Pack, resolved: ResolvedDose) -> list[Guideline]:
    """Choose the owner's corrections that go with the first prompt. The rest are retrieved.

    A prompt seldom tells what the agent will do: any task may come to install a package.
    """
    others = (
        g for i, g in enumerate(pack.guidelines) if resolved.allowed[i] and i not in resolved.core
    )
    said = [guideline for guideline in others if guideline.said and not guideline.stale]
    return _fitting(sorted(said, key=lambda g: (-g.support, -g.since)), MAX_CORRECTIONS)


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


def _rule_files(place: Place) -> str:
    """Return what the agent reads by itself, and so need not be told."""
    checkout, folder = find_checkout(place.folder), place.folder.resolve()
    top = Path(checkout.root) if checkout else folder
    folders = [above for above in (folder, *folder.parents) if above.is_relative_to(top)]

    def read(*patterns: str) -> list[str]:
        files = (file for above in folders for name in patterns for file in above.glob(name))
        return [file.read_text("utf-8-sig", "replace") for file in files if file.is_file()]

    texts = [text for text in read(*place.agent.rule_files) if not _FOR_SOME_FILES.match(text)]
    replacements = read(*place.agent.replace_agents_md)
    if not replacements or any("@AGENTS.md" in text.split() for text in replacements):
        texts += read("AGENTS.md")
    return "\n".join(texts)


def _ends(text: str) -> str:
    if len(text) <= 2 * SEARCHED_END:
        return text
    return f"{text[:SEARCHED_END]}\n{text[-SEARCHED_END:]}"


def _briefing(place: Place, path: Path, room: int) -> str:
    from memdose.integrations.coding_agents.transcript import read_transcript
    from memdose_distill.session.handoff import write_briefing

    tokens = min(BRIEFING_TOKENS[-1], (room - len(_IN_PART)) // 4)
    if tokens not in BRIEFING_TOKENS or not path.is_file():
        return ""
    transcript = read_transcript(place.agent, path)
    if not transcript.run:
        return ""
    return write_briefing(transcript.run, tokens).text + ("" if transcript.is_whole else _IN_PART)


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


class _QuickEmbedder:
    """An embedder that is loaded only if it is needed, and does little."""

    name = MODEL

    def embed(self, texts: Sequence[str]) -> Rows:
        embedder = load_embedder()
        if not embedder or len(texts) > MAX_EMBEDDED:
            raise _NotEmbedded(too_many=bool(embedder))
        return embedder.embed(texts)
