"""The interface of a kind of rule, and the evidence that a log gives on a rule."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence, Set
from typing import Any

from memdose_distill.miners.rules import limits
from memdose_distill.miners.rules.claims import ErrorAnalysis
from memdose_distill.miners.rules.evidence import Evidence, RuleOutcome
from memdose_distill.miners.rules.index import RunIndex
from memdose_distill.miners.rules.saved_work import Firings
from memdose_distill.records import Lesson
from memdose_dosing.checks import Check

ORIGIN = "evidence"
"""This miner's name in `Lesson.origin`."""

Key = tuple[str, ...]


class Rule(ABC):
    """A claim about tool use that can be tested against runs. Each subclass is a kind of rule.

    The engine asks each kind to `propose` rules, runs `test` on each, keeps those for which
    `is_supported` is true, and has them `describe` themselves. To add a kind, write a subclass in
    a file of `kinds/` and list it in `kinds.KINDS`. `kinds/padded_text.py` is a short example,
    and `kinds/repeated_change.py` is one with a check.
    """

    @classmethod
    @abstractmethod
    def propose(cls, index: RunIndex, errors: ErrorAnalysis) -> Iterable["Rule"]:
        """Yield the rules of this kind that a log suggests, the better of two rivals first.

        Args:
            index: The runs of one environment, or of one project in it.
            errors: Their failed calls, with what explains them so far.
        """

    @property
    @abstractmethod
    def key(self) -> Key:
        """What the rule is about. It stays the same when more runs refine the wording.

        Libraries store a hash of it, so a new key loses a person's decisions on the guideline.
        """

    @abstractmethod
    def test(self, index: RunIndex, firings: Firings) -> Iterable[RuleOutcome]:
        """Yield each call or turn to which the rule applies. `firings` has run its `checks`."""

    @abstractmethod
    def is_supported(self, evidence: Evidence) -> bool:
        """Say whether the rule holds, and whether runs went worse for breaking it.

        Most kinds need `evidence.harm_recurs() and evidence.breaking_fails()`: the harm is more
        than one slip, and breaking the rule seldom worked. Use `usually_kept()` in place of
        `breaking_fails()` for a rule that may be broken with luck, as by a guess that is right.
        For that, `test` must also yield the calls that keep the rule.
        """

    @abstractmethod
    def describe(self, evidence: Evidence, index: RunIndex) -> Lesson | None:
        """Word the rule with `lesson()`, or return None. The engine adds the citations."""

    @property
    def checks(self) -> Sequence[Check]:
        """Checks that fire on a call, or a reply, that is about to break the rule.

        Make them with `constraints.call_checks`. One ships with the lesson, if its replay supports
        it. The lesson's text is then the warning, so it must say what to do.
        """
        return ()

    @property
    def needs_check(self) -> bool:
        """Whether the lesson is dropped when none of its checks ships."""
        return False

    @property
    def topics(self) -> Set[Key]:
        """What the rule advises on. It is dropped if earlier rules cover all of these."""
        return frozenset()

    @property
    def covers(self) -> Set[Key]:
        """The topics on which later rules need say nothing more."""
        return self.topics

    @property
    def demand(self) -> Hashable:
        """What the rule asks for, if that may differ between projects under one `key`."""
        return None

    @property
    def is_stated(self) -> bool:
        """Whether a tool's own error says so too."""
        return False

    @property
    def replaces(self) -> Key:
        """The key of the rule that held until the tool changed."""
        return ()


def lesson(
    text: str, when: str, tools: Iterable[str] = (), errors: Iterable[str] = (), **fields: Any
) -> Lesson:
    """Make a rule's lesson.

    Args:
        text: What to do.
        when: The condition, as in "calling refund".
        tools: Every tool that the text names.
        errors: Templates of the errors that it fixes.
        fields: Other fields of `Lesson`, such as `kind` or `doubt`.
    """
    return Lesson(
        text=text,
        when=when,
        origin=ORIGIN,
        tools=tuple(dict.fromkeys(name.split()[0] for name in tools if name.strip())),
        errors=tuple(sorted(set(filter(None, errors))))[: limits.MAX_REQUESTS],
        **fields,
    )


def error_topic(tool: str, template: str) -> Key:
    return "error", tool, template


def order_topic(*tools: str) -> Key:
    return "procedure", *sorted(tools)


def argument_topic(tool: str, path: str) -> Key:
    return "argument", tool, path.removesuffix("[]")


def form_topic(tool: str, path: str) -> Key:
    """The topic of how an argument is written, where no error says so."""
    return "form", tool, path.removesuffix("[]")
