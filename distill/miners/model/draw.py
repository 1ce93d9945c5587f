"""One task's call to the teacher: a prompt that fits, and the proposals that came back."""

from collections.abc import Iterator, Sequence
from typing import Any

from distill.gateway.bridge import ask, prompt_tokens
from distill.gateway.errors import ContextExceeded
from distill.gateway.fields import LONGEST_TEXT
from distill.gateway.gateway import Gateway
from distill.grounding.toolbox import Toolbox
from distill.miners.model.compact import clip
from distill.miners.model.programs import LessonMiner, Proposal
from distill.miners.model.transcript import Transcript, transcript_of
from distill.progress import Progress
from distill.run import Run
from dosing.errors import InputError

REPLY_TOKENS = 900
_SMALLEST_CONTEXT = 2048
_CHARACTERS_A_TOKEN = 2.8  # logs are denser than prose

# Sizes in characters. Room beyond the usual is spent only on what a prompt must not lack.
UNKNOWN_ROOM, _MOST_ROOM = 56_000, 200_000
_USUAL_RUNS, _SHORT_RUN, _EACH_FURTHER_STEP = 6_500, 60, 400
_LONGEST_STANDING, _OUTLINE, _LONGEST_TOOLS = 7_000, 1_500, 1_500

Prompt = tuple[dict[str, str], Transcript]


def draw(
    runs: Sequence[Run],
    toolbox: Toolbox,
    program: LessonMiner,
    gateway: Gateway,
    progress: Progress,
) -> list[dict[str, Any]]:
    """The proposals as JSON, citing runs and positions. Raises `ModelError` or `JobStopped`."""
    room, most = _room(program, gateway), _reply_tokens(gateway)
    halvings = 3
    while True:
        prompts = list(prompts_for(runs, toolbox, room))
        try:
            replies = [ask(program, gateway, most, **inputs) for inputs, _ in prompts]
            break
        except ContextExceeded:
            if not halvings:
                raise
            halvings -= 1
            room = max(sum(map(len, inputs.values())) for inputs, _ in prompts) // 2
    where, found = f"Task {runs[0].task_id}", []
    for (_, transcript), reply in zip(prompts, replies, strict=True):
        if left_out := transcript.errors_left_out:
            progress.note(f"{where}: {left_out} kinds of error did not fit the prompt.")
        proposals = [item for item in reply["lessons"] if isinstance(item, Proposal)]
        if unreadable := len(reply["lessons"]) - len(proposals):
            progress.note(f"{where}: {unreadable} of the reply's items could not be read.")
        found += [resolved(proposal, transcript.steps) for proposal in proposals]
    return found


def estimate_prompts(
    runs: Sequence[Run], toolbox: Toolbox, program: LessonMiner, gateway: Gateway
) -> list[int]:
    prompts = prompts_for(runs, toolbox, _room(program, gateway))
    return [prompt_tokens(program, inputs) for inputs, _ in prompts]


def prompts_for(runs: Sequence[Run], toolbox: Toolbox, room: int) -> Iterator[Prompt]:
    """One prompt, or as many as it takes to show every failed run beside the others."""
    inputs, transcript = _prompt(runs, toolbox, room)
    failed = [run for run in runs if run.success is False]
    if not transcript.failures_left_out or len(failed) < 2:
        yield inputs, transcript
        return
    others = [run for run in runs if run.success is not False]
    for half in (failed[::2], failed[1::2]):
        yield from prompts_for(others + half, toolbox, room)


def _reply_tokens(gateway: Gateway) -> int:
    return min(REPLY_TOKENS, (gateway.context_window or 4 * REPLY_TOKENS) // 4)


def _room(program: LessonMiner, gateway: Gateway) -> int:
    if not (window := gateway.context_window):
        return UNKNOWN_ROOM
    fixed = _reply_tokens(gateway) + prompt_tokens(program, {})
    if window < (needed := max(_SMALLEST_CONTEXT, fixed + _SMALLEST_CONTEXT // 4)):
        raise InputError(
            f"{gateway.settings.name} has a context of {window} tokens, and mining needs "
            f"{needed}. Choose another model, or correct it with --context."
        )
    return min(_MOST_ROOM, int((window - fixed) * _CHARACTERS_A_TOKEN))


def _prompt(runs: Sequence[Run], toolbox: Toolbox, room: int) -> Prompt:
    instructions = max((run.instructions for run in runs), key=lambda text: (len(text), text))
    # Where nothing went wrong, no instruction has to be looked up, and their outline is enough.
    smooth = all(run.success and not any(step.error for step in run.steps) for run in runs)
    standing = clip(instructions, min(_OUTLINE if smooth else _LONGEST_STANDING, room * 2 // 5))
    used = {step.tool for run in runs for step in run.steps}
    tools = clip(", ".join(sorted(toolbox.tools - used)), min(_LONGEST_TOOLS, room // 10))
    further = max(0, max(len(run.steps) for run in runs) - _SHORT_RUN)
    usual = _USUAL_RUNS + _EACH_FURTHER_STEP * further
    if len(runs) <= 2 and not smooth:  # with little to compare, any detail may be the cause
        usual = max(usual, room // 4)
    transcript = transcript_of(runs, room - len(standing) - len(tools), usual)
    return {"standing": standing, "tools": tools, "runs": transcript.text}, transcript


def resolved(proposal: Proposal, steps: Sequence[tuple[str, int]]) -> dict[str, Any]:
    """`steps` has the run and the position behind each line's number."""
    # A model that counts from 1 ends one past the last line.
    numbers = [number - (number == len(steps)) for number in proposal.steps]
    known = range(len(steps))
    text = proposal.text.strip()
    refused = ""
    if missing := [number for number in numbers if number not in known]:
        refused = f"cites a step that does not exist: {missing[0]}"
    elif len(proposal.text) == LONGEST_TEXT and not text.endswith((".", "!")):
        refused = "was cut off at the length limit"  # a grammar closes the string where it stands
    elif len(text) + len(proposal.when) > 4 * LONGEST_TEXT:
        refused = "is too long to be one piece of advice"
    return {
        "text": text.encode(errors="replace").decode(),
        "when": proposal.when.strip().encode(errors="replace").decode(),
        "kind": proposal.kind,
        "steps": [list(steps[number]) for number in numbers if number in known],
        "refused": refused,
    }
