"""One task's call to the teacher: a prompt that fits, and the proposals that came back."""

from collections.abc import Sequence
from typing import Any

from distill.gateway.bridge import ask, prompt_tokens
from distill.gateway.errors import ContextExceeded
from distill.gateway.fields import LONGEST_TEXT
from distill.gateway.gateway import Gateway
from distill.miners.model.compact import clip
from distill.miners.model.programs import DrawLessons, LessonMiner, Proposal
from distill.miners.model.transcript import Transcript, transcript_of
from distill.progress import Progress
from distill.run import Run
from dosing.errors import InputError

REPLY_TOKENS = 900
_SMALLEST_CONTEXT = 2048
_CHARACTERS_A_TOKEN = 2.8  # logs are denser than prose

# Sizes in characters. A long run gets more, up to a point, whatever the context would hold.
_USUAL_RUNS, _LONGEST_RUNS, _EACH_STEP = 11_000, 48_000, 130
_LONGEST_STANDING = 7_000


def draw(runs: Sequence[Run], gateway: Gateway, progress: Progress) -> list[dict[str, Any]]:
    """The proposals as JSON, citing runs and positions. Raises `ModelError` or `JobStopped`."""
    share = 1.0
    while True:
        inputs, transcript = _inputs(runs, gateway, share)
        try:
            reply = ask(LessonMiner(), DrawLessons, gateway, _reply_tokens(gateway), **inputs)
            break
        except ContextExceeded:
            share /= 2
            if share < 1 / 8:
                raise
    where = f"Task {runs[0].task_id}"
    if transcript.errors_left_out:
        progress.note(
            f"{where}: {transcript.errors_left_out} kinds of error did not fit the prompt."
        )
    proposals = [item for item in reply["lessons"] if isinstance(item, Proposal)]
    if unreadable := len(reply["lessons"]) - len(proposals):
        progress.note(f"{where}: {unreadable} of the reply's items could not be read.")
    return [_resolved(proposal, transcript) for proposal in proposals]


def estimate_prompt(runs: Sequence[Run], gateway: Gateway) -> int:
    return prompt_tokens(DrawLessons, _inputs(runs, gateway, 1.0)[0])


def _reply_tokens(gateway: Gateway) -> int:
    return min(REPLY_TOKENS, (gateway.context_window or 4 * REPLY_TOKENS) // 4)


def _inputs(
    runs: Sequence[Run], gateway: Gateway, share: float
) -> tuple[dict[str, str], Transcript]:
    longest = max(len(run.steps) for run in runs)
    wanted = min(_LONGEST_RUNS, max(_USUAL_RUNS, _EACH_STEP * longest))
    room = wanted + _LONGEST_STANDING
    if window := gateway.context_window:
        if window < _SMALLEST_CONTEXT:
            raise InputError(
                f"{gateway.settings.name} has a context of {window} tokens, and mining needs "
                f"{_SMALLEST_CONTEXT}. Choose another model, or correct it with --context."
            )
        fixed = _reply_tokens(gateway) + prompt_tokens(DrawLessons, {"standing": "", "runs": ""})
        room = min(room, int((window - fixed) * _CHARACTERS_A_TOKEN))
    room = int(room * share)
    instructions = max((run.instructions for run in runs), key=lambda text: (len(text), text))
    standing = clip(instructions, min(_LONGEST_STANDING, room * 2 // 5))
    transcript = transcript_of(runs, min(int(wanted * share), room - len(standing)))
    return {"standing": standing, "runs": transcript.text}, transcript


def _resolved(proposal: Proposal, transcript: Transcript) -> dict[str, Any]:
    known = range(len(transcript.steps))
    text = proposal.text.strip()
    refused = ""
    if missing := [number for number in proposal.steps if number not in known]:
        refused = f"cites a step that does not exist: {missing[0]}"
    elif len(proposal.text) == LONGEST_TEXT and not text.endswith((".", "!")):
        refused = "was cut off at the length limit"  # a grammar closes the string where it stands
    elif len(text) + len(proposal.when) > 4 * LONGEST_TEXT:
        refused = "is too long to be one piece of advice"
    return {
        "text": text.encode(errors="replace").decode(),
        "when": proposal.when.strip().encode(errors="replace").decode(),
        "kind": proposal.kind,
        "steps": [list(transcript.steps[number]) for number in proposal.steps if number in known],
        "refused": refused,
    }
