"""How a guideline and its evidence are printed."""

import json
import shutil
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

from memdose_distill.actions.explain import CitedRun, Explanation
from memdose_distill.actions.tally import counted
from memdose_distill.lesson import Checked, Lesson
from memdose_distill.merge.deriving import checked
from memdose_distill.run import Step
from memdose_dosing.guideline import Guideline

TERMS = (
    "Support counts the scenarios (distinct tasks) whose runs speak for a guideline. Confidence "
    "says whether it is true, and reach what share of new scenarios should need it."
)
_EXCERPT = 300
_LESSONS_SHOWN = 8


def guideline_json(guideline: Guideline) -> dict[str, Any]:
    fields = asdict(guideline)
    del fields["source_tasks"], fields["since"]  # `why` has the tasks and the history
    return fields


def explanation_json(explanation: Explanation) -> dict[str, Any]:
    def quoted(runs: Iterable[CitedRun]) -> list[dict[str, Any]]:
        return [
            asdict(run) | {"steps": [{"step": at, **asdict(s)} for at, s in run.steps.items()]}
            for run in runs
        ]

    found = guideline_json(explanation.guideline) | {
        "status_reason": explanation.standing,
        "confidence_working": explanation.confidence,
        "checked": asdict(counts) if (counts := checked(explanation.lessons)) else None,
        "lessons": [_lesson_json(lesson) for lesson in explanation.lessons],
        "runs_for": explanation.runs_for,
        "runs_against": explanation.runs_against,
        "evidence": quoted(explanation.evidence),
        "counter_evidence": quoted(explanation.counter_evidence),
        "history": [asdict(event) for event in explanation.history],
    }
    # An agent's arguments may hold NaN, which JSON has no word for.
    return dict(json.loads(json.dumps(found), parse_constant=str))


def _lesson_json(lesson: Lesson) -> dict[str, Any]:
    names = ("text", "when", "origin", "refused", "doubt", "imported")
    return {name: getattr(lesson, name) for name in names}


def describe(guideline: Guideline) -> str:
    marks = {
        "pinned": guideline.pinned,
        "added by a person": guideline.added,
        "edited by a person": guideline.edited and not guideline.added,
        "private": guideline.private,
        "imported": any(origin.startswith("import:") for origin in guideline.origins),
        "stale": guideline.stale,
        "in conflict": guideline.conflicts,
    }
    against = f", against {guideline.against}" if guideline.against else ""
    facts = [
        guideline.id,
        guideline.status,
        guideline.kind,
        "" if guideline.added else f"confidence {guideline.confidence:.2f}",
        "" if guideline.added else f"support {guideline.support}{against}",
        "" if guideline.reach is None else f"reach {max(guideline.reach, 0.01):.0%}",
        ", ".join(mark for mark, holds in marks.items() if holds),
    ]
    lines = ["  ".join(filter(None, facts)), _wrapped(guideline.text)]
    if guideline.when:
        lines.append(_wrapped(f"When: {guideline.when}"))
    if guideline.scope.projects:
        lines.append(_wrapped(f"Only in: {', '.join(guideline.scope.projects)}"))
    return "\n".join(lines)


def explanation_text(explanation: Explanation, brief: bool = False, whole: bool = False) -> str:
    """`brief` leaves out the lessons and the history. `whole` shortens nothing."""
    sections = [
        [describe(explanation.guideline)],
        _facts(explanation),
        _evidence("Evidence", explanation.evidence, explanation.runs_for, whole),
        _evidence("Against", explanation.counter_evidence, explanation.runs_against, whole),
        _related("Supersedes", explanation.supersedes),
        _related("Conflicts with", explanation.conflicts),
    ]
    if not brief:
        history = (
            _wrapped(f"version {e.version}, {e.time}, {e.cause}: {e.change}", hanging=2)
            for e in explanation.history
        )
        sections += [_lessons(explanation, whole), ["History", *history]]
    return "\n\n".join(filter(None, map("\n".join, sections)))


