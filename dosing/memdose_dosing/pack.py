"""The pack: guidelines and prescriptions, and what each model gets from them."""

import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from operator import attrgetter
from types import EllipsisType
from typing import Any

from memdose_dosing.checks import format_warning
from memdose_dosing.dose import DEFAULT_DOSE, DEFAULT_DOSE_WITH_CHECKS, Dose, Prescribed, held_out
from memdose_dosing.errors import InputError
from memdose_dosing.inject import inject
from memdose_dosing.messages import tool_names
from memdose_dosing.records import Guideline, Prescription, Scope, Selection
from memdose_dosing.render import KnownCores
from memdose_dosing.retrieval.embedder import LOADING, MODEL, Embedder, load_embedder
from memdose_dosing.retrieval.indexes import MeaningIndex, Vectors, embed_guidelines, mask_values
from memdose_dosing.retrieval.ranking import Retriever
from memdose_dosing.retrieval.tuning import TUNING
from memdose_dosing.scope import Project, in_scope, named_project, prescription_for
from memdose_dosing.selector import (
    ResolvedDose,
    Selector,
    choose_core,
    core_candidates,
    ranked,
    resolve_dose,
    well_supported,
)
from memdose_dosing.storage import digest
from memdose_dosing.text import map_text, without_home

log = logging.getLogger("memdose")

_CACHED_DOSES = 256
"""The resolved doses that a pack keeps. Behind a proxy, clients choose the model names."""


