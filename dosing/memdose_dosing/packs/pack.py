"""The pack: guidelines and prescriptions, and selection from them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from types import EllipsisType
from typing import Any

from memdose_dosing.delivery.core import ranked
from memdose_dosing.digest import digest
from memdose_dosing.dose import Prescribed
from memdose_dosing.errors import InputError
from memdose_dosing.guideline import Guideline, Scope
from memdose_dosing.holdout import held_out
from memdose_dosing.packs.contents import Contents
from memdose_dosing.packs.fingerprint import fingerprint
from memdose_dosing.portable import map_text, without_home
from memdose_dosing.prescription import Prescription
from memdose_dosing.projects import Project
from memdose_dosing.retrieval.embed import Embedder, load_embedder
from memdose_dosing.scope import in_scope
from memdose_dosing.selection import Selection


class Pack:
    """Guidelines, and the dose of them that each model should get. Safe to share among threads."""

    def __init__(self, contents: Contents) -> None:
        self._contents = contents

    @property
    def guidelines(self) -> tuple[Guideline, ...]:
        """Pinned ones first, then the most confident."""
        return self._contents.guidelines

    @property
    def prescriptions(self) -> tuple[Prescription, ...]:
        return self._contents.prescriptions

    @property
    def fingerprint(self) -> str:
        """A hash of what could be delivered. Prescriptions are no part of it."""
        return self._contents.fingerprint

    def select(
        self,
        task: str,
        model: str | None = None,
        dose: str | None = None,
        error: str | None = None,
        *,
        tools: Iterable[Any] | None = None,
        project: Project | None = None,
    ) -> Selection:
        """What `model` is shown for `task`. `dose` overrides its prescription.

        `error`, the latest tool error, is searched for beside the task. With `tools`, names or
        schemas, advice about other tools is left out; with `project`, that for other projects.
        """
        if not isinstance(task, str):
            raise InputError(f"A task is text, not {type(task).__name__}. For messages, use apply.")
        inside = self._contents
        return inside.select(inside.warned(model, dose, project, tools), task, error)

    def apply(
        self,
        messages: Sequence[Any],
        model: str | None = None,
        dose: str | None = None,
        *,
        task: str | None = None,
        error: str | None = None,
        tools: Iterable[Any] | None = None,
        project: Project | None = None,
    ) -> list[Any]:
        """A new list of messages, in their own dialect, with the dose in place of any earlier one.

        The task is the user's opening message, unless `task` gives it.
        """
        inside = self._contents
        return inside.apply(
            inside.warned(model, dose, project, tools), messages, model, task, error
        )

    def assign(
        self, conversation_id: object, model: str | None = None, holdout: float = 0.1
    ) -> str:
        """The dose for a conversation: `none` for a `holdout` share of ids, else the model's own.

        An id stays on its side in every process and with every pack.
        """
        if held_out(conversation_id, holdout):
            return "none"
        return Prescribed(self._contents.regimen(model, None).dose.name)

    def __repr__(self) -> str:
        return f"<Pack: {len(self.guidelines)} guidelines, {len(self.prescriptions)} prescriptions>"


def contents(pack: Pack) -> Contents:
    """The inside of a pack, for memdose's own use."""
    return pack._contents


def restricted(pack: Pack, ids: Collection[str], model: str) -> Pack:
    """The same pack, with every guideline but these withheld from `model`."""
    inside = contents(pack)
    guidelines = [
        g if g.id in ids else replace(g, withheld_from=(*g.withheld_from, model))
        for g in inside.guidelines
    ]
    own = digest(inside.fingerprint, fingerprint(guidelines))
    return Pack(Contents(guidelines, (), inside.library_version, own, inside.vectors()))


def build_pack(
    guidelines: Iterable[Guideline],
    prescriptions: Iterable[Prescription] = (),
    *,
    library_version: int = 0,
    embedder: Embedder | EllipsisType | None = ...,
    unaided: Sequence[str] = (),
    unaided_within: Mapping[Scope, Sequence[str]] | None = None,
    embed_as: Mapping[str, str] | None = None,
    warnings: Sequence[str] = (),
) -> Pack:
    """A pack of the deliverable guidelines that are not private. Nothing is embedded until needed.

    A prescription that was measured on other guidelines is marked stale. `embedder=None` makes a
    pack without vectors. `unaided` are tasks that were passed with no need of any guideline;
    `unaided_within` gives them for the narrower packs that prescriptions were measured on.
    `embed_as` gives the words to embed in place of a task's own; a task with none is left out.
    `warnings` are about the making of the pack, and are not saved with it.
    """
    kept = ranked(g for g in guidelines if g.deliverable and not g.private)

    def measured(scope: Scope) -> str:
        tasks = (unaided_within or {}).get(scope, unaided)
        return fingerprint((g for g in kept if in_scope(g, scope)), tasks)

    checked = [
        p if p.guidelines_digest == measured(p.scope) else replace(p, stale=True)
        for p in sorted(prescriptions, key=lambda p: p.model)
    ]
    source = load_embedder if isinstance(embedder, EllipsisType) else lambda: embedder
    whole = fingerprint(kept, unaided)

    def reworded(tasks: Sequence[str]) -> tuple[str, ...]:
        return tuple(filter(None, ((embed_as or {}).get(task, task) for task in tasks)))

    return Pack(
        Contents(
            [replace(_portable(g), source_tasks=reworded(g.source_tasks)) for g in kept],
            [map_text(without_home, prescription) for prescription in checked],
            library_version,
            whole,
            embedder=source,
            embed=True,
            unaided=reworded(unaided),
            warnings=warnings,
        )
    )


def _portable(g: Guideline) -> Guideline:
    """Its labels without home folders. They still match, so the fingerprint takes no notice."""
    labels = g.scope, g.origins, g.withheld_from, g.stale
    scope, origins, withheld_from, stale = map_text(without_home, labels)
    return replace(g, scope=scope, origins=origins, withheld_from=withheld_from, stale=stale)
