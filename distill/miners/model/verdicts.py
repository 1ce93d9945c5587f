"""How a run ended and, where the log knows, why it failed."""

from collections.abc import Iterator, Sequence

from distill.miners.model.compact import clip, clip_arguments
from distill.run import Run, Step


def outcome(run: Run) -> str:
    said = {True: "PASSED", False: "FAILED", None: "outcome unknown"}[run.success]
    return said if run.score in (None, 0, 1) else f"{said}, score {run.score:g}"


def answer_key(run: Run, width: int) -> str:
    if run.success or run.expected in (None, ""):
        return ""
    if isinstance(run.expected, str):
        return f"Expected: {clip(run.expected, 2 * width)}"
    calls = (
        f"E{number} {call.tool}({clip_arguments(call.arguments, width)})"
        for number, call in enumerate(run.expected or (), 1)
    )
    return f"Expected calls: {clip('; '.join(calls), 5 * width) or 'none'}"


def reasons(run: Run, width: int) -> Iterator[str]:
    if run.feedback:
        yield f"Feedback: {clip(run.feedback, 2 * width)}"
    if isinstance(run.expected, tuple) and not run.success:
        worked = [step for step in run.steps if step.kind == "call" and not step.error]
        missed = [
            f"E{number} {how}"
            for number, call in enumerate(run.expected, 1)
            if (how := _missed(call, worked, run.expected))
        ]
        if missed:
            yield f"Against the expected calls: {clip('; '.join(missed), width)}"


def _missed(due: Step, worked: Sequence[Step], expected: Sequence[Step]) -> str:
    def differences(step: Step, call: Step) -> list[str]:
        return [name for name, value in call.arguments.items() if step.arguments.get(name) != value]

    made = [step for step in worked if step.tool == due.tool]
    if any(not differences(step, due) for step in made):
        return ""
    siblings = [call for call in expected if call.tool == due.tool]
    tries = [differences(s, due) for s in made if all(differences(s, call) for call in siblings)]
    tries.sort(key=len)
    return f"differs in {', '.join(tries[0])}" if tries else "was not made"