def _facts(explanation: Explanation) -> Iterator[str]:
    guideline = explanation.guideline
    facts = {
        "Status": explanation.standing and f"{guideline.status}: {explanation.standing}",
        "Stale": guideline.stale,
        "Confidence": "" if guideline.added else explanation.confidence,
        "Checked": _counts(checked(explanation.lessons)),
        "Source": "; ".join(filter(None, map(_source, explanation.lessons))),
        "Tools": ", ".join(guideline.tools),
        "Origins": ", ".join(guideline.origins),
        "Agents": ", ".join(guideline.scope.agents),
        "Environments": ", ".join(guideline.scope.environments),
        "Models": ", ".join(guideline.scope.models),
        "Withheld from": ", ".join(guideline.withheld_from),
    }
    return (f"{name:<14}{value}" for name, value in facts.items() if value)


def _counts(counts: Checked | None) -> str:
    if not counts:
        return ""
    text = (
        f"keeping it worked in {counted(counts.kept_worked, 'scenario')}; breaking it failed in "
        f"{counts.broke_failed:,} and worked in {counts.broke_worked:,}"
    )
    return text + f"; {counts.kept_failed:,} kept it and failed anyway" * bool(counts.kept_failed)


def _source(lesson: Lesson) -> str:
    source = lesson.imported.get("source")
    return f"{source.get('file')}, line {source.get('line')}" if isinstance(source, dict) else ""


def _evidence(title: str, runs: Sequence[CitedRun], total: int, whole: bool) -> Iterator[str]:
    if runs:
        shown = f"{len(runs)} of " if len(runs) < total else ""
        yield f"{title}: {shown}{counted(total, 'run')}" + (" (--all shows all)" if shown else "")
    for run in runs:
        outcome = {True: "passed", False: "failed", None: "outcome unknown"}[run.success]
        yield f"  run {run.run}, task {run.task_id}, {outcome}"
        if run.source:
            yield f"    from {run.source}"
        yield _wrapped(f"asked: {_short(run.task, whole)}", 4, 2)
        for position, step in run.steps.items():
            yield from _step(position, step, whole)


def _step(position: int, step: Step, whole: bool) -> Iterator[str]:
    if step.kind != "call":
        yield _wrapped(f"step {position}, {step.kind}: {_short(step.text, whole)}", 4, 2)
        return
    given = (f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in step.arguments.items())
    yield _wrapped(f"step {position}: {step.tool}({_short(', '.join(given), whole)})", 4, 2)
    yield _wrapped(f"{'failed:' if step.error else 'gave:'} {_short(step.text, whole)}", 6, 2)


def _related(title: str, guidelines: Sequence[Guideline]) -> Iterator[str]:
    if guidelines:
        yield title
    for other in guidelines:
        line = f"{other.id} ({other.status}, support {other.support}): {other.text}"
        yield _wrapped(line, hanging=2)


def _lessons(explanation: Explanation, whole: bool) -> Iterator[str]:
    lessons = explanation.lessons
    shown = lessons if whole else lessons[:_LESSONS_SHOWN]
    if lessons:
        yield "Lessons" + (f": {len(shown)} of {len(lessons):,}" if shown != lessons else "")
    for lesson in shown:
        words = "(the words above)" if lesson.text == explanation.guideline.text else lesson.text
        yield _wrapped(f"{lesson.origin}: {words}", hanging=2)
        recorded = {k: v for k, v in lesson.imported.items() if k not in ("from_file", "source")}
        notes = {
            "refused": lesson.refused,
            "doubted": lesson.doubt,
            "recorded, not counted": recorded and json.dumps(recorded),
        }
        yield from (_wrapped(f"{name}: {note}", 4, 2) for name, note in notes.items() if note)


def _short(text: str, whole: bool) -> str:
    """Keeps both ends: a traceback's cause is its last line."""
    text = " ".join(text.split())
    if whole or len(text) <= _EXCERPT:
        return text
    return f"{text[: _EXCERPT // 2]} [...] {text[-_EXCERPT // 2 :]}"


def _wrapped(text: str, indent: int = 2, hanging: int = 0) -> str:
    """To the terminal's width. Into a pipe, one line, so that grep finds it."""
    width = shutil.get_terminal_size((0, 0)).columns
    if width < 40:
        return " " * indent + " ".join(text.splitlines())
    return textwrap.fill(
        text,
        width,
        initial_indent=" " * indent,
        subsequent_indent=" " * (indent + hanging),
        break_long_words=False,
        break_on_hyphens=False,
    )
