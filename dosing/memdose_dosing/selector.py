"""Choosing what a model is shown: the core of a dose, and what is retrieved for a conversation.

`resolve_dose` does all that does not depend on the task, and a pack keeps its result. A `Selector`
then retrieves for one conversation: once for its task, or turn by turn.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from memdose_dosing.checks import is_warning
from memdose_dosing.dose import Dose
from memdose_dosing.messages import looks_failed, own_words
from memdose_dosing.records import REPEATED, Guideline, Prescription, Scope, Selection
from memdose_dosing.render import (
    CORE_HEADING,
    ERROR_HEADING,
    EXAMPLE_HEADING,
    REQUEST_HEADING,
    render,
    render_line,
    render_part,
)
from memdose_dosing.retrieval.ranking import Mask, Retriever, excludes
from memdose_dosing.retrieval.tuning import TUNING, TURN_TUNING
from memdose_dosing.scope import (
    as_shown_in,
    holds_in,
    in_scope,
    subjects,
    usable_with,
    was_called,
    withheld,
)
from memdose_dosing.text import estimate_tokens

if TYPE_CHECKING:
    from memdose_dosing.checker import Checker


@dataclass(frozen=True, slots=True)
class Core:
    """The few guidelines that every task of a curated dose pays for."""

    guidelines: tuple[Guideline, ...]
    pinned_left_out: tuple[Guideline, ...] = ()


def ranked(guidelines: Iterable[Guideline]) -> list[Guideline]:
    """Sort guidelines into a pack's order: the pinned first, then the most confident."""
    return sorted(guidelines, key=lambda g: (not g.pinned, -g.confidence, -g.support, g.id))


def well_supported(guideline: Guideline) -> bool:
    """Say whether enough runs speak for a guideline to show it with every task."""
    imported = 0 < len(guideline.imported_from) == len(guideline.origins)
    return (
        guideline.support >= TUNING.core_support
        and guideline.confidence >= TUNING.core_confidence
        and not imported
        and not guideline.stale
    )


def core_candidates(guidelines: Iterable[Guideline]) -> list[Guideline]:
    """Return the guidelines that may enter the core, in order of priority.

    A person's come first, then those that do most for their tokens. Where reach was never
    estimated, as in a pack of format 1, that leaves the most confident first.
    """
    candidates = (
        g
        for g in guidelines
        if g.pinned
        or ((g.added or g.said) and not g.when)
        or (well_supported(g) and not g.by_request)
    )
    return sorted(
        ranked(candidates),
        key=lambda g: (not g.pinned, not g.added, not g.said, -_value_per_token(g)),
    )


def _value_per_token(guideline: Guideline) -> float:
    if not guideline.reach:
        return 0
    return guideline.reach * guideline.confidence / estimate_tokens(render_line(guideline))


def choose_core(guidelines: Iterable[Guideline], budget: int) -> Core:
    """Fill the core in order of priority, up to `budget` tokens."""
    chosen: list[Guideline] = []
    left_out, text = [], ""
    for guideline in core_candidates(guidelines):
        # The first test spares rendering the core again for each of thousands that cannot fit.
        fits = estimate_tokens(text + guideline.text) <= budget and (
            estimate_tokens(longer := render_part(CORE_HEADING, [*chosen, guideline])) <= budget
        )
        if fits and (guideline.pinned or not any(excludes(g, guideline) for g in chosen)):
            chosen.append(guideline)
            text = longer
        elif guideline.pinned:
            left_out.append(guideline)
    return Core(tuple(chosen), tuple(left_out))


@dataclass(frozen=True, eq=False)
class ResolvedDose:
    """What a model gets from a pack whatever the task, and the warnings that go with it."""

    dose: Dose
    prescription: Prescription | None
    """The calibration behind the dose, if there is one."""
    allowed: Mask
    """For each of the pack's guidelines: it is in scope, fits the project and the tools, and is
    not withheld from the model."""
    core: tuple[int, ...]
    """Positions of the guidelines in the fixed part."""
    fixed: Selection
    warnings: tuple[str, ...]
    project: str | None
    checked: tuple[Guideline, ...]
    """The guidelines whose checks run."""
    examples: frozenset[str]
    """The ids of the worked examples that may be given."""

    @cached_property
    def checker(self) -> "Checker":
        from memdose_dosing.checker import Checker  # selecting alone does not pay for this

        return Checker(self.checked)

    @property
    def retrievable(self) -> bool:
        return bool(self.allowed.sum() > len(self.core))