class Pack:
    """Guidelines, and the dose of them that each model should get. Threads can share one.

    Get one from `load_pack`. An agent needs `apply` or `select`, `check`, and perhaps `assign`.
    Whatever is costly, such as the search index, is made on first use.
    """

    def __init__(
        self,
        guidelines: Sequence[Guideline],
        prescriptions: Sequence[Prescription] = (),
        *,
        library_version: int,
        fingerprint: str,
        content_hash: str,
        default_dose: str = DEFAULT_DOSE,
        vectors: Vectors | None = None,
        embedder: Embedder | EllipsisType | None = None,
        unaided: Sequence[str] = (),
        warnings: Sequence[str] = (),
        examples: Sequence[Guideline] = (),
        example_vectors: Vectors | None = None,
        embed_as: Mapping[str, str] | None = None,
    ) -> None:
        """Takes `vectors`, or an `embedder` to make them. `build_pack` explains the rest."""
        self._guidelines = tuple(replace(g, source_tasks=()) for g in guidelines)
        self._prescriptions = tuple(prescriptions)
        self.library_version = library_version
        self._fingerprint = fingerprint
        self.content_hash = content_hash
        """Unlike `fingerprint`, this changes with anything that can affect one selection."""
        self.default_dose = default_dose
        self.warnings = tuple(warnings)
        self.projects = sorted({name for g in guidelines for name in g.scope.projects})
        self._vectors, self._embedder = vectors, embedder
        self._to_embed = () if embedder is None else guidelines
        self._examples = tuple(replace(g, source_tasks=()) for g in examples)
        self._example_vectors = example_vectors
        self._example_requests = [g.source_tasks for g in examples]
        self._examples_to_embed = () if embedder is None else examples
        self._unaided, self._embed_as = unaided, embed_as
        self._retriever: Retriever | None = None
        self._resolved: dict[tuple[object, ...], ResolvedDose] = {}
        self._logged: set[str] = set()

    @property
    def guidelines(self) -> tuple[Guideline, ...]:
        """The pinned ones first, then the most confident."""
        return self._guidelines

    @property
    def examples(self) -> tuple[Guideline, ...]:
        """The worked examples, which only a dose with `examples=N` gives."""
        return self._examples

    @property
    def prescriptions(self) -> tuple[Prescription, ...]:
        """The dose calibrated for each model."""
        return self._prescriptions

    @property
    def fingerprint(self) -> str:
        """A hash of the words that could be delivered, and when."""
        return self._fingerprint

    @property
    def guidelines_digest(self) -> str:
        """The fingerprint without its last part, which covers the worked examples if a
        prescription gives them."""
        return self._fingerprint[: 2 * _HALF]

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
        """Select the guidelines to show for a task.

        Args:
            task: What the user asked for.
            model: The model that will see them. Its prescription gives the dose.
            dose: A dose to use in place of the prescription.
            error: The latest tool error, which is searched for beside the task.
            tools: The agent's tools, as names or schemas. Advice about others is left out.
            project: The project that the agent works in. Advice for others is left out.

        Returns:
            The ids and the text. Add `selection.text` to the prompt.
        """
        if not isinstance(task, str):
            raise InputError(f"A task is text, not {type(task).__name__}. For messages, use apply.")
        resolved = self.resolve(model, dose, tools=tools, project=project, warn=True)
        return self.selector(resolved).for_task(task, error)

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
        """Add the model's dose to a conversation, in place of any earlier dose.

        Args:
            messages: The conversation, in any dialect. It is not changed.
            model: The model that will see it. Its prescription gives the dose.
            dose: A dose to use in place of the prescription.
            task: The task's text. By default, it is the user's opening message.
            error: The latest tool error, which is searched for beside the task.
            tools: The agent's tools, as names or schemas. Advice about others is left out.
            project: The project that the agent works in. Advice for others is left out.

        Returns:
            A new list of messages in the same dialect.
        """
        resolved = self.resolve(model, dose, tools=tools, project=project, warn=True)
        return self.inject(resolved, messages, model, task=task, error=error)

    def check(
        self,
        messages: Sequence[Any],
        call: Any = None,
        model: str | None = None,
        dose: str | None = None,
        *,
        tools: Iterable[Any] | None = None,
        project: Project | None = None,
    ) -> str | None:
        """Test a tool call that is about to run, or the final reply, against the dose's checks.

        No state is kept. A warning that is already in `messages` for this turn is not given
        again, so a held call goes through when the model repeats it.

        Args:
            messages: The conversation so far, in any dialect, with or without the message that
                makes the call. Include that message if it makes several calls.
            call: `{"name": ..., "arguments": ...}`, or a tool call of any dialect. The arguments
                may be JSON text. None stands for the agent's final reply of the turn.
            model: The model that made the call. Its prescription gives the dose.
            dose: A dose to use in place of the prescription, such as `curated:checks=on`.
            tools: The agent's tools, as names or schemas. Checks that need others do not run.
            project: The project that the agent works in. Checks for others do not run.

        Returns:
            None to go ahead. Otherwise do not run the call, and give the model this text as the
            call's result. For a reply, add it as a user message and ask the model again.
        """
        resolved = self.resolve(model, dose, tools=tools, project=project, warn=True)
        advice = dict.fromkeys(g.text for g in resolved.checker.broken(messages, call))
        return format_warning(advice, reply=call is None) if advice else None

    def assign(
        self, conversation_id: object, model: str | None = None, holdout: float = 0.1
    ) -> str:
        """Choose the dose for a conversation, so that a share of them goes without guidelines.

        Args:
            conversation_id: An id stays on its side in every process and with every pack.
            model: The model whose prescription the other conversations get.
            holdout: The share of ids that get the dose `none`.
        """
        if held_out(conversation_id, holdout):
            return "none"
        return Prescribed(self.resolve(model).dose.name)

    def resolve(
        self,
        model: str | None,
        dose: str | None = None,
        project: Project | None = None,
        tools: Iterable[Any] | None = None,
        *,
        warn: bool = False,
    ) -> ResolvedDose:
        """Work out what a model gets whatever the task. The arguments are those of `select`.

        With `warn`, each doubt about a dose that was not overridden is logged once.
        """
        warn = warn and (dose is None or isinstance(dose, Prescribed))
        if isinstance(dose, Prescribed) and dose == self.resolve(model).dose.name:
            dose = None
        key = model, dose, named_project(project, self.projects), tool_names(tools)
        if (resolved := self._resolved.get(key)) is None:
            with LOADING:
                if len(self._resolved) == _CACHED_DOSES:
                    del self._resolved[next(iter(self._resolved))]
                resolved = self._resolved[key] = self._resolve(*key)
        for warning in resolved.warnings if warn else ():
            if warning not in self._logged:
                self._logged.add(warning)
                log.warning("%s", warning)
        return resolved

    def _resolve(
        self, model: str | None, dose: str | None, project: str | None, tools: frozenset[str] | None
    ) -> ResolvedDose:
        prescription = prescription_for(self.prescriptions, model)
        prescribed = Dose.parse(prescription.dose if prescription else self.default_dose)
        chosen = prescribed if dose is None else Dose.parse(dose)
        resolve = partial(resolve_dose, project=project, tools=tools, examples=self.examples)
        resolved = resolve(self.guidelines, model, chosen, prescription if dose is None else None)
        resolved = replace(resolved, warnings=(*resolved.warnings, *self.warnings))
        if dose is None and not prescription and self.prescriptions:
            known = ", ".join(p.model for p in self.prescriptions)
            asked = f"No prescription fits {model}" if model else "No model was named"
            return replace(
                resolved, warnings=(f"{asked}; calibrated are: {known}.", *resolved.warnings)
            )
        if dose is not None and prescription and chosen == prescribed:
            # An explicit dose draws on the whole pack, so that a new calibration is not bound
            # by an old one's scope. It is the calibrated dose only where that changes nothing.
            measured = resolve(self.guidelines, model, chosen, prescription)
            same = (measured.allowed == resolved.allowed).all()
            return measured if same and measured.examples == resolved.examples else resolved
        return resolved

    def selector(self, resolved: ResolvedDose) -> Selector:
        """Make the selector for one conversation."""
        return Selector(self.guidelines, resolved, self.retriever, self._examples_for)

    def inject(
        self, resolved: ResolvedDose, messages: Sequence[Any], model: str | None, **options: Any
    ) -> list[Any]:
        """Add a resolved dose to messages. The `options` are those of `inject.inject`."""
        cores = [each.fixed.core_text for each in self._resolved.copy().values()]
        known = KnownCores(cores, self.guidelines)
        return inject(messages, self.selector(resolved), model, known=known, **options)

    def newest(self) -> "Pack":
        """Return this pack or, if it follows a file, the one that is now in the file."""
        return self

    def pack_for(self, messages: Sequence[Any]) -> "Pack":
        """Return this pack or, if it follows a file, the one that the conversation began with."""
        return self

    def vectors(self) -> Vectors | None:
        """Return the vectors, which a new pack makes on first use. None without an embedder."""
        with LOADING:
            if self._to_embed and (embedder := self._load_embedder()):
                self._vectors = embed_guidelines(self._to_embed, embedder, self._unaided)
            self._to_embed = ()
            return self._vectors

    def example_vectors(self) -> Vectors | None:
        """The same as `vectors`, for the worked examples."""
        with LOADING:
            if self._examples_to_embed and (embedder := self._load_embedder()):
                self._example_vectors = embed_guidelines(
                    self._examples_to_embed, embedder, embed_as=self._embed_as
                )
            self._examples_to_embed = ()
            return self._example_vectors

    @cached_property
    def examples_hash(self) -> str:
        """Like `content_hash`, for all that can affect which worked examples are given."""
        return digest(examples_digest(self.examples), self._example_requests)

    def _examples_for(self, request: str) -> list[Guideline]:
        """Return the examples whose subtask most of the nearest past requests had, best first."""
        if self._example_index is None:
            return []
        votes = self._example_index.votes(mask_values(request), TUNING)
        order = (-votes).argsort(kind="stable")
        return [self.examples[i] for i in order if votes[i] >= TUNING.example_votes]

    @cached_property
    def _example_index(self) -> MeaningIndex | None:
        with LOADING:
            index = self._meaning(self.example_vectors())
        if index is None:
            log.warning("Worked examples are retrieved by meaning alone, so none will be given.")
        return index

    def retriever(self) -> Retriever:
        """Return the search index, which is built on first use."""
        if self._retriever is None:
            with LOADING:
                self._retriever = self._retriever or Retriever(
                    self.guidelines, self._meaning(self.vectors())
                )
        return self._retriever

    def _load_embedder(self) -> Embedder | None:
        given = self._embedder
        return load_embedder() if given is None or isinstance(given, EllipsisType) else given

    def _meaning(self, vectors: Vectors | None) -> MeaningIndex | None:
        if vectors is None:
            if self.guidelines:
                log.warning("This pack has no vectors, so retrieval works on words alone.")
            return None
        embedder = self._load_embedder()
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

    def __repr__(self) -> str:
        return f"<Pack: {len(self.guidelines)} guidelines, {len(self.prescriptions)} prescriptions>"


