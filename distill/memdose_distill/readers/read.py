"""Read runs from logs in any known format."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace

from memdose_distill.readers.fields import BadRecord
from memdose_distill.readers.files import Walk
from memdose_distill.readers.finish import finish
from memdose_distill.readers.forks import SessionMarks, drop_inherited, remember
from memdose_distill.readers.options import ReadOptions, ReadReport
from memdose_distill.readers.outcomes import Outcomes
from memdose_distill.readers.recognise import TOO_DEEP
from memdose_distill.readers.scratch import Scratch
from memdose_distill.readers.verdicts import named_score
from memdose_distill.redaction.redact import Redactor
from memdose_distill.run import Run
from memdose_dosing.errors import InputError

__all__ = ["ReadOptions", "ReadReport", "read_runs"]


def read_runs(
    paths: Sequence[str],
    options: ReadOptions,
    report: ReadReport,
    sessions: SessionMarks | None = None,
) -> Iterator[Run]:
    """Stream the redacted runs in files, folders, globs and `-`. Finding none is an error.

    An id comes twice only when a later file holds a longer form of that run, which replaces it.
    `sessions` is a library's memory of earlier readings, by which a fork's history counts once.
    """
    if options.threshold is not None and not math.isfinite(options.threshold):
        raise InputError("--threshold must be a number, such as 0.5.")
    redactor = Redactor(options.redact, options.redact_personal)
    outcomes = Outcomes(options, report) if options.outcomes else None
    skipped_before = len(report.skipped)
    runs = copies = all_inherited = scored = 0
    scores: set[str] = set()
    report.progress.start("Reading runs")
    with closing(Scratch()) as scratch:
        for found in Walk(options, report, scratch).drafts(paths):
            draft = found.draft
            forks = draft.transcript.session and bool(draft.name or draft.last_line)
            if forks and (inherited := drop_inherited(draft, scratch, sessions)):
                what = "Steps that a session shares with another, and that count once"
                report.doubt(what, inherited, found.where)
                if not draft.transcript.turns:
                    all_inherited += 1
                    continue
            try:
                run = finish(draft, found.where, options, report)
            except (BadRecord, RecursionError) as failure:
                why = str(failure) if isinstance(failure, BadRecord) else TOO_DEEP
                found.log.skip(found.where, why)
                continue
            id = scratch.claim(run.id, found.file, len(run.steps), draft.unique)
            if id is None:
                copies += 1
                continue
            run = run if id == run.id else replace(run, id=id)
            if outcomes:
                run = outcomes.join(run, draft, found.log)
            elif options.score:
                scored += named_score(draft, options.score) is not None
                scores.update(draft.scores if len(scores) < 20 else ())
            runs += 1
            report.formats[found.format] += 1
            report.progress.advance()
            run = redactor.run(run)
            if forks:
                remember(draft, run.scenario, scratch, sessions)
            yield run
    if paths and not (runs or all_inherited or options.may_be_empty):
        raise _nothing_read(paths, report.skipped[skipped_before:])
    if outcomes:
        outcomes.close()
    elif options.score and runs and not scored:
        known = f"They have: {', '.join(sorted(scores))}." if scores else "They have no scores."
        raise InputError(f"--score {options.score}: no run has that score. {known}")
    for what, (number, where) in report.doubts.items():
        report.notes.append(f"{what}: {number:,} (first in {where}).")
    report.doubts.clear()
    if copies:
        report.note(f"Runs that were copies of ones already read, and counted once: {copies:,}.")


def _nothing_read(paths: Sequence[str], skipped: list[tuple[str, str]]) -> InputError:
    advice = "docs/logs.md lists the formats."
    if not skipped:
        return InputError(f"{', '.join(map(str, paths[:3]))}: no runs were found. {advice}")
    more = f" ({len(skipped) - 1:,} more were skipped)" if skipped[1:] else ""
    return InputError(f"No runs could be read. {skipped[0][0]}: {skipped[0][1]}{more}. {advice}")
