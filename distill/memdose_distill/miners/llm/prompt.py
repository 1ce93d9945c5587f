"""What the teacher sees of one task: the steps that matter most, as numbered lines that fit.

`build_prompts` divides the space, `_select_steps` gives each step a priority, and
`write_transcript` finds the most detail that fits. Sizes are in characters.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import product

from memdose_distill.grounding.toolbox import Toolbox, expected_calls, leaves
from memdose_distill.miners.llm import settings
from memdose_distill.miners.llm.settings import Priority
from memdose_distill.miners.llm.shorten import (
    changed_fields,
    one_line,
    parse_json,
    shorten_arguments,
    shorten_error,
    shorten_result,
    shorten_text,
)
from memdose_distill.records import Run, Step
from memdose_distill.tool_calls.effects import only_reads
from memdose_distill.tool_calls.error_text import error_template
from memdose_dosing.checks import Check
from memdose_dosing.text import content_words


@dataclass(frozen=True, slots=True)
class KnownGuideline:
    """A guideline that the library has, in the words of one of its lessons or of a person."""

    text: str
    when: str = ""
    tools: tuple[str, ...] = ()
    check: Check | None = None


@dataclass(frozen=True, slots=True)
class TaskTranscript:
    """A task's runs as text."""

    text: str
    steps: tuple[tuple[str, int], ...]
    """For each line number, the run's id and the step's position in that run."""
    errors_left_out: int
    """Kinds of error that did not fit."""
    is_cramped: bool
    """To fit, its lines were cut very short or left out."""


@dataclass(frozen=True, slots=True)
class TaskPrompt:
    inputs: dict[str, str]
    """The input fields of the DSPy program."""
    transcript: TaskTranscript
    guidelines: Sequence[KnownGuideline]
    """Those that are shown, as G1, G2 and so on."""


def build_prompts(
    runs: Sequence[Run], toolbox: Toolbox, size: int, known: Sequence[KnownGuideline] = ()
) -> Iterator[TaskPrompt]:
    """Yield one prompt for a task, or several if its failed runs do not all fit into `size`."""
    prompt = _build_prompt(runs, toolbox, size, known)
    failed = [run for run in runs if run.success is False]
    if not prompt.transcript.is_cramped or len(failed) < 2:
        yield prompt
        return
    others = [run for run in runs if run.success is not False]
    for half in (failed[::2], failed[1::2]):
        yield from build_prompts(others + half, toolbox, size, known)


def _build_prompt(
    runs: Sequence[Run], toolbox: Toolbox, size: int, known: Sequence[KnownGuideline]
) -> TaskPrompt:
    flawless = all(run.success and not any(step.error for step in run.steps) for run in runs)
    longest = max((run.instructions for run in runs), key=lambda text: (len(text), text))
    limit = settings.INSTRUCTIONS_OUTLINE_SIZE if flawless else settings.MAX_INSTRUCTIONS_SIZE
    instructions = shorten_text(longest, min(limit, int(size * settings.MAX_INSTRUCTIONS_SHARE)))

    unused = toolbox.tools - {step.tool for run in runs for step in run.steps}
    limit = min(settings.MAX_TOOL_LIST_SIZE, int(size * settings.MAX_TOOL_LIST_SHARE))
    tools = shorten_text(", ".join(sorted(unused)), limit)

    limit = min(settings.MAX_GUIDELINES_SIZE, int(size * settings.MAX_GUIDELINES_SHARE))
    shown = _nearest_guidelines(runs, known, limit)
    guidelines = "\n".join(_guideline_line(number, each) for number, each in enumerate(shown, 1))

    size -= len(instructions) + len(tools) + len(guidelines)
    extra_steps = max(0, max(len(run.steps) for run in runs) - settings.SHORT_RUN_STEPS)
    extra = settings.SIZE_PER_EXTRA_STEP * extra_steps
    target = settings.TARGET_RUNS_SIZE + extra
    if flawless:
        size = min(size, settings.FLAWLESS_RUNS_SIZE + extra)
    elif len(runs) <= settings.FEW_RUNS:
        target = max(target, int(size * settings.FEW_RUNS_SHARE))
    transcript = write_transcript(runs, size, target)
    inputs = {
        "standing": instructions,
        "tools": tools,
        "guidelines": guidelines,
        "runs": transcript.text,
    }
    return TaskPrompt(inputs, transcript, shown)


