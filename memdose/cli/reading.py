"""Options for reading logs, which `runs` and `mine` share, and the warnings that reading gives."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from memdose.cli.console import warn
from memdose_distill.readers.options import ReadOptions, ReadReport

PATHS_HELP = "Log files, folders or globs; - is standard input."
_SHOWN = 10

LogFormat = Annotated[
    str | None, Option("--format", metavar="NAME", help="The logs' format, if not recognised.")
]
OutcomesFile = Annotated[
    Path | None,
    Option("--outcomes", metavar="FILE", help="Results by task or run id: CSV, JSON or JSONL."),
]
ScoreName = Annotated[
    str | None, Option("--score", metavar="NAME", help="The score that is the outcome.")
]
Threshold = Annotated[
    float | None, Option("--threshold", help="The lowest score that passes.  [default: 1]")
]
Strict = Annotated[bool, Option("--strict", help="Stop at a bad record instead of skipping it.")]
Redact = Annotated[
    list[str] | None, Option("--redact", metavar="REGEX", help="Also hide text that matches this.")
]
RedactPersonal = Annotated[
    bool,
    Option("--redact-personal", help="Also hide e-mail addresses, phone numbers and the like."),
]
TrustUsers = Annotated[
    bool,
    Option("--trust-users", help="Take the user turns as your own words, which can set rules."),
]
RunSplit = Annotated[str | None, Option("--run-split", help="Label the runs with this split.")]
RunAgent = Annotated[str | None, Option("--agent", help="Label the runs with this agent.")]
RunEnvironment = Annotated[
    str | None, Option("--run-env", help="Label the runs with this environment.")
]
RunModel = Annotated[
    str | None, Option("--run-model", help="Label the runs with the model that made them.")
]


def read_options(
    format: str | None = None,
    outcomes: Path | None = None,
    score: str | None = None,
    threshold: float | None = None,
    strict: bool = False,
    redact: list[str] | None = None,
    redact_personal: bool = False,
    split: str | None = None,
    agent: str | None = None,
    environment: str | None = None,
    model: str | None = None,
    trust_users: bool = False,
) -> ReadOptions:
    return ReadOptions(
        format=format,
        outcomes=outcomes,
        score=score,
        threshold=threshold,
        strict=strict,
        redact=tuple(redact or ()),
        redact_personal=redact_personal,
        trust_users=trust_users,
        split=split,
        agent=agent,
        environment=environment,
        model=model,
    )


def warn_about(report: ReadReport) -> None:
    skipped = [f"Skipped {where}: {why}." for where, why in report.skipped]
    unmatched = [f"No run matches {where} ({id})." for where, id in report.unmatched]
    for lines in (skipped, unmatched):
        for line in lines[:_SHOWN]:
            warn(line)
        if len(lines) > _SHOWN:
            warn(f"... and {len(lines) - _SHOWN:,} more, which --json lists.")
    for note in report.notes:
        warn(note)


def report_json(report: ReadReport) -> dict[str, Any]:
    return {
        "skipped": [{"where": where, "why": why} for where, why in report.skipped],
        "unmatched_outcomes": [{"where": where, "id": id} for where, id in report.unmatched],
        "notes": report.notes,
    }
