"""The hash by which a prescription knows the guidelines that it was measured on."""

from collections.abc import Iterable
from operator import attrgetter

from memdose_dosing.delivery.core import core_claims, ranked, well_supported
from memdose_dosing.digest import digest
from memdose_dosing.guideline import Guideline

_FORMAT_1 = attrgetter("id", "text", "when", "tools", "pinned", "withheld_from", "conflicts")
_FORMAT_2 = attrgetter("errors", "about_arguments", "by_request", "cues", "scope.projects")


def fingerprint(guidelines: Iterable[Guideline], unaided: Iterable[str] = ()) -> str:
    """A hash of all that decides what is delivered, and in what words.

    Guidelines that use nothing of format 2 keep the hash that format 1 gave them, or an upgrade
    would make every prescription stale. Their tasks change only in mining, which gives them a
    reach, and so the whole hash.
    """
    ordered = ranked(guidelines)
    first = digest([(_FORMAT_1(g), float(g.confidence), well_supported(g)) for g in ordered])
    if not any(map(uses_format_2, ordered)):
        return first
    return digest(
        first,
        [(_FORMAT_2(g), g.kind, sorted(g.source_tasks)) for g in ordered],
        # Not reach itself, which moves with every scenario that is mined.
        [guideline.id for guideline in core_claims(ordered)],
        sorted(unaided),
    )


def uses_format_2(g: Guideline) -> bool:
    return g.reach is not None or any(_FORMAT_2(g))
