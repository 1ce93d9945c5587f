"""The inside of a pack: its vectors, its index, and what each model gets from it."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from memdose_dosing.delivery.advisor import Advice, Advisor
from memdose_dosing.delivery.messages import deliver
from memdose_dosing.delivery.query import own_words
from memdose_dosing.delivery.regimen import Regimen, make_regimen
from memdose_dosing.delivery.turns import deliver_turns
from memdose_dosing.dose import DEFAULT_DOSE, Dose, Prescribed
from memdose_dosing.forks import LOADING
from memdose_dosing.guideline import Guideline
from memdose_dosing.models import prescription_for
from memdose_dosing.packs.fingerprint import uses_format_2
from memdose_dosing.prescription import Prescription
from memdose_dosing.projects import Project, named_project
from memdose_dosing.retrieval.embed import MODEL, Embedder, load_embedder
from memdose_dosing.retrieval.indexes import MeaningIndex
from memdose_dosing.retrieval.ranking import Retriever
from memdose_dosing.retrieval.vectors import Vectors, embed_guidelines
from memdose_dosing.selection import Selection
from memdose_dosing.tools import tool_names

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
        warnings: Sequence[str] = (),
    ) -> None:
        self.warnings = tuple(warnings)
        self.guidelines = tuple(replace(g, source_tasks=()) for g in guidelines)
        self.prescriptions = tuple(prescriptions)
        self.library_version = library_version
        self.default_dose = default_dose
        self.fingerprint = fingerprint
        self.projects = sorted({name for g in guidelines for name in g.scope.projects})
        self.format_1 = not any(map(uses_format_2, guidelines))
        self._vectors = vectors
        self._unembedded = guidelines if embed else ()
        self._unaided = unaided
        self._embedder = embedder
        self._retriever: Retriever | None = None
        self._regimens: dict[tuple[object, ...], Regimen] = {}
        self._warned: set[str] = set()

    def vectors(self) -> Vectors | None:
        with LOADING:
            if self._unembedded and (embedder := self._embedder()):
                self._vectors = embed_guidelines(self._unembedded, embedder, self._unaided)
            self._unembedded = ()
            return self._vectors

    def retriever(self) -> Retriever:
        if self._retriever is None:
            with LOADING:
                self._retriever = self._retriever or Retriever(self.guidelines, self._meaning())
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
        self,
        model: str | None,
        dose: str | None,
        project: Project | None = None,
        tools: Iterable[Any] | None = None,
    ) -> Regimen:
        if isinstance(dose, Prescribed) and dose == self.regimen(model, None).dose.name:
            dose = None
        key = model, dose, named_project(project, self.projects), tool_names(tools)
        if (regimen := self._regimens.get(key)) is None:
            with LOADING:
                if len(self._regimens) == _MAX_PLANS:
                    del self._regimens[next(iter(self._regimens))]
                regimen = self._regimens[key] = self._regimen(*key)
        return regimen

    def _regimen(
        self, model: str | None, dose: str | None, project: str | None, tools: frozenset[str] | None
    ) -> Regimen:
        prescription = prescription_for(self.prescriptions, model)
        prescribed = Dose.parse(prescription.dose if prescription else self.default_dose)
        chosen = prescribed if dose is None else Dose.parse(dose)
        regimen = make_regimen(
            self.guidelines, model, chosen, prescription if dose is None else None, project, tools
        )
        regimen = replace(regimen, warnings=(*regimen.warnings, *self.warnings))
        if dose is None and not prescription and self.prescriptions:
            known = ", ".join(p.model for p in self.prescriptions)
            asked = f"No prescription fits {model}" if model else "No model was named"
            return replace(
                regimen, warnings=(f"{asked}; calibrated are: {known}.", *regimen.warnings)
            )
        if dose is not None and prescription and chosen == prescribed:
            # An explicit dose draws on the whole pack, so that a new calibration is not bound
            # by an old one's scope. It is the calibrated dose only where that changes nothing.
            measured = make_regimen(self.guidelines, model, chosen, prescription, project, tools)
            return measured if (measured.allowed == regimen.allowed).all() else regimen
        return regimen

    def advisor(
        self,
        model: str | None,
        dose: str | None = None,
        tools: Iterable[Any] | None = None,
        project: Project | None = None,
    ) -> Advisor:
        """For one conversation."""
        return self._advisor(self.regimen(model, dose, project, tools))

    def _advisor(self, regimen: Regimen) -> Advisor:
        return Advisor(self.guidelines, regimen, self.retriever)

    def select(self, regimen: Regimen, task: str, error: str | None = None) -> Selection:
        if not (regimen.dose.retrieves and regimen.retrievable):
            return regimen.fixed
        if regimen.dose.by_turn:
            advisor = self._advisor(regimen)
            mending = advisor.after_result(error, failed=True) if error else Advice()
            request = advisor.for_request(task)
            text = "\n\n".join(advice.text for advice in (request, mending) if advice.text)
            return replace(regimen.fixed, retrieved=request.ids + mending.ids, retrieved_text=text)
        retriever = self.retriever()
        scores = retriever.scores(own_words(task), error)
        return regimen.beside(
            retriever.retrieve(scores, regimen.dose, regimen.allowed, regimen.core)
        )

    def apply(
        self,
        regimen: Regimen,
        messages: Sequence[Any],
        served_by: str | None,
        task: str | None = None,
        error: str | None = None,
        marks_elsewhere: int = 0,
    ) -> list[Any]:
        """`served_by` is the model that decides about cache marks."""
        if regimen.dose.by_turn:
            advisor = self._advisor(regimen)
            return deliver_turns(
                messages,
                advisor,
                served_by,
                task=task,
                error=error,
                marks_elsewhere=marks_elsewhere,
            )
        return deliver(
            messages,
            lambda asked: self.select(regimen, asked, error),
            served_by,
            task=task,
            marks_elsewhere=marks_elsewhere,
        )

    def warned(
        self,
        model: str | None,
        dose: str | None,
        project: Project | None,
        tools: Iterable[Any] | None,
    ) -> Regimen:
        """The regimen, after logging once each doubt about a dose that was not overridden."""
        regimen = self.regimen(model, dose, project, tools)
        for warning in regimen.warnings if dose is None or isinstance(dose, Prescribed) else ():
            if warning not in self._warned:
                self._warned.add(warning)
                log.warning("%s", warning)
        return regimen
