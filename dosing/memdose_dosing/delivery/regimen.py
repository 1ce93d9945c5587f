"""What a model gets from a pack whatever the task, and what its user should know about that."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from memdose_dosing.delivery.core import choose_core
from memdose_dosing.dose import Dose
from memdose_dosing.guideline import Guideline, Scope
from memdose_dosing.prescription import Prescription
from memdose_dosing.projects import as_shown_in, holds_in
from memdose_dosing.render import remember_core, render
from memdose_dosing.retrieval.ranking import Mask
from memdose_dosing.scope import in_scope, withheld
from memdose_dosing.selection import Selection
from memdose_dosing.tools import usable_with


@dataclass(frozen=True, slots=True, eq=False)
class Regimen:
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

    @property
    def retrievable(self) -> bool:
        return bool(self.allowed.sum() > len(self.core))

    def beside(self, retrieved: Sequence[Guideline]) -> Selection:
        """The fixed part, and these guidelines as the retrieved one."""
        part = render((), [as_shown_in(g, self.project) for g in retrieved], self.dose.name)
        return replace(self.fixed, retrieved=part.retrieved, retrieved_text=part.retrieved_text)


def make_regimen(
    guidelines: Sequence[Guideline],
    model: str | None,
    dose: Dose,
    prescription: Prescription | None,
    project: str | None = None,
    tools: Collection[str] | None = None,
) -> Regimen:
    scope = prescription.scope if prescription else Scope()
    allowed = np.array(
        [
            in_scope(g, scope)
            and holds_in(g, project)
            and usable_with(g, tools)
            and not withheld(g, model)
            for g in guidelines
        ],
        bool,
    )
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
    if fixed.core_text:
        remember_core(fixed.core_text, guidelines)
    return Regimen(dose, prescription, allowed, positions, fixed, tuple(warnings), project)


def provenance(regimen: Regimen, model: str | None) -> str:
    """The dose, and what calibration is behind it, in a sentence."""
    prescription = regimen.prescription
    if not prescription:
        return f"Dose {regimen.dose.name}, not calibrated{f' for {model}' if model else ''}."
    if prescription.stale:
        return (
            f"Dose {regimen.dose.name}, not calibrated on these guidelines: it was chosen for "
            f"{prescription.model} on other ones, those of library version "
            f"{prescription.library_version}."
        )
    scope = prescription.scope
    taught = ", ".join((*scope.agents, *scope.environments, *scope.models))
    settings = prescription.evidence.get("model_args") or {}
    sent = ", ".join(f"{key}={value}" for key, value in settings.items())
    unproven = regimen.dose.kind != "none" and not prescription.gain_proven
    return (
        f"Dose {regimen.dose.name}, calibrated for {prescription.model} on "
        f"{prescription.environment} in {prescription.episodes:,} episodes"
        + (f", with {sent}" if sent else "")
        + (f", with guidelines from {taught} only" if taught else "")
        + ("; a gain over no guidelines is not proven." if unproven else ".")
    )


def caveats(prescription: Prescription) -> list[str]:
    """Every reason to trust a prescription less."""
    reasons = (
        (prescription.stale, "stale: the guidelines have changed since. Calibrate again."),
        (not prescription.conclusive, "inconclusive: its episodes did not settle the best dose."),
        (prescription.contaminated, "contaminated: it was measured on scenarios that were mined."),
    )
    return [
        f"The prescription for {prescription.model} is {why}" for holds, why in reasons if holds
    ]
