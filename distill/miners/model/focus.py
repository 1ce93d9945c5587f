"""Which of a task's runs and steps matter most, for a reader with little room."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import product

from distill.calls.templates import error_template
from distill.run import Run, Step

_MOST_COMPARED = 12


class Rank(IntEnum):
    """When room runs out, the highest go first."""

    FRAME = 0  # the request and the ending
    ERROR = 1  # one error of each kind, and its fix
    PARTING = 2
    USER = 3
    CALL = 4
    TALK = 5
    ASIDE = 6  # the conversation of a further failed run, which only spare room is spent on


@dataclass(frozen=True, slots=True)
class Focus:
    run: Run
    ranks: dict[int, Rank] = field(default_factory=dict)
    """The steps worth showing, by position."""
    parts_at: int | None = None
    """Its first call that differs from those of the run it is compared with."""


def focus_on(runs: Sequence[Run]) -> list[Focus]:
    """A pass beside the failure most like it, or two unlike runs; then every other failure.

    Of the remaining runs, only the kinds of error that they add are shown.
    """
    runs = sorted((run for run in runs if run.steps), key=lambda run: run.id)
    main = _pair(runs)
    focuses = [_whole(run, next((o for o in main if o is not run), None)) for run in main]
    rest = [run for run in runs if not any(run is chosen for chosen in main)]
    focuses += [_further(run) if run.success is False else Focus(run) for run in rest]
    _mark_errors(focuses)
    return [focus for focus in focuses if focus.ranks]


def _further(run: Run) -> Focus:
    calls = _calls(run)
    ranks = dict.fromkeys(range(len(run.steps)), Rank.ASIDE) | dict.fromkeys(calls, Rank.CALL)
    ranks |= dict.fromkeys(_last_words(run), Rank.TALK)
    return Focus(run, ranks | {(calls or _last_words(run) or [0])[-1]: Rank.FRAME})


def _last_words(run: Run) -> list[int]:
    return [position for position, step in enumerate(run.steps) if step.kind == "agent"][-1:]


def _pair(runs: Sequence[Run]) -> Sequence[Run]:
    passes = [run for run in runs if run.success is True][:_MOST_COMPARED]
    failures = [run for run in runs if run.success is False][:_MOST_COMPARED]
    if passes and failures:
        return max(product(passes, failures), key=lambda pair: _calls_in_common(*pair))
    # With no contrast in outcome, the shortest and the longest way show what was wasted.
    by_length = sorted(failures or runs, key=lambda run: len(_calls(run)))
    if len(by_length) < 2 or by_length[0].steps == by_length[-1].steps:
        return by_length[:1]
    return by_length[0], by_length[-1]


def _whole(run: Run, other: Run | None) -> Focus:
    by_kind = {"user": Rank.USER, "call": Rank.CALL, "agent": Rank.TALK}
    ranks = {position: by_kind[step.kind] for position, step in enumerate(run.steps)}
    calls = _calls(run)
    parting = calls[_calls_in_common(run, other) :][:2] if other else []
    ranks |= dict.fromkeys(parting, Rank.PARTING)
    ranks |= dict.fromkeys((0, *calls[-1:], *_last_words(run), len(run.steps) - 1), Rank.FRAME)
    return Focus(run, ranks, parting[0] if parting else None)


def _mark_errors(focuses: Sequence[Focus]) -> None:
    """One example of each kind of error: one that was fixed, if any was."""
    examples: dict[tuple[str, str], tuple[Focus, int, int | None]] = {}
    for focus in focuses:
        for position, step in enumerate(focus.run.steps):
            if not step.error:
                continue
            kind = step.tool, step.text if step.rejected else error_template(step.text)
            if kind not in examples or examples[kind][2] is None:
                fix = _fix(focus.run.steps, position)
                if kind not in examples or fix is not None:
                    examples[kind] = focus, position, fix
    for focus, position, fix in examples.values():
        if position + 1 < len(focus.run.steps):  # what the agent made of it
            focus.ranks.setdefault(position + 1, Rank.CALL)
        for shown in (position, fix):
            if shown is not None:
                focus.ranks[shown] = min(focus.ranks.get(shown, Rank.ERROR), Rank.ERROR)


def _fix(steps: Sequence[Step], failed: int) -> int | None:
    later = range(failed + 1, len(steps))
    return next(
        (p for p in later if steps[p].tool == steps[failed].tool and not steps[p].error), None
    )


def _calls(run: Run) -> list[int]:
    return [position for position, step in enumerate(run.steps) if step.kind == "call"]


def _calls_in_common(a: Run, b: Run) -> int:
    count = 0
    for mine, theirs in zip(_calls(a), _calls(b), strict=False):
        x, y = a.steps[mine], b.steps[theirs]
        if (x.tool, x.arguments) != (y.tool, y.arguments):
            break
        count += 1
    return count
