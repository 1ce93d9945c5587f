"""The commands that read the library: `list`, `why`, `log` and `diff`."""

import json
import shutil
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args

import typer
from typer import Argument, Option

from memdose.cli.console import (
    counted,
    print_json,
    say,
    table,
)
from memdose.cli.options import (
    DEFAULT_LIBRARY,
    AsJson,
    GuidelineId,
    LibraryDir,
    option_groups,
    scope_options,
    version_number,
)
from memdose_dosing.errors import InputError
from memdose_dosing.records import Guideline, Kind, Scope, Status
from memdose_dosing.storage import to_json

if TYPE_CHECKING:
    from memdose_distill.library.browse import Filter
    from memdose_distill.library.explain import CitedRun, Explanation, ListedGuideline
    from memdose_distill.records import Checked, Lesson, Step
    from memdose_distill.replay import Replay

app = typer.Typer()

TERMS = (
    "Support is the number of scenarios (a task with its variants) whose runs back a guideline. "
    "Confidence, from 0 to 1, says how strong that evidence is. Reach is the share of new "
    "scenarios that should need it."
)
# These keep `why` to about two screens. Its --all shortens nothing.
MAX_RUNS_SHOWN = 5
MAX_LESSONS_SHOWN = 8
MAX_EXCERPT_LENGTH = 300

OUTCOME_WORDS = {True: "passed", False: "failed", None: "outcome unknown"}


@app.command("list")
@option_groups(scope=scope_options)
def list_(
    words: Annotated[
        list[str] | None,
        Argument(metavar="[WORD...]", help="Only guidelines that have all these words."),
    ] = None,
    everything: Annotated[
        bool, Option("--all", help="Also list the candidate, superseded and retired ones.")
    ] = False,
    tool: Annotated[list[str] | None, Option(help="Only those about this tool.")] = None,
    kind: Annotated[
        list[str] | None, Option(help=f"Only this kind: {', '.join(get_args(Kind))}.")
    ] = None,
    status: Annotated[
        list[str] | None, Option(help=f"Only this status: {', '.join(get_args(Status))}.")
    ] = None,
    min_confidence: Annotated[
        float, Option(min=0, max=1, help="Only those at least this confident.")
    ] = 0.0,
    stale: Annotated[
        bool, Option("--stale", help="Only those that later runs put in doubt.")
    ] = False,
    *,
    scope: Scope,
    at: Annotated[
        str | None, Option(metavar="VERSION", help="List them as they were in this version.")
    ] = None,
    library: LibraryDir = DEFAULT_LIBRARY,
    as_json: AsJson = False,
) -> None:
    """List the guidelines in use, the most confident first."""
    from memdose_distill.library.browse import Filter
    from memdose_distill.library.explain import list_guidelines
    from memdose_distill.library.importing import check_sources
    from memdose_distill.library.store import Store

    kinds = [name.replace("optimization", "optimisation") for name in kind or ()]
    wanted = Filter(
        everything=everything,
        statuses=_among("--status", status or [], get_args(Status)),
        kinds=_among("--kind", kinds, get_args(Kind)),
        tools=tuple(tool or ()),
        scope=scope,
        min_confidence=min_confidence,
        words=tuple(words or ()),
        stale=stale,
    )
    with Store.open(library) as store:
        check_sources(store)
        listed = list_guidelines(store, None if at is None else version_number(at))
    examples = [each.guideline for each in listed if each.guideline.is_example]
    prose = [each.guideline for each in listed if not each.guideline.is_example]
    unlisted = 0 if kinds else sum(g.deliverable for g in examples if g.tools)
    shown = [each for each in listed if wanted.allows(each.guideline)]
    if as_json:
        print_json([guideline_json(each.guideline) | replay_json(each) for each in shown])
        return
    for each in shown:
        say(describe(each.guideline) + "\n")
    if shown:
        say(TERMS)
    groups = {} if set(kinds) == {"example"} else {"guideline": prose}
    if "example" in kinds:
        groups["worked example"] = [g for g in examples if g.tools]
    unused = sum(not g.deliverable for group in groups.values() for g in group)
    hidden = 0 if everything or status else unused
    say(
        " ".join(_count(group, wanted, noun) for noun, group in groups.items())
        + (f" --all adds those that are not in use ({hidden:,})." if hidden else "")
        + (f" --kind example lists the worked examples ({unlisted:,})." if unlisted else "")
        + (" `memdose why ID` shows the evidence." if shown else "")
    )