def _nearest_guidelines(
    runs: Sequence[Run], known: Sequence[KnownGuideline], size: int
) -> list[KnownGuideline]:
    """Choose the guidelines whose words and tools are most like those of the runs that failed."""
    troubled = [run for run in runs if not run.success or any(s.error for s in run.steps)]
    steps = [step for run in troubled for step in (*run.steps, *expected_calls(run))]
    tools = {step.tool for step in steps}
    said = (step.text for step in steps if step.kind == "user" or step.error)
    words = content_words(" ".join({*tools, *said}))

    def likeness(guideline: KnownGuideline) -> tuple[float, str]:
        own = content_words(f"{guideline.when} {guideline.text}")
        return len(own & words) / max(1, len(own)), guideline.text

    related = (g for g in known if troubled and (not g.tools or tools.intersection(g.tools)))
    chosen: list[KnownGuideline] = []
    for guideline in sorted(related, key=likeness, reverse=True):
        if (length := len(_guideline_line(len(chosen) + 1, guideline)) + 1) <= size:
            chosen.append(guideline)
            size -= length
    return chosen


def _guideline_line(number: int, guideline: KnownGuideline) -> str:
    when = f" (applies: {guideline.when})" if guideline.when else ""
    return one_line(
        f"G{number} ({'has a' if guideline.check else 'no'} check) {guideline.text}{when}"
    )


# Choosing the steps


@dataclass(frozen=True, slots=True)
class _SelectedRun:
    run: Run
    priorities: dict[int, Priority] = field(default_factory=dict)
    """The steps worth showing, by position."""
    diverges_at: int | None = None
    """The position of its first call that differs from the run that it is compared with."""


def _select_steps(runs: Sequence[Run]) -> list[_SelectedRun]:
    """Select two runs to compare, every other failure, and any new kind of error in the rest."""
    runs = sorted((run for run in runs if run.steps), key=lambda run: run.id)
    pair = _runs_to_compare(runs)
    selected = [_compared_run(run, next((r for r in pair if r is not run), None)) for run in pair]
    for run in runs:
        if not any(run is compared for compared in pair):
            selected.append(_compared_run(run, None) if run.success is False else _SelectedRun(run))
    _prioritize_errors(selected)
    return [selection for selection in selected if selection.priorities]


def _runs_to_compare(runs: Sequence[Run]) -> Sequence[Run]:
    """A failure and the pass most like it. Without both, the shortest run and the longest."""
    passes = [run for run in runs if run.success is True][: settings.MAX_COMPARED_RUNS]
    failures = [run for run in runs if run.success is False][: settings.MAX_COMPARED_RUNS]
    if passes and failures:
        return max(product(failures, passes), key=lambda pair: _common_first_calls(*pair))
    by_length = sorted(failures or runs, key=lambda run: len(_call_positions(run)))
    if len(by_length) < 2 or by_length[0].steps == by_length[-1].steps:
        return by_length[:1]
    return by_length[0], by_length[-1]


def _compared_run(run: Run, other: Run | None) -> _SelectedRun:
    by_kind = {"user": Priority.USER, "call": Priority.CALL, "agent": Priority.AGENT}
    priorities = {position: by_kind[step.kind] for position, step in enumerate(run.steps)}
    if run.success and other and other.success is False:
        priorities = dict.fromkeys(priorities, Priority.CONTRAST)
    calls = _call_positions(run)
    diverging = calls[_common_first_calls(run, other) :][:2] if other else []
    priorities |= dict.fromkeys(diverging, Priority.DIVERGENCE)
    ends = (0, *calls[-1:], *_last_agent_message(run), len(run.steps) - 1)
    priorities |= dict.fromkeys(ends, Priority.START_OR_END)
    return _SelectedRun(run, priorities, diverging[0] if diverging else None)


