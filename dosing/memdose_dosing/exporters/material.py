"""What an exporter is given, and what it gives back."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from memdose_dosing.guideline import Guideline


@dataclass(frozen=True, slots=True)
class Material:
    """One model's dose. Both lists run from the pinned to the least confident."""

    always: Sequence[Guideline]
    on_demand: Sequence[Guideline]
    """What a curated dose would retrieve from."""
    provenance: str
    """The dose, and what calibration is behind it."""
    own: Sequence[Guideline] = ()
    """The person's own rules among `on_demand`, for a format that loads nothing on demand."""


@dataclass(frozen=True, slots=True)
class Files:
    files: dict[Path, bytes]
    """The whole new content of each file, the main one first."""
    always: Sequence[Guideline]
    on_demand: Sequence[Guideline] = ()
    limit: str = ""
    """The size limit that applies, in words."""
    obsolete: Sequence[Path] = ()
    warnings: Sequence[str] = ()
    already_there: Sequence[Guideline] = ()
    """Not written, because the user's own text in the file is where they came from."""


class Exporter(Protocol):
    """Reads the files that are there and writes nothing. The same inputs give the same bytes.

    Raises `InputError` rather than draft over text that memdose did not write.
    """

    def __call__(self, material: Material, output: Path) -> Files: ...


def most_that_fit(
    guidelines: Sequence[Guideline], fits: Callable[[Sequence[Guideline]], bool]
) -> Sequence[Guideline]:
    """Drops from the end, where the least confident are, after any too long to fit even alone."""
    if fits(guidelines):
        return guidelines
    kept = [guideline for guideline in guidelines if fits([guideline])]
    return kept[: bisect_right(range(len(kept)), False, key=lambda n: not fits(kept[: n + 1]))]


def located(output: Path, usual: str) -> Path:
    """`output` if it names a file; else the usual place in the project, or part way to it."""
    parts = Path(usual).parts
    if output.is_file() or (output.suffix and not output.is_dir()):
        return output
    here = output.resolve().parts
    reached = next((n for n in range(len(parts) - 1, 0, -1) if here[-n:] == parts[:n]), 0)
    return output.joinpath(*parts[reached:])
