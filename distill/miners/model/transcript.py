"""A task's runs as numbered lines that fit a given size."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from distill.grounding.toolbox import expected_calls, leaves
from distill.miners.model import verdicts
from distill.miners.model.compact import (
    changed_fields,
    clip,
    clip_arguments,
    clip_error,
    clip_result,
)
from distill.miners.model.focus import Focus, Rank, focus_on
from distill.run import Run, Step

Place = tuple[int, int]
"""A focus's position in the list, and a step's position in its run."""

_WIDTH = {
    Rank.FRAME: 260,
    Rank.ERROR: 700,
    Rank.PARTING: 240,
    Rank.USER: 200,
    Rank.CALL: 130,
    Rank.TALK: 80,
    Rank.ASIDE: 80,
}
"""Characters for a step's text, and again for its arguments, at scale 1."""
_VERDICT = 400
_RECALLED, _ECHOED = 200, 20
"""How many calls back a line may refer: for the same call, and for a like result."""
_SCALES = (100, 30, 12, 8, 5, 3.5, 2.5, 2, 1.6, 1.3, 1)
_CRAMPED = (0.7, 0.3)
"""Scales for a context that is too small, at which even a list is cut to its two ends."""


@dataclass(frozen=True, slots=True)
class Transcript:
    text: str
    steps: tuple[tuple[str, int], ...]
    """The run and the position behind each line's number."""
    errors_left_out: int
    """Kinds of error that there was no room for."""
    failures_left_out: int


def transcript_of(runs: Sequence[Run], size: int, usual: int | None = None) -> Transcript:
    """As much as `usual` characters hold, but at least every call of every failed run.

    Only to stay within `size` do lines get shorter still, and are the least telling left out.
    """
    focuses = focus_on(runs)
    rank = {(f, p): r for f, focus in enumerate(focuses) for p, r in focus.ranks.items()}
    # Among equals, those nearest to the end of their run are kept.
    places = sorted(rank, key=lambda at: (rank[at], len(focuses[at[0]].run.steps) - at[1], at))
    needed, essential = (sum(r <= most for r in rank.values()) for most in (Rank.TALK, Rank.ERROR))
    writer = _Writer(runs, focuses)

    def fits(count: int, scale: float, room: int = size) -> bool:
        return len(writer.write(places[:count], scale).text) <= room

    room = min(size, usual or size)
    for count, scales in ((len(places), _SCALES[:-3]), (needed, _SCALES)):
        if fits(count, scales[-1], room):
            roomiest = bisect_left(scales, True, key=lambda scale: fits(count, scale, room))
            return writer.write(places[:count], scales[roomiest])
    if fits(needed, 1):
        return writer.write(places[:needed], 1)
    scale = _CRAMPED[0] if fits(essential, _CRAMPED[0]) else _CRAMPED[1]
    too_many = bisect_left(range(needed + 1), True, key=lambda count: not fits(count, scale))
    return writer.write(places[: max(1, too_many - 1)], scale)