def _prioritize_errors(selected: Sequence[_SelectedRun]) -> None:
    """Show one example of each kind of error, with its fix. An example with a fix is preferred."""
    examples: dict[tuple[str, str], tuple[_SelectedRun, int, int | None]] = {}
    for selection in selected:
        for position, step in enumerate(selection.run.steps):
            if not step.error:
                continue
            kind = step.tool, step.text if step.rejected else error_template(step.text)
            if kind not in examples or examples[kind][2] is None:
                fix = _next_successful_call(selection.run.steps, position)
                if kind not in examples or fix is not None:
                    examples[kind] = selection, position, fix
    for selection, position, fix in examples.values():
        priorities = selection.priorities
        if position + 1 < len(selection.run.steps):  # The agent's reaction.
            priorities.setdefault(position + 1, Priority.CALL)
        for shown in (position, fix):
            if shown is not None:
                priorities[shown] = min(priorities.get(shown, Priority.ERROR), Priority.ERROR)


def _next_successful_call(steps: Sequence[Step], failed: int) -> int | None:
    later, tool = range(failed + 1, len(steps)), steps[failed].tool
    return next((p for p in later if steps[p].tool == tool and not steps[p].error), None)


def _call_positions(run: Run) -> list[int]:
    return [position for position, step in enumerate(run.steps) if step.kind == "call"]


def _last_agent_message(run: Run) -> list[int]:
    """Its position, in a list that is empty if the agent said nothing."""
    return [position for position, step in enumerate(run.steps) if step.kind == "agent"][-1:]


def _common_first_calls(a: Run, b: Run) -> int:
    count = 0
    for i, j in zip(_call_positions(a), _call_positions(b), strict=False):
        if (a.steps[i].tool, a.steps[i].arguments) != (b.steps[j].tool, b.steps[j].arguments):
            break
        count += 1
    return count


# Writing the steps

_StepKey = tuple[int, int]
"""A run's index among the selected runs, and a step's position in that run."""
_NumberedCalls = Sequence[tuple[int, Step]]
"""Calls that are already written, each with its line number."""


def write_transcript(runs: Sequence[Run], size: int, target: int | None = None) -> TaskTranscript:
    """Write a task's runs in as much detail as fits.

    Args:
        runs: The runs of one task.
        size: The hard limit. To meet it, lines are cut short and the least useful are left out.
        target: The preferred size. It is exceeded only to show every step of every failed run.
    """
    selected = _select_steps(runs)
    priority = {
        (index, position): value
        for index, selection in enumerate(selected)
        for position, value in selection.priorities.items()
    }
    # Among steps of equal priority, those nearest to the end of their run come first.
    keys = sorted(priority, key=lambda k: (priority[k], len(selected[k[0]].run.steps) - k[1], k))
    writer = _TranscriptWriter(runs, selected)

    def fits(count: int, scale: float, limit: int = size) -> bool:
        return len(writer.write(keys[:count], scale).text) <= limit

    target = min(size, target or size)
    for scales, limit in ((settings.SCALES, target), ((1, *settings.SMALL_SCALES), size)):
        if fits(len(keys), scales[-1], limit):
            largest = bisect_left(scales, True, key=lambda scale: fits(len(keys), scale, limit))
            return writer.write(keys, scales[largest])
    smallest = settings.SMALL_SCALES[-1]
    too_many = bisect_left(range(len(keys) + 1), True, key=lambda count: not fits(count, smallest))
    return writer.write(keys[: max(1, too_many - 1)], smallest)