def resolve_dose(
    guidelines: Sequence[Guideline],
    model: str | None,
    dose: Dose,
    prescription: Prescription | None,
    project: str | None = None,
    tools: Collection[str] | None = None,
    examples: Sequence[Guideline] = (),
) -> ResolvedDose:
    """Work out which guidelines a model may get, and which of them are in its core.

    Args:
        guidelines: A pack's guidelines, in its order.
        model: The model, from which some may be withheld.
        dose: The dose to give.
        prescription: The calibration behind the dose, whose scope then applies.
        project: The project that the agent works in, if that is known.
        tools: The names of the agent's tools, if they are known.
        examples: The pack's worked examples.
    """
    scope = prescription.scope if prescription else Scope()

    def may_be_given(g: Guideline) -> bool:
        fits = in_scope(g, scope) and holds_in(g, project) and usable_with(g, tools)
        return fits and not withheld(g, model)

    allowed = np.array(list(map(may_be_given, guidelines)), bool)
    given = () if dose.kind == "none" else map(int, allowed.nonzero()[0])
    core = [as_shown_in(guidelines[i], project) for i in given]
    warnings = caveats(prescription) if prescription else []
    if dose.kind == "curated":
        chosen = choose_core(core, dose.core)
        core = list(chosen.guidelines)
        if chosen.pinned_left_out:
            ids = ", ".join(guideline.id for guideline in chosen.pinned_left_out)
            warnings.append(
                f"Pinned, but with no room in a core of {dose.core} tokens: {ids}. "
                "Raise it with the dose curated:core=N, or pin fewer."
            )
    position = {guideline.id: i for i, guideline in enumerate(guidelines)}
    positions = tuple(position[guideline.id] for guideline in core)
    stale = bool(prescription and prescription.stale)
    fixed = replace(
        render(core, (), dose.name), calibrated=bool(prescription) and not stale, stale=stale
    )
    checked = tuple(
        guideline
        for guideline, is_allowed in zip(guidelines, allowed, strict=True)
        if guideline.check and is_allowed and dose.runs_check(guideline.from_owner)
    )
    usable = frozenset(g.id for g in examples if dose.examples and g.tools and may_be_given(g))
    return ResolvedDose(
        dose, prescription, allowed, positions, fixed, tuple(warnings), project, checked, usable
    )


def describe_dose(resolved: ResolvedDose, model: str | None) -> str:
    """Say in one sentence which dose a model gets, and what calibration is behind it."""
    prescription = resolved.prescription
    if not prescription:
        return f"Dose {resolved.dose.name}, not calibrated{f' for {model}' if model else ''}."
    if prescription.stale:
        return (
            f"Dose {resolved.dose.name}, not calibrated on these guidelines: it was chosen for "
            f"{prescription.model} on other ones, those of library version "
            f"{prescription.library_version}."
        )
    scope = prescription.scope
    taught = ", ".join((*scope.agents, *scope.environments, *scope.models))
    settings = prescription.evidence.get("model_args") or {}
    sent = ", ".join(f"{key}={value}" for key, value in settings.items())
    unproven = not resolved.dose.is_empty and not prescription.gain_proven
    return (
        f"Dose {resolved.dose.name}, calibrated for {prescription.model} on "
        f"{prescription.environment} in {prescription.episodes:,} episodes"
        + (f", with {sent}" if sent else "")
        + (f", with guidelines from {taught} only" if taught else "")
        + ("; a gain over no guidelines is not proven." if unproven else ".")
    )


def caveats(prescription: Prescription) -> list[str]:
    """Return every reason to trust a prescription less."""
    reasons = (
        (prescription.stale, "stale: the guidelines have changed since. Calibrate again."),
        (not prescription.conclusive, "inconclusive: its episodes did not settle the best dose."),
        (prescription.contaminated, "contaminated: it was measured on scenarios that were mined."),
    )
    return [
        f"The prescription for {prescription.model} is {why}" for holds, why in reasons if holds
    ]


