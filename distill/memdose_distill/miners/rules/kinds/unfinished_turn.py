"""A reply that leaves a failed call undone: "Do not reply while a failed call is not redone"."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from memdose_distill.miners.rules import limits
from memdose_distill.miners.rules.claims import ErrorAnalysis
from memdose_distill.miners.rules.evidence import Evidence, RuleOutcome
from memdose_distill.miners.rules.index import IndexedRun, RunIndex
from memdose_distill.miners.rules.rule import Key, Rule, lesson
from memdose_distill.miners.rules.saved_work import Firings
from memdose_distill.records import Lesson
from memdose_dosing.checks import REPLY, Check


class _Reply(NamedTuple):
    run: IndexedRun
    step: int


class UnfinishedTurnRule(Rule):
    """Runs fail when the agent replies though a call failed and its tool has not worked since."""

    @classmethod
    def propose(cls, index: RunIndex, errors: ErrorAnalysis) -> Iterator["UnfinishedTurnRule"]:
        if errors.samples.failed and any(run.success is False for run in index.runs):
            yield cls()

    @property
    def key(self) -> Key:
        return ("unfinished",)

    @cached_property
    def checks(self) -> Sequence[Check]:
        return [Check.from_json({"before": REPLY, "if": [{"unresolved": True}]})]

    @property
    def needs_check(self) -> bool:
        return True  # the replay compares these runs with the rest

    def test(self, index: RunIndex, firings: Firings) -> Iterator[RuleOutcome]:
        for run in index.runs:
            replies = [_Reply(run, step) for step in run.replies]
            if early := [reply for reply in replies if firings.fires(self.checks[0], reply)]:
                yield RuleOutcome(early[0], False, run.success)
            elif replies and any(call.failed and call.fix for call in run.calls):
                yield RuleOutcome(replies[-1], True, run.success)

    def is_supported(self, evidence: Evidence) -> bool:
        # Some agent must have redone such a call and passed, or the advice may be impossible.
        enough = evidence.counts.broke_failed >= limits.MIN_SCENARIOS_UNSTATED
        return enough and evidence.breaking_fails() and bool(evidence.kept_worked)

    def describe(self, evidence: Evidence, index: RunIndex) -> Lesson:
        text = (
            "Do not end with a failed call undone: read its error, fix the cause and make the call "
            "again. If that is impossible, say so."
        )
        return lesson(text, "a call has failed and you are about to reply")