def _count(guidelines: Sequence[Guideline], wanted: "Filter", noun: str) -> str:
    shown = sum(map(wanted.allows, guidelines))
    return f"{shown:,} of " * (shown < len(guidelines)) + f"{counted(len(guidelines), noun)}."


def _among(flag: str, values: list[str], allowed: tuple[str, ...]) -> tuple[str, ...]:
    for value in values:
        if value not in allowed:
            raise InputError(f"{flag} {value}: choose from {', '.join(allowed)}.")
    return tuple(values)


@app.command()
def why(
    id: GuidelineId,
    everything: Annotated[
        bool, Option("--all", help="Quote every run and lesson, unshortened.")
    ] = False,
    library: LibraryDir = DEFAULT_LIBRARY,
    as_json: AsJson = False,
) -> None:
    """Show a guideline with its evidence and its history."""
    from memdose_distill.library.explain import explain
    from memdose_distill.library.store import Store

    with Store.open(library) as store:
        explanation = explain(store, id, None if everything else MAX_RUNS_SHOWN)
    if as_json:
        print_json(explanation_json(explanation))
    else:
        say(explanation_text(explanation, whole=everything))


@app.command()
def log(
    limit: Annotated[
        int | None, Option("--limit", "-n", min=1, help="Show only this many.")
    ] = None,
    library: LibraryDir = DEFAULT_LIBRARY,
    as_json: AsJson = False,
) -> None:
    """List the library's versions, newest first."""
    from memdose_distill.library.store import Store

    with Store.open(library) as store:
        versions = store.log()[:limit]
    if as_json:
        print_json([asdict(version) for version in versions])
    elif versions:
        rows = [(each.version, each.time, " ".join(each.cause.split())) for each in versions]
        say(table(("version", "time", "cause"), rows, text_columns=3))
    else:
        say("No versions yet: nothing has been mined or imported.")


@app.command()
def diff(
    a: Annotated[
        str | None, Argument(help="A version or a pack file.  [default: the one before B]")
    ] = None,
    b: Annotated[
        str | None, Argument(help="A later version or pack.  [default: the latest version]")
    ] = None,
    library: LibraryDir = DEFAULT_LIBRARY,
    as_json: AsJson = False,
) -> None:
    """Show what changed between two versions, or between two packs."""
    from memdose_distill.library.history import diff_versions
    from memdose_distill.library.store import Store
    from memdose_dosing.pack_file import describe_changes, diff_packs, read_pack

    if all(side is None or side.removeprefix("v").isdecimal() for side in (a, b)):
        with Store.open(library) as store:
            after = store.version if b is None else version_number(b)
            before = max(after - 1, 0) if a is None else version_number(a)
            changes = diff_versions(store, before, after)
    elif a and b and not any(side.isdecimal() and not Path(side).exists() for side in (a, b)):
        changes = diff_packs(read_pack(a), read_pack(b))
    else:
        raise InputError("Give two versions from `memdose log`, or two pack files.")
    if as_json:
        print_json(to_json(changes))
    else:
        say(describe_changes(changes))


# How a guideline and its evidence are printed


def guideline_json(guideline: Guideline) -> dict[str, Any]:
    fields: dict[str, Any] = to_json(guideline)
    del fields["source_tasks"], fields["since"]  # `why` has the tasks and the history
    return fields