@dataclass(frozen=True, slots=True)
class Advice:
    """The guidelines to add after one request or one tool result."""

    ids: tuple[str, ...] = ()
    text: str = ""
    """Empty where nothing applies."""

    def __add__(self, other: "Advice") -> "Advice":
        return Advice(self.ids + other.ids, "\n\n".join(filter(None, (self.text, other.text))))


class Selector:
    """Retrieves for one conversation, so that nothing is said twice and the budget holds.

    `shown` and `spent` are all that has to be saved to go on in another process.
    """

    def __init__(
        self,
        guidelines: Sequence[Guideline],
        resolved: ResolvedDose,
        retriever: Callable[[], Retriever],
        examples_for: Callable[[str], Sequence[Guideline]],
    ) -> None:
        self.dose, self.core = resolved.dose, resolved.fixed
        self.shown = set(resolved.fixed.core)
        self.spent = 0
        self._guidelines, self._resolved, self._retriever = guidelines, resolved, retriever
        self._examples_for = examples_for
        self._in_view: list[str] = []
        self._answered: set[tuple[str, str, str]] = set()

    def for_task(self, task: str, error: str | None = None) -> Selection:
        """Select the core and the guidelines for a task, and for its latest tool error."""
        if self.dose.by_turn:
            fix = self.after_result(error, failed=True) if error else Advice()
            advice = self.for_request(task) + fix
        else:
            advice = self._once(task, error)
            used = estimate_tokens(f"{advice.text}\n\n") if advice.text else 0
            advice += self._examples(task, self.dose.budget - used)
        if not advice.ids:
            return self.core
        return replace(self.core, retrieved=advice.ids, retrieved_text=advice.text)

    def _once(self, task: str, error: str | None) -> Advice:
        resolved = self._resolved
        if not (self.dose.retrieves and resolved.retrievable):
            return Advice()
        retriever = self._retriever()
        scores = retriever.scores(own_words(task), error)
        found = retriever.retrieve(scores, self.dose, resolved.allowed, resolved.core)
        part = render((), [as_shown_in(g, resolved.project) for g in found], self.dose.name)
        return Advice(part.retrieved, part.retrieved_text)

    def notice(self, text: str) -> None:
        """Take note of text that the model sees, such as a rule file, so as not to repeat it."""
        self._in_view.append(text)

    def for_request(self, text: str) -> Advice:
        """Retrieve for a user's message. The text goes after it, where a small model heeds it."""
        if is_warning(text):
            return Advice()
        if text.strip():  # Anthropic's results come in user messages that say nothing else
            self._answered.clear()
        reserve = int(self.dose.budget * TUNING.error_reserve) if self.spent else 0
        advice = self._guidelines_for(own_words(text), reserve)
        reserve = int(self.dose.budget * TUNING.error_reserve) * self.dose.retrieves
        examples = self._examples(text, self.dose.budget - self.spent - reserve)
        if examples.ids:
            self.shown.update(examples.ids)
            self.spent += estimate_tokens(f"{examples.text}\n\n")
        return advice + examples

    def _examples(self, request: str, room: int) -> Advice:
        """Choose worked examples. Each is about one request, so a later one may get it again."""
        usable, words = self._resolved.examples, own_words(request)
        found = self._examples_for(words) if usable and words.strip() else ()
        chosen = [example for example in found if example.id in usable][: self.dose.examples]
        while chosen and estimate_tokens(f"{render_part(EXAMPLE_HEADING, chosen)}\n\n") > room:
            chosen.pop()
        return Advice(tuple(g.id for g in chosen), render_part(EXAMPLE_HEADING, chosen))

    def _guidelines_for(self, words: str, reserve: int) -> Advice:
        if not words.strip() or not self._has_room(reserve):
            return Advice()
        retriever, allowed = self._retriever(), self._resolved.allowed
        pasted = [
            i for i in retriever.errors.matches(words, True, TUNING.template_words) if allowed[i]
        ]
        scores = retriever.scores(words, tuning=TURN_TUNING)
        like = retriever.relevant(scores, allowed & ~retriever.only_after_error, TURN_TUNING)
        return self._give(REQUEST_HEADING, [*pasted, *self._without_parts(like)], reserve)

    def after_result(
        self, text: str, tool: str = "", arguments: Any = None, failed: bool = False
    ) -> Advice:
        """Retrieve the known fix for a tool's error, or else what is known of that tool.

        A result is an error if it is flagged as `failed`, says so, or fits a guideline's template.
        So is a call that this turn has made before with the same result.
        """
        if not text.strip() or is_warning(text) or not self._has_room():
            return Advice()
        retriever, allowed = self._retriever(), self._resolved.allowed
        failed = failed or looks_failed(text)
        call = str(arguments or "").replace("\\n", " ")
        unknown = not tool and not call

        def concerns(position: int) -> bool:
            names = subjects(self._guidelines[position])
            return not names or any(was_called(n, tool, text if unknown else call) for n in names)

        matches = retriever.errors.matches(text, failed, TUNING.template_words if unknown else 1)
        found = [i for i in matches if allowed[i] and (unknown or concerns(i))]
        if not (failed or unknown) and (tool, call, text) in self._answered:
            found += [
                i for i in retriever.errors.matches(REPEATED, True) if allowed[i] and concerns(i)
            ]
        self._answered.add((tool, call, text))
        if failed and not found:
            found = self._searched(text, lambda position: unknown or concerns(position))
        if failed and not found:
            described = (i for i, g in enumerate(self._guidelines) if g.about_arguments and g.tools)
            found = [i for i in described if allowed[i] and concerns(i)]
        return self._give(ERROR_HEADING, found)

    def _without_parts(self, positions: Sequence[int]) -> list[int]:
        """A rule about some of a procedure's steps adds nothing to it, and is kept for an error."""
        steps = [set(g.tools) for i in positions if (g := self._guidelines[i]).is_procedure]

        def is_part(guideline: Guideline) -> bool:
            tools = set(guideline.tools)
            if guideline.is_procedure:
                return any(tools < whole for whole in steps)
            return len(tools) > 1 and any(tools <= whole for whole in steps)

        return [i for i in positions if not is_part(self._guidelines[i])]

    def _searched(self, error: str, concerns: Callable[[int], bool]) -> list[int]:
        """Search the guidelines that have no template, such as a person's or a teacher's."""
        open_to = self._resolved.allowed & np.array(
            [
                not (g.errors or g.by_request or g.about_arguments) and concerns(position)
                for position, g in enumerate(self._guidelines)
            ]
        )
        if not open_to.any():
            return []
        scores = self._retriever().scores("", error, TURN_TUNING)
        return self._retriever().relevant(scores, open_to, TURN_TUNING)

    def _has_room(self, reserve: int = 0) -> bool:
        retrievable = self.dose.retrieves and self._resolved.retrievable
        return retrievable and self.spent + reserve < self.dose.budget

    def _give(self, heading: str, candidates: Iterable[int], reserve: int = 0) -> Advice:
        def text(positions: Sequence[int]) -> str:
            project = self._resolved.project
            return render_part(
                heading, [as_shown_in(self._guidelines[i], project) for i in positions]
            )

        def cost(positions: Sequence[int]) -> int:
            return estimate_tokens(f"{text(positions)}\n\n")

        new = [i for i in candidates if not self._stands_in_view(self._guidelines[i])]
        seen = [i for i, g in enumerate(self._guidelines) if g.id in self.shown] if new else []
        room = self.dose.budget - self.spent - reserve
        chosen = self._retriever().take(new, seen, self.dose.top, lambda some: cost(some) <= room)
        if not chosen:
            return Advice()
        advice = Advice(tuple(self._guidelines[i].id for i in chosen), text(chosen))
        self.shown.update(advice.ids)
        self.spent += cost(chosen)
        return advice

    def _stands_in_view(self, guideline: Guideline) -> bool:
        return any(guideline.text in text for text in self._in_view)
