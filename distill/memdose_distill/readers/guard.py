"""A reader's account of what it was given. Half of a log, read in silence, teaches false rules."""

from collections.abc import Sequence

from memdose_distill.readers.actions import is_observation
from memdose_distill.readers.draft import Draft
from memdose_distill.readers.fields import BadRecord
from memdose_distill.readers.options import ReadReport
from memdose_distill.readers.strays import Stray, canonical, strays_in
from memdose_distill.readers.transcript import Event, Transcript

ADVICE = "write the log as plain runs"


def account(
    draft: Draft, turns: Sequence[Event], where: str, report: ReadReport, strict: bool
) -> None:
    """Reports what the run lacks, and refuses it if that is as much as it has."""
    transcript = draft.transcript
    calls = [turn for turn in turns if turn.kind == "call"]
    strays = transcript.strays
    if not (calls or strays):  # a reader that knows none of a log's calls set none aside
        strays = list(dict.fromkeys(strays_in(draft.logged, "the record")))
    if lost := _lost(strays, calls):
        under = ", ".join(dict.fromkeys(stray.under[:40] for stray in lost[:3]))
        if strict or 2 * len(lost) >= len(calls):
            raise BadRecord(
                f"{len(lost):,} of its calls or results are in a form that memdose does not know "
                f"(look at {under}); {ADVICE}"
            )
        what = "Calls or results in a form that memdose does not know, which were left out"
        report.doubt(what, len(lost), f"{where}; look at {under}")
    # A log may end while its last calls are running.
    last = {id(turn) for turn in turns[max(len(turns) - transcript.last_message, 0) :]}
    silent = [call for call in calls if not (call.answered or call.unshown or call.error)]
    unanswered = [call for call in silent if id(call) not in last]
    report.doubt("Calls with no result in the log, taken to have worked", len(unanswered), where)
    orphans = sum(turn.kind == "result" for turn in turns)
    if not calls:
        orphans += sum(turn.kind == "user" and is_observation(turn.text) for turn in turns[2:])
    report.doubt("Results whose call was not found in the log", orphans, where)
    report_unread(transcript, where, report)


def report_unread(transcript: Transcript, where: str, report: ReadReport) -> None:
    for what, _ in sorted(transcript.unread):
        report.doubt(f"Items {what}, which memdose does not know and left out", 1, where)


def _lost(strays: list[Stray], calls: list[Event]) -> list[Stray]:
    """Those that are not echoes: logs repeat a call in hooks, approvals and raw replies."""
    if not strays:
        return []
    by_id = {call.id: call for call in calls if call.id}
    made = {(call.tool, canonical(call.arguments)) for call in calls}
    tools, answered = {call.tool for call in calls}, all(call.answered for call in calls)

    def echoes(stray: Stray) -> bool:
        if call := by_id.get(stray.id):
            return stray.kind == "call" or call.answered
        if stray.kind == "result":
            return not stray.id and stray.tool in tools and answered
        return (stray.tool, stray.arguments) in made

    return [stray for stray in strays if not echoes(stray)]