def replay_json(found: "ListedGuideline | Explanation") -> dict[str, Any]:
    """`replay` counts the runs in which the check fires, by their outcome."""
    return {
        "replay": found.replay.replay.counts() if found.replay else None,
        "tested": found.tested,
    }


def explanation_json(explanation: "Explanation") -> dict[str, Any]:
    from memdose_distill.merge.derive import checked

    result = explanation.replay
    found = guideline_json(explanation.guideline) | {
        "status_reason": explanation.standing,
        "confidence_working": explanation.confidence,
        "checked": asdict(counts) if (counts := checked(explanation.lessons)) else None,
        "lessons": [_lesson_json(lesson) for lesson in explanation.lessons],
        "runs_for": explanation.runs_for,
        "runs_against": explanation.runs_against,
        "evidence": cited_json(explanation.evidence),
        "counter_evidence": cited_json(explanation.counter_evidence),
        **replay_json(explanation),
        "replayed_check": result.check.to_json() if result else None,
        "replay_verdict": result.verdict if result else None,
        "firings": cited_json(explanation.firings),
        "history": [asdict(event) for event in explanation.history],
    }
    return dict(_without_nan(found))


def cited_json(runs: Iterable["CitedRun"]) -> list[dict[str, Any]]:
    found = [
        asdict(run) | {"steps": [{"step": at, **asdict(s)} for at, s in run.steps.items()]}
        for run in runs
    ]
    return list(_without_nan(found))


def _without_nan(value: Any) -> Any:
    """An agent's arguments may hold NaN, which JSON has no word for."""
    return json.loads(json.dumps(value), parse_constant=str)


def _lesson_json(lesson: "Lesson") -> dict[str, Any]:
    names = ("text", "when", "origin", "refused", "doubt", "imported")
    return {name: getattr(lesson, name) for name in names}