class _Writer:
    def __init__(self, runs: Sequence[Run], focuses: Sequence[Focus]) -> None:
        self._runs, self._focuses = runs, focuses
        calls = [s for run in runs for s in (*run.steps, *expected_calls(run)) if s.kind == "call"]
        self._passed = {value: s.tool for s in calls for _, value in leaves(s.arguments)}
        used = {value for value in self._passed if len(value) > 1}
        used |= {run.expected for run in runs if isinstance(run.expected, str)}
        self._changed = cache(changed_fields)
        self._result = cache(lambda text, width: clip_result(text, width, used))

    def write(self, places: Sequence[Place], scale: float) -> Transcript:
        kept, shown = set(places), {index for index, _ in places}
        lines = [self._heading(scale)]
        steps: list[tuple[str, int]] = []
        calls: list[tuple[int, Step]] = []
        key = ""
        for index in sorted(shown):
            focus, previous = self._focuses[index], -1
            if (own := verdicts.answer_key(focus.run, int(_VERDICT * scale))) not in ("", key):
                lines.append(f"\n{(key := own)}")
            lines.append(f"\nRun {index + 1}: {verdicts.outcome(focus.run)}")
            lines += verdicts.reasons(focus.run, int(_VERDICT * scale))
            for position, rank in sorted(focus.ranks.items()):
                if (index, position) not in kept:
                    continue
                lines += _gap(focus, previous, position)
                if position == focus.parts_at:
                    lines.append(f"(here it parts from run {2 - index})")
                step, width = focus.run.steps[position], int(_WIDTH[rank] * scale)
                if step.kind == "call":
                    line = self._call(step, calls, width, cramped=scale < 1)
                    calls.append((len(steps), step))
                else:
                    line = (
                        f"{self._speaker(step)}: {clip(step.text, width * (1 if position else 2))}"
                    )
                lines.append(f"[{len(steps)}] {line}")
                steps.append((focus.run.id, position))
                previous = position
        errors = sum(
            focus.run.steps[position].error and rank <= Rank.ERROR and (index, position) not in kept
            for index, focus in enumerate(self._focuses)
            for position, rank in focus.ranks.items()
        )
        failures = sum(
            f.run.success is False for i, f in enumerate(self._focuses) if i not in shown
        )
        return Transcript("\n".join(lines), tuple(steps), errors, failures)

    def _heading(self, scale: float) -> str:
        passed, failed = (sum(run.success is s for run in self._runs) for s in (True, False))
        heading = f"Runs of this task: {len(self._runs)} ({passed} passed, {failed} failed)."
        first = self._focuses[0].run
        if first.task and first.task != first.steps[0].text:
            heading += f"\nTask: {clip(first.task, int(2 * _WIDTH[Rank.FRAME] * scale))}"
        return heading

    def _speaker(self, step: Step) -> str:
        if not step.harness:
            return step.kind
        tool = self._passed.get(step.text)
        return f"a sub-agent starts here, told through {tool}" if tool else "harness"

    def _call(
        self, step: Step, calls: Sequence[tuple[int, Step]], width: int, cramped: bool
    ) -> str:
        earlier = [(number, call) for number, call in calls[-_RECALLED:] if call.tool == step.tool]
        same = next((number for number, other in earlier if other == step), None)
        if same is not None:
            return f"{step.tool}: same as [{same}]" + (", the same ERROR" if step.error else "")
        if step.rejected:
            result = f"REJECTED by the user: {clip(step.text, width) or '(no reason)'}"
        elif step.error:
            result = f"ERROR: {clip_error(step.text, max(width, 160))}"
        else:
            echoes = [
                (len(changed), number, changed)
                for number, call in calls[-_ECHOED:]
                if (changed := self._changed(step.text, call.text))
            ]
            _, number, text = min(echoes, default=(0, -1, step.text))
            result = self._result(text, width) or "(nothing)"
            result = f"as from [{number}] but {result}" if echoes else result
            result = clip(result, width) if cramped else result
        return f"{step.tool}({_arguments(step, earlier, width)}) -> {result}"


def _gap(focus: Focus, previous: int, position: int) -> Iterator[str]:
    between = range(previous + 1, position)
    if not all(focus.ranks.get(at) == Rank.ASIDE for at in between):
        yield f"({len(between)} steps left out)"
    elif between and previous < 0:
        yield "(its conversation is left out)"


def _arguments(step: Step, earlier: Sequence[tuple[int, Step]], width: int) -> str:
    """Only what changed since the tool's last call, where most did not: that is the fix."""
    if not earlier:
        return clip_arguments(step.arguments, width)
    number, last = earlier[-1]
    changed = {
        name: _from_the_change(value, last.arguments.get(name), width)
        for name, value in step.arguments.items()
        if last.arguments.get(name, ...) != value
    }
    if len(step.arguments) - len(changed) >= 2 and set(last.arguments) <= set(step.arguments):
        return f"as [{number}]" + (f" but {clip_arguments(changed, width)}" if changed else "")
    return clip_arguments({**step.arguments, **changed}, width)


def _from_the_change(value: object, before: object, width: int) -> object:
    """A text that is too long to show starts a little before where it first differs."""
    if isinstance(value, str) and isinstance(before, str) and len(value) > width:
        pairs = enumerate(zip(value, before, strict=False))
        start = next((at for at, (a, b) in pairs if a != b), len(before)) - width // 4
        return f"…{value[start:]}" if start > 0 else value
    return value
