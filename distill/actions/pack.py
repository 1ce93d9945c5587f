"""The library's latest version as a pack."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from types import EllipsisType

from distill.consolidation.entry import Source
from distill.library.store import Store
from distill.library.vectors import cached_embedder
from dosing.digest import digest
from dosing.guideline import Guideline, Scope
from dosing.packs.pack import Pack, build_pack
from dosing.retrieval.embed import Embedder
from dosing.scope import in_scope

_UNAIDED = 200


def pack_library(
    store: Store, scope: Scope = Scope(), embedder: Embedder | EllipsisType | None = ...
) -> Pack:
    """The deliverable guidelines that are in scope and not private, with the prescriptions.

    A prescription is stale unless this pack, within the prescription's own scope, holds exactly
    the guidelines that it was measured on. `embedder=None` makes a pack without vectors.
    """
    with store.database.reading():
        version, guidelines, prescribed = store.version, store.guidelines(), store.prescriptions()
        sources = store.sources()
    private = {guideline.id for guideline in guidelines if guideline.private}
    chosen = [_unlinked(g, private) for g in guidelines if in_scope(g, scope)]
    if isinstance(embedder, EllipsisType):
        embedder = cached_embedder(store) if chosen else None
    within = {p.scope: [g for g in chosen if in_scope(g, p.scope)] for p in prescribed}
    return build_pack(
        chosen,
        prescribed,
        library_version=version,
        embedder=embedder,
        unaided=unaided_tasks(sources, chosen, scope),
        unaided_within={
            s: unaided_tasks(sources, own, s) for s, own in within.items() if s != Scope()
        },
    )


def unaided_tasks(
    sources: Iterable[Source], guidelines: Sequence[Guideline], scope: Scope = Scope()
) -> list[str]:
    """Tasks that were passed with tools which no guideline is about. Others like them need none."""
    advised = {tool for g in guidelines if g.deliverable and not g.private for tool in g.tools}
    passed = [s for s in sources if s.passed and s.tools and s.task.strip()]
    passed = [s for s in passed if _in(scope, s.agent, s.environment, s.model)]
    needy = {s.scenario_key for s in passed if not advised.isdisjoint(s.tools)}
    return sorted({s.task for s in passed if s.scenario_key not in needy}, key=digest)[:_UNAIDED]


@lru_cache(maxsize=256)  # many runs, few teachers
def _in(scope: Scope, agent: str, environment: str, model: str) -> bool:
    taught = Scope((agent,), (environment,), (model,))
    return in_scope(Guideline(id="", text="", scope=taught), scope)


def _unlinked(guideline: Guideline, private: set[str]) -> Guideline:
    """Not even the id of a private guideline leaves the library."""
    return replace(
        guideline,
        conflicts=tuple(id for id in guideline.conflicts if id not in private),
        supersedes=tuple(id for id in guideline.supersedes if id not in private),
    )