def describe(guideline: Guideline) -> str:
    """Write a guideline as `list` shows it: a line of facts, and then its text."""
    marks = {
        "has a check": guideline.check,
        "pinned": guideline.pinned,
        "added": guideline.added,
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


def explanation_text(explanation: "Explanation", brief: bool = False, whole: bool = False) -> str:
    """Write a guideline with its evidence, as `why` shows it.

    Args:
        brief: Leave out the lessons and the history.
        whole: Shorten nothing.
    """
    fired = len(explanation.replay.replay.firings) if explanation.replay else 0
    sections = [
        [describe(explanation.guideline)],
        _facts(explanation),
        evidence_lines("Evidence", explanation.evidence, explanation.runs_for, whole),
        evidence_lines("Against", explanation.counter_evidence, explanation.runs_against, whole),
        evidence_lines("The check fires in", explanation.firings, fired, whole),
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


def _facts(explanation: "Explanation") -> Iterator[str]:
    from memdose_distill.merge.derive import checked

    guideline = explanation.guideline
    facts = {
        "Status": explanation.standing and f"{guideline.status}: {explanation.standing}",
        "Stale": guideline.stale,
        "Confidence": "" if guideline.added else explanation.confidence,
        **_check_facts(explanation),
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


def _check_facts(explanation: "Explanation") -> dict[str, str]:
    result, delivered = explanation.replay, explanation.guideline.check
    if not result:
        return {"Check": delivered.source if delivered else ""}
    verdicts = {
        "holds": "The runs support it.",
        "contradicted": "Those runs went no worse than the others, so they do not support it.",
        "untested": "That is too little to test it.",
    }
    unused = "" if delivered else " The check is not delivered."
    return {
        "Check": result.check.source,
        "Replay": f"{describe_replay(result.replay)} {verdicts[result.verdict]}{unused}",
    }


def outcome_words(success: bool | None, estimate: bool | None) -> str:
    """Name a run's outcome, and mark one that is only an estimate."""
    return OUTCOME_WORDS[success] if estimate is None else f"{OUTCOME_WORDS[estimate]} (estimated)"


def describe_replay(replay: "Replay") -> str:
    """Say in which runs a check fires, and how they and the other runs went."""
    if not replay.firings:
        return "It fires in no run."
    names = {"failed": "failed", "passed": "passed", "unknown": "with no outcome"}
    outcomes = ", ".join(f"{n:,} {names[name]}" for name, n in replay.counts().items() if n)
    scenarios = counted(len({firing.scenario for firing in replay.firings}), "scenario")
    text = f"It fires in {counted(len(replay.firings), 'run')} of {scenarios}: {outcomes}."
    if estimates := [firing.success for firing in replay.firings if firing.estimated]:
        text += f" Of those with no outcome, {estimates.count(False):,} are estimated to have"
        text += f" failed and {estimates.count(True):,} to have passed."
    if failed := sum(bool(firing.call_failed) for firing in replay.firings):
        text += f" The call that it would have held failed in {failed:,}."
    if replay.other_failure_rate is not None:
        text += f" Of the other runs, {replay.other_failure_rate:.0%} failed."
    return text


def _counts(counts: "Checked | None") -> str:
    if not counts:
        return ""
    text = (
        f"following it worked in {counted(counts.kept_worked, 'scenario')}; breaking it failed in "
        f"{counts.broke_failed:,} and worked in {counts.broke_worked:,}"
    )
    return text + f"; {counts.kept_failed:,} followed it but failed" * bool(counts.kept_failed)


def _source(lesson: "Lesson") -> str:
    source = lesson.imported.get("source")
    return f"{source.get('file')}, line {source.get('line')}" if isinstance(source, dict) else ""


def evidence_lines(
    title: str,
    runs: Sequence["CitedRun"],
    total: int,
    whole: bool,
    hint: str = " (--all shows all)",
) -> Iterator[str]:
    """Quote `runs`, of `total` in all, under a title. `hint` says how to see the rest."""
    if runs:
        shown = f", of which {len(runs)} shown{hint}" if len(runs) < total else ""
        yield f"{title}: {counted(total, 'run')}{shown}"
    for run in runs:
        yield f"  run {run.run}, task {run.task_id}, {outcome_words(run.success, run.estimate)}"
        if run.source:
            yield f"    from {run.source}"
        yield _wrapped(f"asked: {_short(run.task, whole)}", 4, 2)
        for position, step in run.steps.items():
            yield from step_lines(position, step, whole)


def step_lines(position: int, step: "Step", whole: bool) -> Iterator[str]:
    """Write one step of a run. `whole` shortens nothing."""
    if step.kind != "call":
        speaker = "harness" if step.harness else step.kind
        yield _wrapped(f"step {position}, {speaker}: {_short(step.text, whole)}", 4, 2)
        return
    given = (f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in step.arguments.items())
    yield _wrapped(f"step {position}: {step.tool}({_short(', '.join(given), whole)})", 4, 2)
    result = "refused by the user" if step.rejected else "failed" if step.error else "gave"
    yield _wrapped(f"{result}: {_short(step.text, whole)}", 6, 2)


def _related(title: str, guidelines: Sequence[Guideline]) -> Iterator[str]:
    if guidelines:
        yield title
    for other in guidelines:
        line = f"{other.id} ({other.status}, support {other.support}): {other.text}"
        yield _wrapped(line, hanging=2)


def _lessons(explanation: "Explanation", whole: bool) -> Iterator[str]:
    lessons = explanation.lessons
    shown = lessons if whole else lessons[:MAX_LESSONS_SHOWN]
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
    """Shorten text in the middle, because a traceback's cause is its last line."""
    text = " ".join(text.split())
    if whole or len(text) <= MAX_EXCERPT_LENGTH:
        return text
    return f"{text[: MAX_EXCERPT_LENGTH // 2]} [...] {text[-MAX_EXCERPT_LENGTH // 2 :]}"


def _wrapped(text: str, indent: int = 2, hanging: int = 0) -> str:
    """Wrap to the terminal's width. In a pipe, keep one line, so that grep finds it."""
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