def restrict_pack(pack: Pack, ids: Collection[str], model: str) -> Pack:
    """Return the same pack with all but these guidelines and examples withheld from `model`."""
    guidelines, examples = (
        [g if g.id in ids else replace(g, withheld_from=(*g.withheld_from, model)) for g in own]
        for own in (pack.guidelines, pack.examples)
    )
    return Pack(
        guidelines,
        library_version=pack.library_version,
        fingerprint=digest(pack.fingerprint, fingerprint(guidelines)),
        content_hash=digest(pack.content_hash, content_hash(guidelines)),
        vectors=pack.vectors(),
        examples=examples,
        example_vectors=pack.example_vectors(),
    )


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
    """Make a pack of the deliverable guidelines that are not private.

    Nothing is embedded until it is needed.

    Args:
        guidelines: A library's guidelines.
        prescriptions: One that was measured on other guidelines is marked stale.
        library_version: The version of the library that they come from.
        embedder: By default the built-in one. None makes a pack without vectors.
        unaided: Tasks that were passed with no guideline. Similar tasks need none.
        unaided_within: The same, for each scope that a prescription was measured on.
        embed_as: The words to embed in place of a task's own. A task that is mapped to an empty
            string is left out, and one that is not listed keeps its words.
        warnings: Warnings from the making of the pack. They are not saved with it.
    """
    public = ranked(g for g in guidelines if g.deliverable and not g.private)
    kept, examples = [g for g in public if not g.is_example], [g for g in public if g.is_example]

    def is_fresh(prescription: Prescription) -> bool:
        scope, measured = prescription.scope, prescription.guidelines_digest
        scoped = [guideline for guideline in kept if in_scope(guideline, scope)]
        dose = Dose.parse(prescription.dose)
        given = [example for example in examples if in_scope(example, scope)]
        if dose.examples and examples_digest(given) != prescription.examples_digest:
            return False
        length = 2 * _HALF if dose.kind == "curated" else _HALF
        return fingerprint(scoped)[:length] == measured[:length] or (
            # Before pack format 3, this was the fingerprint.
            content_hash(scoped, (unaided_within or {}).get(scope, unaided)) == measured
        )

    checked = [
        p if is_fresh(p) else replace(p, stale=True)
        for p in sorted(prescriptions, key=lambda p: p.model)
    ]

    def reworded(tasks: Sequence[str]) -> tuple[str, ...]:
        return tuple(filter(None, ((embed_as or {}).get(task, task) for task in tasks)))

    def voters(example: Guideline) -> tuple[str, ...]:
        return tuple(task for task in example.source_tasks if reworded([task]))

    gives_examples = any(Dose.parse(p.dose).examples for p in checked)
    mined_checks = any(g.check and not g.from_owner for g in kept)
    return Pack(
        [replace(_portable(g), source_tasks=reworded(g.source_tasks)) for g in kept],
        [map_text(without_home, prescription) for prescription in checked],
        library_version=library_version,
        default_dose=DEFAULT_DOSE_WITH_CHECKS if mined_checks else DEFAULT_DOSE,
        fingerprint=fingerprint(kept) + examples_digest(examples) * gives_examples,
        content_hash=content_hash(kept, unaided),
        embedder=embedder,
        unaided=reworded(unaided),
        warnings=warnings,
        examples=[replace(_portable(g), source_tasks=voters(g)) for g in examples],
        embed_as=embed_as,
    )


