"""`handoff` and `init`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from memdose.cli import options, reading
from memdose.cli.console import ConsoleProgress, print_json, say, warn
from memdose.cli.groups import option_groups
from memdose.cli.models import Reach, model_options
from memdose_distill.readers.options import ReadReport
from memdose_dosing.text import clip

if TYPE_CHECKING:
    from memdose_distill.lesson import Lesson
    from memdose_distill.session.teacher import Teacher
    from memdose_dosing.guideline import Guideline

app = typer.Typer()

TeacherName = Annotated[
    str | None, typer.Option("--model", help=f"Let a model read too. {options.MODEL_HELP}")
]
_LISTED = 30


@app.command()
@option_groups(reach=model_options)
def handoff(
    path: Annotated[str, typer.Argument(metavar="PATH", help="A log; - is standard input.")],
    reach: Reach,
    tokens: Annotated[int, typer.Option("--tokens", min=1, help="The briefing's limit.")] = 2000,
    run: Annotated[
        str | None, typer.Option("--run", metavar="ID", help="One of several runs, by id or task.")
    ] = None,
    format: reading.LogFormat = None,
    redact: reading.Redact = None,
    redact_personal: reading.RedactPersonal = False,
    model: TeacherName = None,
    budget: options.BudgetUsd = None,
    library: options.LibraryDir = options.DEFAULT_LIBRARY,
    as_json: options.AsJson = False,
) -> None:
    """Print a briefing from which another agent can go on with a run. It needs no library."""
    from memdose_distill.readers.read import read_runs
    from memdose_distill.session.handoff import choose_run, write_briefing

    report = ReadReport()
    how = reading.read_options(format, redact=redact, redact_personal=redact_personal)
    chosen, count = choose_run(read_runs([path], how, report), run)
    reading.warn_about(report)
    if count > 1:
        warn(f"This is the last of {count:,} runs, {chosen.id}. Choose another with --run.")
    with _teacher(model, reach, budget) as teacher:
        briefing = write_briefing(chosen, tokens, teacher)
    if as_json:
        result = {"text": briefing.text, "tokens": briefing.tokens, "left_out": briefing.left_out}
        print_json({**result, "run": chosen.id, **reading.report_json(report)})
    else:
        say(briefing.text)
    _exit_if_teacher_failed(teacher)


@app.command()
@option_groups(reach=model_options)
def init(
    reach: Reach,
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="The repository.")] = Path(),
    model: TeacherName = None,
    budget: options.BudgetUsd = None,
    library: options.LibraryDir = options.DEFAULT_LIBRARY,
    as_json: options.AsJson = False,
) -> None:
    """Start a library from a repository's test, lint and build commands and its rule files.

    Runs none of the commands. Run it again after they change.
    """
    from memdose.cli.mining_output import tally_json, tally_lines
    from memdose_distill.actions import init as action
    from memdose_distill.importers.repository import scan_repository
    from memdose_distill.library.store import Store

    found = scan_repository(folder)
    with _teacher(model, reach, budget) as teacher:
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
    reading.warn_about(report)
    if as_json:
        skipped = reading.report_json(report)["skipped"]
        print_json({**tally_json(tally), "taken": taken, "skipped": skipped})
    else:
        say("\n".join([*_lines(taken, folder), *tally_lines(tally)]))
    _exit_if_teacher_failed(teacher)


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


def _lines(taken: list[dict[str, Any]], folder: Path) -> Iterator[str]:
    if not taken:
        yield f"{folder.resolve()} states no command or rule. `memdose add` takes one of your own."
    for row in taken[:_LISTED]:
        note = "(stale) " if row["stale"] else "(to review) " * (row["status"] == "candidate")
        yield f"{row['file']}:{row['line']}  {note}{clip(row['text'], 120)}"
    if taken[_LISTED:]:
        yield f"... and {len(taken) - _LISTED:,} more."


@contextmanager
def _teacher(model: str | None, reach: Reach, budget: float | None) -> Iterator["Teacher | None"]:
    if not model:
        yield None
        return
    from memdose.library import open_teacher
    from memdose_distill.session.teacher import Teacher

    with open_teacher(reach(model), budget, ConsoleProgress()) as gateway:
        yield Teacher(gateway)


def _exit_if_teacher_failed(teacher: "Teacher | None") -> None:
    if teacher and teacher.failures:
        warn(f"The model failed on {teacher.failures:,} parts, which were read without it.")
        raise typer.Exit(1)
