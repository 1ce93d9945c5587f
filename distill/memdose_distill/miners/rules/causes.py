"""The likeliest reason that each failed run failed, as far as its log shows one."""

from collections import Counter
from collections.abc import Iterable, Sequence

from memdose_distill.miners.protocol import Cause
from memdose_distill.miners.rules.index import IndexedCall, IndexedRun, RunIndex
from memdose_distill.miners.rules.wording import in_quotes, show_path
from memdose_distill.tool_calls.error_text import mask
from memdose_dosing.text import split_sentences


def find_causes(indexes: Iterable[RunIndex]) -> dict[str, Cause | None]:
    """Return by run id why each failed run failed, and None for each run with no outcome."""
    causes: dict[str, Cause | None] = {}
    for index in indexes:
        failed = [run for run in index.runs if run.success is False]
        feedback = Counter(sentence for run in failed for sentence in _sentences(run.feedback))
        causes |= {run.id: _cause(run, index, feedback) for run in failed}
        causes |= {run.id: None for run in index.runs if run.success is None}
    return causes


def _cause(run: IndexedRun, index: RunIndex, feedback: Counter[str]) -> Cause:
    last = {call.name: call for call in run.calls}
    never_worked = [call for call in run.calls if call.failed and last[call.name].failed]
    missing = sorted(run.missing, key=lambda n: (index.is_look_up(n), n in index.always_expected))
    if blocking := [call for call in never_worked if run.expected is None or call.name in missing]:
        return _never_worked(blocking)
    wrong = [c for c in run.calls if c.match in ("wrong", "extra") and not index.is_look_up(c.name)]
    # Code that calls what is no tool at all has failed by what it left out.
    if wrong and not (missing and wrong[0].status == "unsure"):
        return _wrong_call(wrong[0])
    if missing:
        return _missing_call(missing[0], run)
    if sentences := _sentences(run.feedback):
        # The rarest sentence that other runs share, since a grader often opens with a general one.
        telling = min(sentences, key=lambda sentence: (feedback[sentence] < 2, feedback[sentence]))
        return Cause(f"Failed with the feedback {in_quotes(telling)}")
    if never_worked:
        return _never_worked(never_worked)
    if not run.calls:
        return Cause("No tool was called")
    if run.expected is None:
        return Cause(
            "Unknown: every tool worked in the end, and there is no expected answer or feedback"
        )
    return Cause("The expected changes were made, so the fault is in something else", "")


def _sentences(feedback: str) -> list[str]:
    """Return the distinct sentences, without the task's own values."""
    parts = (part.strip(" .") for line in feedback.splitlines() for part in split_sentences(line))
    return list(dict.fromkeys(mask(part) for part in parts if part))


def _never_worked(calls: Sequence[IndexedCall]) -> Cause:
    name, templates = calls[-1].name, [error.template for error in calls[-1].errors]
    quote = in_quotes(templates[0]) if templates else ""
    alike = [c for c in calls if c.name == name and [e.template for e in c.errors] == templates]
    return _shown_by(f"{name} failed{f' with {quote}' if quote else ''}, and never worked", alike)


def _wrong_call(call: IndexedCall) -> Cause:
    if call.expected_values:
        # Where a list differs, so do all the paths inside it.
        path = min(call.expected_values, key=lambda path: (not call.made_up(path), path))
        what = f"was given a wrong {show_path(path.partition('[')[0])}"
    elif call.name in (call.run.expected or ()):
        what = "was called more often than expected"
    else:
        what = "was called, and should not have been"
    alike = [c for c in call.run.calls if (c.name, c.match) == (call.name, call.match)]
    return _shown_by(f"{call.name} {what}", alike)


def _missing_call(name: str, run: IndexedRun) -> Cause:
    tool = name.split()[0]
    if name in run.first_call:
        return Cause(f"{name} was called less often than expected", tool)
    if run.calls and ((last := run.calls[-1]).empty or last.failed):
        how = "found nothing" if last.empty else "failed"
        alike = [c for c in run.calls if c.name == last.name and (c.empty or c.failed)]
        return _shown_by(f"{name} was never called, after {last.name} {how}", alike)
    return Cause(f"{name} was never called", tool, frozenset(turn.step for turn in run.turns))


def _shown_by(summary: str, calls: Sequence[IndexedCall]) -> Cause:
    guessed = any(c.made_up(path) for c in calls for path in c.expected_values or c.origins)
    steps = frozenset(call.step for call in calls)
    return Cause(summary, calls[-1].tool, steps, calls[-1].failed, guessed)