class _TranscriptWriter:
    """Writes one task's transcript many times, with different steps and scales."""

    def __init__(self, runs: Sequence[Run], selected: Sequence[_SelectedRun]) -> None:
        self._runs, self._selected = runs, selected
        calls = [s for run in runs for s in (*run.steps, *expected_calls(run)) if s.kind == "call"]
        self._tool_by_argument = {value: s.tool for s in calls for _, value in leaves(s.arguments)}
        used = {value for value in self._tool_by_argument if len(value) > 1}
        used |= {run.expected for run in runs if isinstance(run.expected, str)}
        parse = cache(parse_json)
        self._changed_fields = cache(lambda new, old: changed_fields(parse(new), parse(old)))
        self._shorten_result = cache(lambda text, width: shorten_result(text, width, used))

    def write(self, keys: Sequence[_StepKey], scale: float) -> TaskTranscript:
        kept, shown_runs = set(keys), {index for index, _ in keys}
        verdict_width = int(settings.VERDICT_WIDTH * scale)
        lines = [self._heading(scale)]
        steps: list[tuple[str, int]] = []
        calls: list[tuple[int, Step]] = []
        last_expected = ""
        for index in sorted(shown_runs):
            selection, previous = self._selected[index], -1
            run = selection.run
            if (expected := _expected(run, verdict_width)) not in ("", last_expected):
                lines.append(f"\n{expected}")
                last_expected = expected
            lines.append(f"\nRun {index + 1}: {_outcome(run)}")
            lines += _failure_reasons(run, verdict_width)
            for position, priority in sorted(selection.priorities.items()):
                if (index, position) not in kept:
                    continue
                if skipped := position - previous - 1:
                    lines.append(f"({skipped} steps left out)")
                if position == selection.diverges_at:
                    lines.append(f"(here it parts from run {2 - index})")
                step = run.steps[position]
                width = _width(step, priority, scale)
                if step.kind == "call":
                    line = self._call_line(step, calls, width, cut_lists=scale < 1)
                    line += " (NOT among the expected calls)" if _is_unexpected(step, run) else ""
                    calls.append((len(steps), step))
                else:
                    text = shorten_text(step.text, 2 * width if position == 0 else width)
                    line = f"{self._speaker(step)}: {text}"
                lines.append(f"[{len(steps)}] {line}")
                steps.append((run.id, position))
                previous = position
        errors_left_out = sum(
            selection.run.steps[position].error and (index, position) not in kept
            for index, selection in enumerate(self._selected)
            for position, priority in selection.priorities.items()
            if priority <= Priority.ERROR
        )
        is_cramped = scale < settings.MIN_READABLE_SCALE
        return TaskTranscript("\n".join(lines), tuple(steps), errors_left_out, is_cramped)

    def _heading(self, scale: float) -> str:
        passed, failed = (sum(run.success is s for run in self._runs) for s in (True, False))
        heading = f"Runs of this task: {len(self._runs)} ({passed} passed, {failed} failed)."
        first = self._selected[0].run
        if first.task and first.task != first.steps[0].text:
            width = int(2 * settings.STEP_WIDTH["user"] * scale)
            heading += f"\nTask: {shorten_text(first.task, width)}"
        return heading

    def _speaker(self, step: Step) -> str:
        if not step.harness:
            return step.kind
        tool = self._tool_by_argument.get(step.text)
        return f"a sub-agent starts here, told through {tool}" if tool else "harness"

    def _call_line(self, step: Step, calls: _NumberedCalls, width: int, cut_lists: bool) -> str:
        recent = calls[-settings.SAME_CALL_LOOKBACK :]
        same_tool = [(number, call) for number, call in recent if call.tool == step.tool]
        same = next((number for number, call in same_tool if call == step), None)
        if same is not None:
            return f"{step.tool}: same as [{same}]" + (", the same ERROR" if step.error else "")
        if step.rejected:
            result = f"REJECTED by the user: {shorten_text(step.text, width) or '(no reason)'}"
        elif step.error:
            result = f"ERROR: {shorten_error(step.text, max(width, settings.MIN_ERROR_WIDTH))}"
        else:
            similar = [
                (len(changed), number, changed)
                for number, call in calls[-settings.SIMILAR_RESULT_LOOKBACK :]
                if (changed := self._changed_fields(step.text, call.text))
            ]
            _, number, text = min(similar, default=(0, -1, step.text))
            result = self._shorten_result(text, width) or "(nothing)"
            result = f"as from [{number}] but {result}" if similar else result
            result = shorten_text(result, width) if cut_lists else result
        return f"{step.tool}({_arguments(step, same_tool, width)}) -> {result}"


