"""Calls made again and again to the same effect."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from distill.lesson import Citation, Lesson
from distill.miners.evidence.attempts import Use
from distill.miners.evidence.wording import series

_SCENARIOS = 3


class Waste:
    """Gathers the calls of one environment that were made three times running."""

    def __init__(self) -> None:
        self._loops: dict[tuple[bool, str], list[tuple[str, Citation]]] = defaultdict(list)
        self._paid_off: dict[str, set[str]] = defaultdict(set)

    def add(self, attempts: Sequence[Use]) -> None:
        for index, attempt in enumerate(attempts):
            last = attempts[index - 1]
            if index and last.repeats and not attempt.repeats and _same(last, attempt):
                # Polling, or waiting out an outage: the answer did change in the end.
                self._paid_off[attempt.name].add(attempt.run)
            if attempt.repeats == 2 and (attempt.worked or attempt.faults):
                steps = tuple(a.step for a in attempts[index - 2 : index + 1])
                cited = (attempt.scenario, Citation(attempt.run, steps))
                if not attempt.passing:
                    self._loops[attempt.worked, attempt.name].append(cited)

    def lessons(self, told: Collection[str]) -> Iterator[tuple[tuple[str, ...], Lesson]]:
        """`told` holds the tools for which another rule already forbids repeating."""
        for worked in (False, True):
            loops = [
                (name, scenario, citation)
                for (outcome, name), found in self._loops.items()
                if outcome is worked and name.split()[0] not in told
                if len(self._paid_off[name]) * 4 < len(found)
                for scenario, citation in found
            ]
            if len({scenario for _, scenario, _ in loops}) < _SCENARIOS:
                continue
            tools = series(name for name, _, _ in loops)
            text = (
                f"Do not repeat a call to {tools} with the same arguments: reuse its first result."
                if worked
                else f"Do not repeat a failed call to {tools} unchanged: act on its error."
            )
            yield (
                ("waste", "result" if worked else "error"),
                Lesson(
                    text=text,
                    when=f"{tools} has {'answered' if worked else 'failed'}",
                    kind="optimisation",
                    origin="evidence",
                    tools=tuple(sorted({name.split()[0] for name, _, _ in loops})),
                    citations=tuple(sorted({citation for _, _, citation in loops})),
                ),
            )


def _same(one: Use, other: Use) -> bool:
    return other.worked and (one.name, one.signature) == (other.name, other.signature)
