"""Fits a briefing's sections into a token limit, and says what did not fit."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest

from distill.memory.handoff.deeds import clip
from dosing.errors import InputError
from dosing.tokens import estimate_tokens

_SHORT = 160
"""Characters of a long passage that are placed before any other section has its turn."""


@dataclass(frozen=True, slots=True)
class Section:
    name: str
    """As the note on what was left out calls it."""
    title: str
    lines: Sequence[str]
    """The most needed first."""
    rank: int
    """A section gets room only after those of a lower rank. Rank 0 is never cut for another."""
    prose: bool = False
    """Its lines may be shortened."""
    backwards: bool = False
    """Its lines have the latest first, and are shown in the order in which they came."""


@dataclass(frozen=True, slots=True)
class Briefing:
    text: str
    left_out: dict[str, int]
    """Lines that did not fit, by section."""

    @property
    def tokens(self) -> int:
        return estimate_tokens(self.text)


Kept = dict[tuple[int, int], str]
"""By section and line."""


def fit(sections: Sequence[Section], tokens: int) -> Briefing:
    kept: Kept = {}

    def place(key: tuple[int, int], line: str, brief: bool = False) -> bool:
        fits = _render(sections, kept | {key: line}, brief).tokens <= tokens
        kept.update({key: line} if fits else {})
        return fits

    everything = {(s, n): x for s, part in enumerate(sections) for n, x in enumerate(part.lines)}
    if (whole := _render(sections, everything, False)).tokens <= tokens:
        return whole
    full: set[int] = set()
    for rank in sorted({section.rank for section in sections}):
        turns = zip_longest(
            *(
                [k for k in everything if k[0] == s]
                for s, part in enumerate(sections)
                if part.rank == rank
            )
        )
        for key in filter(None, chain.from_iterable(turns)):
            line = clip(everything[key], _SHORT) if sections[key[0]].prose else everything[key]
            if key[0] not in full and not place(key, line, brief=not rank):
                full.add(key[0])
        if not rank and full:
            break
        for key in [key for key in kept if sections[key[0]].prose and rank == 1]:
            place(key, clip(everything[key], max(tokens, _SHORT)))  # up to a quarter of the room
    else:
        for key in [key for key in kept if sections[key[0]].prose]:
            spare = 4 * (tokens - _render(sections, kept, False).tokens)
            place(key, clip(everything[key], len(kept[key]) + max(spare, 0)))
    for brief in (False, True):
        if (briefing := _render(sections, kept, brief)).tokens <= tokens:
            return briefing
    raise InputError(f"--tokens {tokens} is too few even to say what is left out. Try 500.")


def _render(sections: Sequence[Section], kept: Kept, brief: bool) -> Briefing:
    parts, missing, shortened = [], Counter[str](), []
    for at, section in enumerate(sections):
        lines = [kept[at, n] for n in range(len(section.lines)) if (at, n) in kept]
        missing[section.name] += len(section.lines) - len(lines)
        if any(line != own for line, own in zip(lines, section.lines, strict=False)):
            shortened.append(f"the end of the {section.name}")
        if lines:
            shown = (f"- {line}" for line in (lines[::-1] if section.backwards else lines))
            parts.append("\n".join([f"## {section.title}", *shown]))
    notes = [f"{name} ({count})" for name, count in missing.items() if count] + shortened
    if brief and notes:
        first = [s.name for s in sections if not s.rank and missing[s.name]]
        notes = [*(f"{name} ({missing[name]})" for name in first), "the rest"]
    if notes:
        parts.append(f"Left out to fit: {', '.join(dict.fromkeys(notes))}.")
    return Briefing("\n\n".join(parts), dict(+missing))
