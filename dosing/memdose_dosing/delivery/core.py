"""The core: the few guidelines that every task of a curated dose pays for."""

from collections.abc import Iterable
from dataclasses import dataclass

from memdose_dosing.guideline import Guideline
from memdose_dosing.render import CORE_HEADING, render_line, render_part
from memdose_dosing.retrieval.repeats import excludes
from memdose_dosing.retrieval.tuning import TUNING
from memdose_dosing.tokens import estimate_tokens


@dataclass(frozen=True, slots=True)
class Core:
    guidelines: tuple[Guideline, ...]
    pinned_left_out: tuple[Guideline, ...] = ()


def ranked(guidelines: Iterable[Guideline]) -> list[Guideline]:
    """A pack's order: pinned ones, then the most confident."""
    return sorted(guidelines, key=lambda g: (not g.pinned, -g.confidence, -g.support, g.id))


def well_supported(guideline: Guideline) -> bool:
    imported = 0 < len(guideline.imported_from) == len(guideline.origins)
    return (
        guideline.support >= TUNING.core_support
        and guideline.confidence >= TUNING.core_confidence
        and not imported
        and not guideline.stale
    )


def core_claims(guidelines: Iterable[Guideline]) -> list[Guideline]:
    """Those that may enter the core, in the order in which they claim room.

    A person's come first, then those that do most for their tokens. Where reach was never
    estimated, as in a pack of format 1, that leaves the most confident first.
    """
    claims = (
        g
        for g in guidelines
        if g.pinned
        or ((g.added or g.said) and not g.when)
        or (well_supported(g) and not g.by_request)
    )
    return sorted(ranked(claims), key=lambda g: (not g.pinned, not g.added, not g.said, -_worth(g)))


def _worth(guideline: Guideline) -> float:
    if not guideline.reach:
        return 0
    return guideline.reach * guideline.confidence / estimate_tokens(render_line(guideline))


def choose_core(guidelines: Iterable[Guideline], budget: int) -> Core:
    chosen: list[Guideline] = []
    left_out, text = [], ""
    for guideline in core_claims(guidelines):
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
