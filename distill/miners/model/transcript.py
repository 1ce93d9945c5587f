"""A task's runs as numbered lines that fit a given size."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from distill.miners.model.compact import brief_result, clip, clip_arguments, clip_error
from distill.miners.model.focus import Focus, Rank, focus_on
from distill.run import Run, Step

Place = tuple[int, int]
"""A focus's position in the list, and a step's position in its run."""

_WIDTH = {
    Rank.FRAME: 260,
    Rank.ERROR: 300,
    Rank.PARTING: 240,
    Rank.USER: 200,
    Rank.CALL: 130,
    Rank.TALK: 110,
}
"""Characters for a step's text, and again for its arguments, at scale 1."""
_SCALES = (12, 8, 5, 3.5, 2.5, 2, 1.6, 1.3, 1.1, 1, 0.85, 0.7)
_NARROWEST = 0.4


@dataclass(frozen=True, slots=True)
class Transcript:
    text: str
    steps: tuple[tuple[str, int], ...]
    """The run and the position behind each line's number."""
    errors_left_out: int
    """Kinds of error that there was no room for."""


def transcript_of(runs: Sequence[Run], size: int) -> Transcript:
    """Lines get shorter, and then the least telling are left out, until `size` characters do."""
    focuses = focus_on(runs)
    rank = {(f, p): r for f, focus in enumerate(focuses) for p, r in focus.ranks.items()}
    # Among equals, those nearest to the end of their run are kept.
    places = sorted(rank, key=lambda at: (rank[at], len(focuses[at[0]].run.steps) - at[1], at))
    writer = _Writer(runs, focuses)

    def fits(count: int, scale: float) -> bool:
        return len(writer.write(places[:count], scale).text) <= size

    scales = _SCALES
    roomiest = bisect_left(scales, True, key=lambda scale: fits(len(places), scale))
    if roomiest < len(scales):
        return writer.write(places, scales[roomiest])
    essential = sum(rank[place] <= Rank.ERROR for place in places)
    scale = scales[-1] if fits(essential, scales[-1]) else _NARROWEST
    too_many = bisect_left(range(len(places) + 1), True, key=lambda count: not fits(count, scale))
    return writer.write(places[: max(1, too_many - 1)], scale)


class _Writer:
    def __init__(self, runs: Sequence[Run], focuses: Sequence[Focus]) -> None:
        self._runs, self._focuses = runs, focuses
        self._brief = cache(brief_result)

    def write(self, places: Sequence[Place], scale: float) -> Transcript:
        kept = set(places)
        lines = [self._heading(scale)]
        steps: list[tuple[str, int]] = []
        calls: dict[str, list[tuple[int, Step]]] = {}
        errors_left_out = 0
        for index, focus in enumerate(self._focuses):
            lines.append(f"\nRun {index + 1}: {_outcome(focus.run)}")
            previous = -1
            for position, rank in sorted(focus.ranks.items()):
                step = focus.run.steps[position]
                if (index, position) not in kept:
                    errors_left_out += step.error and rank <= Rank.ERROR
                    continue
                if position > previous + 1:
                    lines.append(f"({position - previous - 1} steps left out)")
                if position == focus.parts_at:
                    lines.append(f"(here it parts from run {2 - index})")
                width = int(_WIDTH[rank] * scale)
                if step.kind == "call":
                    earlier = calls.setdefault(step.tool, [])
                    line = self._call(step, earlier, width)
                    earlier.append((len(steps), step))
                else:
                    line = f"{step.kind}: {clip(step.text, width * (1 if position else 2))}"
                lines.append(f"[{len(steps)}] {line}")
                steps.append((focus.run.id, position))
                previous = position
        return Transcript("\n".join(lines), tuple(steps), errors_left_out)

    def _heading(self, scale: float) -> str:
        passed, failed = (sum(run.success is s for run in self._runs) for s in (True, False))
        heading = f"Runs of this task: {len(self._runs)} ({passed} passed, {failed} failed)."
        first = self._focuses[0].run
        if first.task and first.task != first.steps[0].text:
            heading += f"\nTask: {clip(first.task, int(2 * _WIDTH[Rank.FRAME] * scale))}"
        return heading

    def _call(self, step: Step, earlier: Sequence[tuple[int, Step]], width: int) -> str:
        same = next((number for number, other in earlier if other == step), None)
        if same is not None:
            return f"{step.tool}: same as [{same}]" + (", the same ERROR" if step.error else "")
        if step.error:
            result = f"ERROR: {clip_error(step.text, max(width, 160))}"
        else:
            result = clip(self._brief(step.text), width) or "(nothing)"
        return f"{step.tool}({_arguments(step, earlier, width)}) -> {result}"


def _arguments(step: Step, earlier: Sequence[tuple[int, Step]], width: int) -> str:
    """Only what changed since the tool's last call, where most did not: that is the fix."""
    if earlier:
        number, last = earlier[-1]
        changed = {k: v for k, v in step.arguments.items() if last.arguments.get(k, ...) != v}
        if len(step.arguments) - len(changed) >= 2 and set(last.arguments) <= set(step.arguments):
            return f"as [{number}]" + (f" but {clip_arguments(changed, width)}" if changed else "")
    return clip_arguments(step.arguments, width)


def _outcome(run: Run) -> str:
    outcome = {True: "PASSED", False: "FAILED", None: "outcome unknown"}[run.success]
    return outcome if run.score in (None, 0, 1) else f"{outcome}, score {run.score:g}"
