"""Making a pack from the library's latest version, with no personal data in it."""

import json
from collections.abc import Iterable, Sequence, Set
from dataclasses import replace
from types import EllipsisType

from memdose_distill.library.caches import cached_embedder
from memdose_distill.library.store import Store
from memdose_distill.merge.records import LibrarySnapshot, Source
from memdose_dosing.pack import Pack, build_pack
from memdose_dosing.records import Guideline, Scope
from memdose_dosing.retrieval.embedder import Embedder
from memdose_dosing.scope import in_scope
from memdose_dosing.storage import digest

_MAX_UNAIDED_TASKS = 200
"""Tasks that needed no guideline which a pack keeps, as vectors. It bounds the pack's size."""


def pack_library(
    store: Store,
    scope: Scope = Scope(),
    embedder: Embedder | EllipsisType | None = ...,
    *,
    anonymise: bool = True,
) -> Pack:
    """Pack the deliverable guidelines that are in scope and not private, with the prescriptions.

    A prescription is stale unless this pack, within the prescription's own scope, holds exactly
    the guidelines that it was measured on.

    Args:
        embedder: By default the installed one. `None` makes a pack without vectors.
        anonymise: `False` keeps personal data in. Use it only for a pack that goes straight to
            the owner's own agent, and is never written.
    """
    with store.database.reading():
        version, guidelines, prescribed = store.version, store.guidelines(), store.prescriptions()
        sources = store.sources()
    private = {guideline.id for guideline in guidelines if guideline.private}
    chosen = [g for g in guidelines if g.deliverable and not g.private and in_scope(g, scope)]
    personal: dict[str, str] = {}
    unchecked: dict[str, str] = {}
    if anonymise:  # imported late, since a hook would wait for its patterns to compile
        from memdose_distill.redaction.anonymise import anonymous_guideline, personal_data_in

        personal = {g.id: kind for g in chosen if not g.pinned and (kind := personal_data_in(g))}
        chosen = [g for g in chosen if g.id not in personal]
        unchecked = _private_checks(store, version, chosen)
        chosen = [replace(g, check=None) if g.id in unchecked else g for g in chosen]
        chosen = [anonymous_guideline(g) for g in chosen]
    chosen = [_without_private_links(guideline, private) for guideline in chosen]
    unaided = unaided_tasks(sources, chosen, scope)
    if isinstance(embedder, EllipsisType):
        embedder = cached_embedder(store) if chosen else None
    within = {p.scope: [g for g in chosen if in_scope(g, p.scope)] for p in prescribed}
    return build_pack(
        chosen,
        prescribed,
        library_version=version,
        embedder=embedder,
        unaided=unaided,
        embed_as=anonymous_tasks(store, sources, chosen, unaided) if anonymise and embedder else {},
        warnings=[
            f"{id} is left out, as it seems to hold {kind}. Reword it with `memdose edit`, or let "
            "it in as it is with `memdose pin`."
            for id, kind in personal.items()
        ]
        + [
            f"The check of {id} is left out, as it seems to hold {kind}. Its text is still given. "
            f"See `memdose why {id}`, and give it another check with `memdose add --check`."
            for id, kind in unchecked.items()
        ],
        unaided_within={
            s: unaided_tasks(sources, own, s) for s, own in within.items() if s != Scope()
        },
    )


def _private_checks(store: Store, version: int, guidelines: Sequence[Guideline]) -> dict[str, str]:
    """Map the id of each guideline whose check must stay in the library to the reason."""
    from memdose_distill.redaction.anonymise import personal_data_in_check, possible_ids_in_check

    found = {g.id: kind for g in guidelines if (kind := personal_data_in_check(g))}
    doubtful = {
        g.id: words
        for g in guidelines
        if not (g.id in found or g.pinned or g.added) and (words := possible_ids_in_check(g))
    }
    if not doubtful:
        return found
    snapshot = store.snapshot(version)
    for id, words in doubtful.items():
        record = snapshot.entries[id]
        cited = {c.run for lesson in snapshot.lessons_of(record) for c in lesson.citations}
        cited |= {firing.run for result in record.replays for firing in result.replay.firings}
        if not record.decision.check and any(_is_rare(store, snapshot, w, cited) for w in words):
            found[id] = "a value from one or two scenarios"
    return found


def _is_rare(store: Store, snapshot: LibrarySnapshot, word: str, cited: Set[str]) -> bool:
    """Say whether a word comes from the cited runs, and too few scenarios share it."""
    from memdose_distill.redaction.anonymise import MIN_SCENARIOS

    sql = "SELECT 1 FROM transcripts WHERE id = ? AND instr(lower(body), lower(?))"
    stored = json.dumps(word)[1:-1]
    scenarios = set()
    for ids in (cited & snapshot.sources.keys(), snapshot.sources.keys() - cited):
        for id in ids:
            key = snapshot.sources[id].scenario_key
            if key not in scenarios and store.database.value(sql, (id, stored)):
                scenarios.add(key)
                if len(scenarios) >= MIN_SCENARIOS:
                    return False
        if not scenarios:
            return False
    return True


def anonymous_tasks(
    store: Store, sources: Sequence[Source], guidelines: Sequence[Guideline], unaided: Iterable[str]
) -> dict[str, str]:
    """Map each task that a pack embeds to a wording without personal words."""
    from memdose_distill.redaction.anonymise import anonymous_task, learn_vocabulary

    tasks = {*unaided, *(task for g in guidelines for task in g.source_tasks)}
    if not tasks:
        return {}
    # The runs of those tasks are read first, since they show who is named in them.
    order = {s.digest: (s.task not in tasks, s.digest) for s in sources}
    mined = sorted((order[hash], id) for id, hash in store.minable().items() if hash in order)
    vocabulary = learn_vocabulary(
        ((source.scenario_key, source.task) for source in sources),
        store.runs(id for _, id in mined),
        public=[word for g in guidelines for word in (g.text, g.when, *g.tools, *g.cues)],
    )
    return {task: anonymous_task(task, vocabulary) for task in tasks}


def unaided_tasks(
    sources: Iterable[Source], guidelines: Sequence[Guideline], scope: Scope = Scope()
) -> list[str]:
    """List tasks that passed with tools which no guideline is about. Similar ones need none."""
    prose = (g for g in guidelines if g.deliverable and not (g.private or g.is_example))
    advised = {tool for guideline in prose for tool in guideline.tools}
    passed = [s for s in sources if s.passed and s.tools and s.task.strip()]
    labels = {(s.agent, s.environment, s.model) for s in passed}
    wanted = {each for each in labels if _labels_in_scope(scope, *each)}
    passed = [s for s in passed if (s.agent, s.environment, s.model) in wanted]
    helped = {s.scenario_key for s in passed if not advised.isdisjoint(s.tools)}
    return sorted({s.task for s in passed if s.scenario_key not in helped}, key=digest)[
        :_MAX_UNAIDED_TASKS
    ]


def _labels_in_scope(scope: Scope, agent: str, environment: str, model: str) -> bool:
    taught = Scope((agent,), (environment,), (model,))
    return in_scope(Guideline(id="", text="", scope=taught), scope)


def _without_private_links(guideline: Guideline, private: set[str]) -> Guideline:
    """Remove links to private guidelines, so that not even their ids leave the library."""
    return replace(
        guideline,
        conflicts=tuple(id for id in guideline.conflicts if id not in private),
        supersedes=tuple(id for id in guideline.supersedes if id not in private),
    )
