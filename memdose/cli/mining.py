"""The commands that add guidelines to the library: `mine`, `import` and `init`."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from memdose.cli import options
from memdose.cli.console import (
    ConsoleProgress,
    counted,
    print_json,
    read_report_json,
    say,
    warn,
    warn_about_reading,
)
from memdose.cli.options import (
    DEFAULT_LIBRARY,
    AsJson,
    LibraryDir,
    SettingsFor,
    model_options,
    option_groups,
)

if TYPE_CHECKING:
    from memdose_distill.library.failures import Failures
    from memdose_distill.library.history import ChangeSummary
    from memdose_distill.library.mining import Mined
    from memdose_distill.readers.options import ReadOptions
    from memdose_distill.records import Lesson, Usage
    from memdose_distill.session.teacher import Teacher
    from memdose_dosing.records import Guideline

app = typer.Typer()

MAX_RULES_LISTED = 30
"""`init` lists about one screen of what it took. `memdose list` shows the rest."""


@app.command()
@option_groups(settings_for=model_options, how=options.log_options)
def mine(
    paths: Annotated[
        list[str] | None, Argument(metavar="[PATH...]", help=options.PATHS_HELP)
    ] = None,
    *,
    logs: Annotated[
        list[str] | None,
        Option(metavar="PATH", help="Logs to follow: only what is new in them is read."),
    ] = None,
    how: "ReadOptions",
    model: options.TeacherName = None,
    budget: options.BudgetUsd = None,
    dry_run: options.DryRun = False,
    settings_for: SettingsFor,
    program: Annotated[
        Path | None,
        Option(metavar="FILE", help="A DSPy program for --model to run, saved as JSON."),
    ] = None,
    library: LibraryDir = DEFAULT_LIBRARY,
    as_json: AsJson = False,
) -> None:
    """Read an agent's logs, and learn guidelines from its runs.

    Without --model, it calls no LLM and costs nothing. Without a PATH, it mines the runs that were
    recorded since the last time, and what is new in the --logs, which memdose.toml can name.
    """
    from memdose.library import describe_paths, open_teacher
    from memdose_distill.library import mining
    from memdose_distill.library.ingest import gather
    from memdose_distill.library.outcomes import with_late_outcomes
    from memdose_distill.library.runs import StoredMarks
    from memdose_distill.library.store import Store, dry_run_copy
    from memdose_distill.miners.llm.mine import load_program
    from memdose_distill.readers.options import ReadReport
    from memdose_distill.readers.read import read_runs

    progress = ConsoleProgress()
    report = ReadReport(progress=progress)
    saved = load_program(model, program)
    settings = settings_for(model) if model else None
    with ExitStack() as stack:
        llm = stack.enter_context(open_teacher(settings, budget, progress)) if settings else None
        opener = dry_run_copy if dry_run else Store.open
        opened = cache(lambda: stack.enter_context(opener(library, bool(paths or logs))))
        runs = read_runs(paths or [], how, report, StoredMarks(lambda: opened().database))
        # The first run is read at once, so that a wrong path leaves no empty library behind.
        runs = chain(list(islice(runs, 1)), runs) if paths else iter(())
        store = opened()
        gather(store, None if paths else logs or [], how, report)
        mined = mining.mine(
            store,
            with_late_outcomes(store, runs, report),
            None if dry_run else llm,
            progress,
            redacted=True,
            cause=describe_paths(paths or []),
            program=saved,
        )
        estimate = mining.estimate(store, llm, progress, saved) if dry_run and llm else None
    warn_about_reading(report)
    if as_json:
        print_json(_mined_json(mined, dry_run, estimate) | read_report_json(report))
    else:
        say("\n".join([*_run_lines(mined, dry_run), *_result_lines(mined, dry_run, estimate)]))
    exit_if_failed(mined.failed, "Mining")


def exit_if_failed(failed: Sequence[tuple[str, str]], job: str) -> None:
    """Report the work that a model could not finish, as pairs of where and why, and exit with 1."""
    if not failed:
        return
    places: dict[str, list[str]] = {}
    for where, why in failed:
        places.setdefault(why, []).append(where)
    for why, (first, *others) in islice(places.items(), 10):
        warn(f"Failed: {first}{f' and {len(others):,} more' if others else ''}: {why}")
    warn(f"{job} is incomplete. Finished work is saved: run the same command again to resume.")
    raise typer.Exit(1)


def _mined_json(mined: "Mined", dry_run: bool, estimate: "Usage | None") -> dict[str, Any]:
    """In a dry run every figure says what would be, the estimated calls and tokens included."""
    return {
        "runs": mined.runs,
        "new_runs": mined.new_runs,
        "held_out": mined.held_out,
        "forgotten": mined.stored.forgotten,
        **tally_json(mined.tally),
        "lessons_proposed": mined.tally.lessons,
        "lessons_refused": sum(mined.tally.refusals.values()),
        "lessons_doubted": mined.tally.doubted,
        "refusals": mined.tally.refusals,
        **usage_json(estimate or mined.usage),
        "failed": len(mined.failed),
        "failures": [{"where": where, "why": why} for where, why in mined.failed],
        "failed_runs": mined.failures.failed,
        "addressed": mined.failures.addressed,
        "without_outcome": mined.failures.unknown,
        "estimated": mined.estimated,
        "why_nothing": mined.why_nothing or None,
        "dry_run": dry_run,
    }


def _run_lines(mined: "Mined", dry_run: bool) -> Iterator[str]:
    verb = "Would mine" if dry_run else "Mined"
    earlier = mined.runs - mined.new_runs
    beside = f", together with {earlier:,} mined before" if earlier else ""
    yield f"{verb} {counted(mined.new_runs, 'new run')}{beside}."
    if mined.held_out:
        yield f"Held out and never mined: {counted(mined.held_out, 'run')} of a dev or test split."
    if mined.stored.forgotten:
        yield f"Left out: {counted(mined.stored.forgotten, 'run')} that `memdose forget` removed."


def _result_lines(mined: "Mined", dry_run: bool, estimate: "Usage | None") -> Iterator[str]:
    tally = mined.tally
    if dry_run:
        yield (
            f"Without a model, mining would add {counted(tally.added, 'guideline')} and change "
            f"{tally.changed:,}, at no cost."
        )
        if estimate:
            yield f"The model would take about {usage_text(estimate)}."
            yield "Retries, and the calls that compare similar lessons, cost extra."
        yield "This was a dry run: nothing was stored or spent."
        return
    if mined.usage.calls:
        yield f"The model took {usage_text(mined.usage)}."
    if tally.refusals or tally.doubted:
        reasons = "; ".join(f"{number:,} {reason}" for reason, number in tally.refusals.items())
        yield (
            f"Checked {counted(tally.lessons, 'new lesson')} against the runs: {tally.doubted:,} "
            f"in doubt and kept for review, {sum(tally.refusals.values()):,} refused"
            + (f" ({reasons}). `memdose list --all` shows them." if reasons else ".")
        )
    if mined.why_nothing:
        yield f"Nothing was learned. {mined.why_nothing}"
    yield from tally_lines(tally)
    if mined.failures.failed:
        yield f"{share_addressed(mined.failures)} See `memdose failures`."
    yield from _outcome_lines(mined)


def _outcome_lines(mined: "Mined") -> Iterator[str]:
    """Say what missing outcomes cost, if most runs lack one."""
    if mined.estimated:
        yield f"Outcomes estimated by `memdose judge`, which count half: {mined.estimated:,}."
    elif mined.new_runs and 2 * mined.failures.unknown > mined.runs:
        yield (
            f"{mined.failures.unknown:,} of {counted(mined.runs, 'run')} had no outcome. Without "
            "one, a mistake that caused no tool error and no correction is not found, and few "
            "lessons can be tested."
        )
        yield (
            "If you have the outcomes, add --outcomes FILE. If not, label some runs (`memdose "
            "label --next 10`), and `memdose judge` estimates others."
        )


def usage_json(usage: "Usage") -> dict[str, Any]:
    return {
        "llm_calls": usage.calls,
        "prompt_tokens": usage.input,
        "cached_tokens": usage.cached,
        "output_tokens": usage.output,
        "cost": usage.cost,
    }


def usage_text(usage: "Usage") -> str:
    cost = "cost unknown (set it with --price)" if usage.cost is None else f"${usage.cost:.4f}"
    tokens = f"{usage.input:,} prompt and {usage.output:,} output tokens"
    return f"{counted(usage.calls, 'call')}, {tokens}, {cost}"


def tally_json(tally: "ChangeSummary") -> dict[str, Any]:
    return {
        "guidelines": tally.guidelines,
        "examples": tally.examples,
        "added": tally.added,
        "changed": tally.changed,
        "to_review": tally.to_review,
        "version": tally.version,
    }


def tally_lines(tally: "ChangeSummary") -> Iterator[str]:
    """Say what a change did to the library, and what the library now holds."""
    changes = f"{counted(tally.added, 'guideline')} added, {tally.changed:,} changed"
    changed = tally.added or tally.changed
    yield f"Library version {tally.version}: {changes if changed else 'no change'}."
    yield (
        f"Ready to use: {counted(tally.guidelines, 'guideline')}."
        + (" See `memdose list`." if tally.guidelines else "")
    )
    if tally.examples:
        yield f"Worked examples: {tally.examples:,}. See `memdose list --kind example`."
    if tally.to_review:
        waiting = counted(tally.to_review, "guideline")
        yield f"Waiting for your decision: {waiting}. See `memdose review`."


def share_addressed(found: "Failures") -> str:
    return (
        f"The guidelines address the likely cause of {found.addressed:,} of {found.failed:,} "
        f"failed run{'s' * (found.failed != 1)} ({found.addressed / found.failed:.0%})."
    ) + (f" The cause of {found.unexplained:,} is unknown." if found.unexplained else "")


@app.command("import")
def import_(
    paths: Annotated[
        list[str],
        Argument(
            metavar="PATH...",
            help="Markdown or plain lists, ACE or altk-evolve files, or packs; or folders of them.",
        ),
    ],
    library: LibraryDir = DEFAULT_LIBRARY,
    as_json: AsJson = False,
) -> None:
    """Add guidelines that were written by hand or by another tool.

    Repeats are merged. Guidelines that contradict each other wait for `memdose review`.
    """
    from memdose_distill.importers.read import read_guidelines
    from memdose_distill.library.importing import import_lessons
    from memdose_distill.library.store import Store
    from memdose_distill.readers.options import ReadReport

    imported = read_guidelines(paths, library)
    with Store.open(library, create=True) as store:
        tally = import_lessons(store, imported.lessons, ConsoleProgress())
    report = ReadReport(skipped=imported.skipped)
    warn_about_reading(report)
    read = len(imported.lessons)
    if as_json:
        skipped = read_report_json(report)["skipped"]
        print_json({"read": read, **tally_json(tally), "skipped": skipped})
        return
    repeats = read - tally.added
    line = f"Read {counted(read, 'guideline')}"
    say(f"{line}, of which {repeats:,} only repeated another." if repeats else f"{line}.")
    say("\n".join(tally_lines(tally)))


@app.command()
@option_groups(settings_for=model_options)
def init(
    settings_for: SettingsFor,
    folder: Annotated[Path, Argument(metavar="[DIR]", help="The repository.")] = Path(),
    model: options.TeacherName = None,
    budget: options.BudgetUsd = None,
    library: LibraryDir = DEFAULT_LIBRARY,
    as_json: AsJson = False,
) -> None:
    """Add guidelines from a repository's commands and rule files.

    It finds the test, lint and build commands, and runs none of them. Run it again after they
    change.
    """
    from memdose_distill.importers.repository import scan_repository
    from memdose_distill.library import importing as action
    from memdose_distill.library.store import Store
    from memdose_distill.readers.options import ReadReport

    found = scan_repository(folder)
    with optional_teacher(model, settings_for, budget) as teacher:
        picked = teacher.pick_rules([p.text for p in found.passages]) if teacher else ()
    lessons = [*found.lessons, *(found.passages[at] for at in sorted(picked))]
    with Store.open(library, create=True) as store:
        tally, book = action.init(store, found, lessons)
    taken = [
        _taken(guideline, lesson)
        for id, lesson in action.taken_from(book, found.root).items()
        if (guideline := book.entries[id].guideline) and guideline.status != "retired"
    ]
    taken.sort(key=lambda row: (row["file"], row["line"]))
    report = ReadReport(skipped=found.skipped)
    warn_about_reading(report)
    if as_json:
        skipped = read_report_json(report)["skipped"]
        print_json({**tally_json(tally), "taken": taken, "skipped": skipped})
    else:
        say("\n".join([*_taken_lines(taken, folder), *tally_lines(tally)]))
    exit_if_teacher_failed(teacher)


def _taken(guideline: "Guideline", lesson: "Lesson") -> dict[str, Any]:
    source = lesson.imported["source"]
    return {
        "id": guideline.id,
        "text": guideline.text,
        "file": source["file"],
        "line": source["line"],
        "status": guideline.status,
        "stale": guideline.stale,
    }


def _taken_lines(taken: list[dict[str, Any]], folder: Path) -> Iterator[str]:
    from memdose_dosing.text import clip

    if not taken:
        yield f"{folder.resolve()} states no command or rule. `memdose add` takes one of your own."
    for row in taken[:MAX_RULES_LISTED]:
        note = "(stale) " if row["stale"] else "(to review) " * (row["status"] == "candidate")
        yield f"{row['file']}:{row['line']}  {note}{clip(row['text'], 120)}"
    if taken[MAX_RULES_LISTED:]:
        yield f"... and {len(taken) - MAX_RULES_LISTED:,} more."


@contextmanager
def optional_teacher(
    model: str | None, settings_for: SettingsFor, budget: float | None
) -> Iterator["Teacher | None"]:
    """Open the LLM that --model names, or yield None if there is no --model."""
    if not model:
        yield None
        return
    from memdose.library import open_teacher
    from memdose_distill.session.teacher import Teacher

    with open_teacher(settings_for(model), budget, ConsoleProgress()) as llm:
        yield Teacher(llm)


def exit_if_teacher_failed(teacher: "Teacher | None") -> None:
    if teacher and teacher.failures:
        warn(f"The model failed on {teacher.failures:,} parts, which were read without it.")
        raise typer.Exit(1)