def _portable(g: Guideline) -> Guideline:
    """Its labels without home folders. They still match, so the fingerprint takes no notice."""
    labels = g.scope, g.origins, g.withheld_from, g.stale
    scope, origins, withheld_from, stale = map_text(without_home, labels)
    return replace(g, scope=scope, origins=origins, withheld_from=withheld_from, stale=stale)


_FORMAT_1 = attrgetter("id", "text", "when", "tools", "pinned", "withheld_from", "conflicts")
_FORMAT_2 = attrgetter("errors", "about_arguments", "by_request", "cues", "scope.projects")


_HALF = 16
"""A fingerprint's first half covers the guidelines. The second covers the core, which only a
curated dose has."""


def fingerprint(guidelines: Iterable[Guideline]) -> str:
    """Hash what a model can be shown: the words, their conditions, and which are in the core.

    Confidence, reach and the tasks behind a guideline are left out. They move whenever runs are
    mined, and change at most the order of guidelines or a borderline retrieval.
    """
    by_id = {g.id: g for g in sorted(guidelines, key=lambda g: g.id)}
    shown = [
        (
            (g.id, g.text, g.when, g.kind, g.tools, g.about_arguments, g.by_request),
            list(map(sorted, (g.errors, g.cues, g.withheld_from, g.scope.projects))),
            sorted(id for id in g.conflicts if id in by_id),
            g.check and (g.check.source, g.from_owner),
        )
        for g in by_id.values()
    ]
    core = choose_core(by_id.values(), Dose("curated").core).guidelines
    return digest(shown, length=_HALF) + digest(sorted(g.id for g in core), length=_HALF)


def examples_digest(examples: Iterable[Guideline]) -> str:
    """Hash the words of worked examples, and the models that they are withheld from."""
    return digest(sorted((g.id, g.text, sorted(g.withheld_from)) for g in examples), length=_HALF)


def content_hash(guidelines: Iterable[Guideline], unaided: Iterable[str] = ()) -> str:
    """Hash all that can affect a selection, for the keys under which episodes are saved.

    Guidelines that use nothing of a later format keep the hash of the earlier one, because
    released prescriptions and episodes hold it.
    """
    ordered = ranked(guidelines)
    value = digest([(_FORMAT_1(g), float(g.confidence), well_supported(g)) for g in ordered])
    if any(map(uses_format_2, ordered)):
        value = digest(
            value,
            [(_FORMAT_2(g), g.kind, sorted(g.source_tasks)) for g in ordered],
            [guideline.id for guideline in core_candidates(ordered)],
            sorted(unaided),
        )
    checks = [(g.id, g.check.source, g.from_owner) for g in ordered if g.check]
    return digest(value, checks) if checks else value


def uses_format_2(guideline: Guideline) -> bool:
    """Say whether a guideline has anything that a pack of format 1 could not hold."""
    return guideline.reach is not None or any(_FORMAT_2(guideline))