def _width(step: Step, priority: Priority, scale: float) -> int:
    width = max(settings.STEP_WIDTH[step.kind], settings.MIN_STEP_WIDTH.get(priority, 0))
    return int(width * scale * (settings.CONTRAST_SHARE if priority == Priority.CONTRAST else 1))


def _arguments(step: Step, same_tool: _NumberedCalls, width: int) -> str:
    """If several arguments are as in the tool's last call, write only the change: it is the fix."""
    if not same_tool:
        return shorten_arguments(step.arguments, width)
    number, last = same_tool[-1]
    changed = {
        name: _from_first_difference(value, last.arguments.get(name), width)
        for name, value in step.arguments.items()
        if last.arguments.get(name, ...) != value
    }
    if len(step.arguments) - len(changed) >= 2 and set(last.arguments) <= set(step.arguments):
        return f"as [{number}]" + (f" but {shorten_arguments(changed, width)}" if changed else "")
    return shorten_arguments({**step.arguments, **changed}, width)


def _from_first_difference(value: object, before: object, width: int) -> object:
    """Start a text that is too long to show a little before the point where it changed."""
    if isinstance(value, str) and isinstance(before, str) and len(value) > width:
        pairs = enumerate(zip(value, before, strict=False))
        start = next((index for index, (a, b) in pairs if a != b), len(before)) - width // 4
        return f"…{value[start:]}" if start > 0 else value
    return value


# Writing how a run ended


def _outcome(run: Run) -> str:
    word = {True: "PASSED", False: "FAILED", None: "outcome unknown"}[run.success]
    return word if run.score in (None, 0, 1) else f"{word}, score {run.score:g}"


def _expected(run: Run, width: int) -> str:
    """The answer or the calls expected of a run that did not pass, if the log has them."""
    if run.success or run.expected in (None, ""):
        return ""
    if isinstance(run.expected, str):
        return f"Expected: {shorten_text(run.expected, 2 * width)}"
    calls = (
        f"E{number} {call.tool}({shorten_arguments(call.arguments, width)})"
        for number, call in enumerate(run.expected or (), 1)
    )
    return f"Expected calls: {shorten_text('; '.join(calls), 5 * width) or 'none'}"


def _failure_reasons(run: Run, width: int) -> Iterator[str]:
    if run.feedback:
        yield f"Feedback: {shorten_text(run.feedback, 2 * width)}"
    if isinstance(run.expected, tuple) and not run.success:
        succeeded = [step for step in run.steps if step.kind == "call" and not step.error]
        missed = [
            f"E{number} {how}"
            for number, call in enumerate(run.expected, 1)
            if (how := _how_missed(call, succeeded, run.expected))
        ]
        if missed:
            yield f"Against the expected calls: {shorten_text('; '.join(missed), width)}"


def _is_unexpected(step: Step, run: Run) -> bool:
    """Whether a call of a failed run changed something that no expected call would have."""
    if run.success or not isinstance(run.expected, tuple) or step.error or only_reads(step.tool):
        return False
    return all(call.tool != step.tool or _differences(step, call) for call in run.expected)


def _differences(made: Step, wanted: Step) -> list[str]:
    return [name for name, value in wanted.arguments.items() if made.arguments.get(name) != value]


def _how_missed(wanted: Step, succeeded: Sequence[Step], expected: Sequence[Step]) -> str:
    """Say how the run missed one expected call. The result is empty if the run made that call."""
    made = [step for step in succeeded if step.tool == wanted.tool]
    if any(not _differences(step, wanted) for step in made):
        return ""
    same_tool = [call for call in expected if call.tool == wanted.tool]
    unmatched = [step for step in made if all(_differences(step, call) for call in same_tool)]
    closest = min((_differences(step, wanted) for step in unmatched), key=len, default=None)
    return f"differs in {', '.join(closest)}" if closest else "was not made"
