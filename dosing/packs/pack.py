"""The pack: guidelines and prescriptions, and selection from them."""

import logging
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from types import EllipsisType
from typing import Any

from dosing.delivery.core import ranked
from dosing.delivery.messages import deliver, task_text
from dosing.delivery.regimen import Regimen, make_regimen
from dosing.dose import DEFAULT_DOSE, Dose
from dosing.errors import InputError
from dosing.guideline import Guideline, Scope
from dosing.models import prescription_for
from dosing.packs.fingerprint import fingerprint
from dosing.prescription import Prescription
from dosing.projects import Project, named_project
from dosing.retrieval.embed import MODEL, Embedder, load_embedder
from dosing.retrieval.indexes import MeaningIndex
from dosing.retrieval.ranking import Retriever
from dosing.retrieval.vectors import Vectors, embed_guidelines
from dosing.scope import in_scope
from dosing.selection import Selection

log = logging.getLogger("memdose")

_MAX_PLANS = 256  # behind a proxy, clients choose the model names


class Contents:
    """All of a pack that users do not see. What is costly is made on first use, once."""

    def __init__(
        self,
        guidelines: Sequence[Guideline],
        prescriptions: Sequence[Prescription],
        library_version: int,
        fingerprint: str,
        vectors: Vectors | None = None,
        embedder: Callable[[], Embedder | None] = load_embedder,
        default_dose: str = DEFAULT_DOSE,
        embed: bool = False,
        unaided: Sequence[str] = (),
    ) -> None:
        self.guidelines = tuple(replace(g, source_tasks=()) for g in guidelines)
        self.prescriptions = tuple(prescriptions)
        self.library_version = library_version
        self.default_dose = default_dose
        self.fingerprint = fingerprint
        self.projects = sorted({name for g in guidelines for name in g.scope.projects})
        self._vectors = vectors
        self._unembedded = guidelines if embed else ()
        self._unaided = unaided
        self._embedder = embedder
        self._retriever: Retriever | None = None
        self._regimens: dict[tuple[str | None, ...], Regimen] = {}
        self._warned: set[str] = set()
        self._lock = threading.RLock()

    def vectors(self) -> Vectors | None:
        with self._lock:
            if self._unembedded and (embedder := self._embedder()):
                self._vectors = embed_guidelines(self._unembedded, embedder, self._unaided)
            self._unembedded = ()
            return self._vectors

    def retriever(self) -> Retriever:
        with self._lock:
            if self._retriever is None:
                self._retriever = Retriever(self.guidelines, self._meaning())
            return self._retriever

    def _meaning(self) -> MeaningIndex | None:
        vectors = self.vectors()
        if vectors is None:
            if self.guidelines:
                log.warning("This pack has no vectors, so retrieval works on words alone.")
            return None
        embedder = self._embedder()
        if embedder and embedder.name == MODEL:
            embedder = load_embedder()  # past a library's cache, which is no place for queries
        if embedder and embedder.name != vectors.embedder:
            log.warning(
                "This pack's vectors are from %r, not %s, so retrieval works on words alone. "
                "Export it again.",
                vectors.embedder,
                embedder.name,
            )
            return None
        return MeaningIndex(vectors, embedder) if embedder else None

    def regimen(
        self, model: str | None, dose: str | None, project: Project | None = None
    ) -> Regimen:
        key = model, dose, named_project(project, self.projects)
        with self._lock:
            if key not in self._regimens:
                if len(self._regimens) == _MAX_PLANS:
                    del self._regimens[next(iter(self._regimens))]
                self._regimens[key] = self._regimen(*key)
            return self._regimens[key]

    def _regimen(self, model: str | None, dose: str | None, project: str | None) -> Regimen:
        prescription = prescription_for(self.prescriptions, model)
        prescribed = Dose.parse(prescription.dose if prescription else self.default_dose)
        chosen = prescribed if dose is None else Dose.parse(dose)
        regimen = make_regimen(
            self.guidelines, model, chosen, prescription if dose is None else None, project
        )
        if dose is None and not prescription and self.prescriptions:
            known = ", ".join(p.model for p in self.prescriptions)
            asked = f"No prescription fits {model}" if model else "No model was named"
            return replace(
                regimen, warnings=(f"{asked}; calibrated are: {known}.", *regimen.warnings)
            )
        if dose is not None and prescription and chosen == prescribed:
            # An explicit dose draws on the whole pack, so that a new calibration is not bound
            # by an old one's scope. It is the calibrated dose only where that changes nothing.
            measured = make_regimen(self.guidelines, model, chosen, prescription, project)
            return measured if (measured.allowed == regimen.allowed).all() else regimen
        return regimen

    def select(self, regimen: Regimen, task: str, error: str | None = None) -> Selection:
        retrieved: list[Guideline] = []
        if regimen.dose.retrieves and regimen.allowed.sum() > len(regimen.core):
            retriever = self.retriever()
            scores = retriever.scores(task, error)
            retrieved = retriever.retrieve(scores, regimen.dose, regimen.allowed, regimen.core)
        return regimen.beside(retrieved)

    def warn_once(self, warnings: Iterable[str]) -> None:
        with self._lock:
            for warning in warnings:
                if warning not in self._warned:
                    self._warned.add(warning)
                    log.warning("%s", warning)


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
        project: Project | None = None,
    ) -> Selection:
        """What `model` is shown for `task`. `dose` overrides its prescription.

        `error`, the latest tool error, is searched for beside the task.
        """
        if not isinstance(task, str):
            raise InputError(f"A task is text, not {type(task).__name__}. For messages, use apply.")
        regimen = self._contents.regimen(model, dose, project)
        if dose is None:
            self._contents.warn_once(regimen.warnings)
        return self._contents.select(regimen, task, error)

    def apply(
        self,
        messages: Sequence[Any],
        model: str | None = None,
        dose: str | None = None,
        *,
        task: str | None = None,
        error: str | None = None,
        project: Project | None = None,
    ) -> list[Any]:
        """A new list of OpenAI or Anthropic messages, with the dose in place of any earlier one.

        The task is the user's opening message, unless `task` gives it.
        """
        selection = self.select(task or task_text(messages), model, dose, error, project=project)
        return deliver(messages, selection, model, task=task)

    def __repr__(self) -> str:
        return f"<Pack: {len(self.guidelines)} guidelines, {len(self.prescriptions)} prescriptions>"


def contents(pack: Pack) -> Contents:
    """The inside of a pack, for memdose's own use."""
    return pack._contents


def build_pack(
    guidelines: Iterable[Guideline],
    prescriptions: Iterable[Prescription] = (),
    *,
    library_version: int = 0,
    embedder: Embedder | EllipsisType | None = ...,
    unaided: Sequence[str] = (),
    unaided_within: Mapping[Scope, Sequence[str]] | None = None,
) -> Pack:
    """A pack of the deliverable guidelines that are not private. Nothing is embedded until needed.

    A prescription that was measured on other guidelines is marked stale. `embedder=None` makes a
    pack without vectors. `unaided` are tasks that were passed with no need of any guideline;
    `unaided_within` gives them for the narrower packs that prescriptions were measured on.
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
    return Pack(
        Contents(
            kept, checked, library_version, whole, embedder=source, embed=True, unaided=unaided
        )
    )
