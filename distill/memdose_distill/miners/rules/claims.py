"""Explaining each tool's failures: by what the error states, and then by contrast."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from memdose_distill.miners.rules import limits
from memdose_distill.miners.rules.constraints import ABSENT, AFTER, REQUIRED, Constraint, leaf
from memdose_distill.miners.rules.contrast import borrows_forms, infer_claims
from memdose_distill.miners.rules.evidence import Evidence
from memdose_distill.miners.rules.failures import (
    FIRST_POSITIONAL,
    CallSamples,
    Claim,
    Failure,
    by_error,
    not_in,
)
from memdose_distill.miners.rules.index import IndexedCall, RunIndex, count_scenarios
from memdose_distill.miners.rules.parsed_errors import (
    is_identity,
    is_personal,
    says_not_found,
    sounds_like_outage,
)
from memdose_distill.miners.rules.saved_work import SavedWork
from memdose_distill.tool_calls.effects import destroys, disarms, words_of
from memdose_distill.tool_calls.error_text import whole
from memdose_distill.tool_calls.shell import EVERYDAY
from memdose_dosing.storage import digest

_SPEAKS_OF_ORDER = re.compile(
    r"\b(?:first|before|until|yet|prior|not been|must be \w+ed|requires?)\b", re.I
)
_KEYWORD = re.compile(r"[a-z\d_.:/-]+|[A-Z\d_]+")
_VALUE_KINDS = ("one_of", "min", "max", "above", "below")
_RANGE_KINDS = ("min", "max")


class ErrorAnalysis:
    """A log's failed calls, with the claims that explain them.

    Attributes:
        samples: Each tool's failures and working calls.
        claims: What some tool needs of its arguments, or of the calls before it.
        unexplained: The failures that no claim explains and that are no outage.
    """

    def __init__(
        self, index: RunIndex, work: SavedWork, tools: Iterable[str] | None = None
    ) -> None:
        self.samples = CallSamples(index)
        self.claims: list[Claim] = []
        self.unexplained: list[Failure] = []
        self._index, self._work = index, work
        for name in self.samples.failed if tools is None else tools:
            failures = self.samples.failures(name)
            claims = self._explain(name, failures)
            self.claims += claims
            self.unexplained += self._without_outages(not_in(claims, failures))

    def of_period(self, tool: str, orders: range) -> "ErrorAnalysis":
        """Analyse one tool's failures in those runs whose `order` is in a range."""
        runs = [run for run in self._index.runs if run.order in orders]
        return ErrorAnalysis(RunIndex(runs), self._work, [tool])

    def _explain(self, name: str, failures: Sequence[Failure]) -> list[Claim]:
        """Each step gets the failures that the earlier ones left."""
        claims = self._uncontradicted(_stated(failures, self.samples.working(name)))
        left = [f for f in not_in(claims, failures) if f.error.kind == "refusal"]
        for group in by_error(left):
            claims += self._uncontradicted(_named_step(group, self.samples))
        left = not_in(claims, left)
        if left and not (left[0].call.form == "shell" and EVERYDAY.fullmatch(name)):
            claims += self._inferred(name, left)
            left = self._without_outages(not_in(claims, left))
            claims += self._uncontradicted(_further_breaches(left, claims))
        return claims

    def _inferred(self, name: str, failures: Sequence[Failure]) -> list[Claim]:
        """Contrast is the slowest step, so its result is saved until the tool has new calls."""
        if borrows_forms(self.samples.working(name)):  # it then depends on other tools too
            return self._uncontradicted(infer_claims(failures, self.samples))
        calls = [
            (c.run.id, c.run.checksum, c.position, c.status, len(c.run.first_call))
            for c in self._index.calls(name)
        ]
        key = digest(repr([calls, [(f.run.id, f.call.position) for f in failures]]))
        if (saved := self._work.get(failures[0].run, key)) is None:
            saved = [
                [
                    [failures.index(f) for f in c.failures],
                    c.path,
                    c.first,
                    c.main_path,
                    kind,
                    [*terms],
                ]
                for c in self._uncontradicted(infer_claims(failures, self.samples))
                if c.constraint
                for kind, terms in [c.constraint]
            ]
            self._work.put(failures[0].run, key, saved)
        return [
            Claim(
                tuple(failures[number] for number in numbers),
                path,
                Constraint(kind, tuple(terms)),
                first=first,
                main_path=main_path,
            )
            for numbers, path, first, main_path, kind, terms in saved
        ]

    def _without_outages(self, failures: Iterable[Failure]) -> list[Failure]:
        return [f for f in failures if f.error.template not in self.samples.outages]

    def _uncontradicted(self, claims: Iterable[Claim]) -> list[Claim]:
        return [claim for claim in claims if _may_hold(claim, self._index)]


def _may_hold(claim: Claim, index: RunIndex) -> bool:
    unsafe_option = claim.constraint == REQUIRED and not claim.stated and disarms(claim.path)
    if unsafe_option or destroys(claim.first):
        return False  # at most the fix of an error, and never a thing to do always
    evidence = Evidence(claim.outcomes(index))
    if not claim.stated and claim.first:
        missing = any(says_not_found(failure.error.text) for failure in claim.failures)
        return evidence.breaking_fails(limits.MIN_FAILURE_RATIO_FOR_ORDER) and not missing
    if evidence.breaking_fails():
        return True
    # A stated range is one rule, though the failures may all lie beyond one of its ends.
    is_range = claim.constraint is not None and claim.constraint.kind in _RANGE_KINDS
    return claim.stated and (evidence.has_lapsed() or (is_range and not evidence.broke_worked))


def _stated(failures: Sequence[Failure], working: Sequence[IndexedCall]) -> Iterator[Claim]:
    if by_position := tuple(f for f in failures if f.error.kind == "by_position"):
        yield Claim(by_position, FIRST_POSITIONAL, ABSENT)
    said: dict[tuple[str, str], dict[Constraint, list[Failure]]] = {}
    for failure in failures:
        error = failure.error
        for constraint in error.constraints:
            if constraint.kind != "one_of" and not failure.recovered and _is_rate_limit(failure):
                continue
            path = (
                _nested_path(error.argument, working) if constraint == REQUIRED else error.argument
            )
            # "limit must be at most 50" may well name `limit` when another value is at fault.
            ends = [each for each in error.constraints if each.kind in _RANGE_KINDS]
            parts = ends if constraint in ends else [constraint]
            if constraint.kind == "takes" or not all(failure.call.keeps(path, p) for p in parts):
                said.setdefault((path, constraint.kind), defaultdict(list))[constraint].append(
                    failure
                )
    for (path, kind), variants in sorted(said.items(), key=lambda item: item[0]):
        total = sum(map(count_scenarios, variants.values()))
        in_words = kind in ("said", "form") and len(variants) <= limits.MAX_STATED_VARIANTS
        for constraint, group in sorted(variants.items(), key=lambda item: item[0]):
            if kind in _VALUE_KINDS and not _is_for_everyone(path, constraint, group, failures):
                continue
            if in_words or count_scenarios(group) > limits.MIN_STATED_SHARE * total:
                yield Claim(tuple(group), path, constraint, stated=True)


def _is_rate_limit(failure: Failure) -> bool:
    """ "Rate limit: at most 5 a second" is about no argument, but "timeout must be …" is."""
    error = failure.error
    return sounds_like_outage(error.template.replace(f"{leaf(error.argument)} must", ""))


def _nested_path(name: str, working: Sequence[IndexedCall]) -> str:
    """Return where a missing field belongs, since a validator may give its name alone."""
    paths = {path for call in working for path in call.values if leaf(path) == name}
    return min(paths, key=lambda path: (len(path), path), default=name).removesuffix("[]")


def _is_for_everyone(
    path: str, constraint: Constraint, stating: Sequence[Failure], failures: Sequence[Failure]
) -> bool:
    """Say whether a stated list or limit is the tool's, and not one customer's or one item's."""
    for failure in stating:  # "suite is not available for hotel K1. Available: single, double"
        values = failure.call.values
        own = {value for each in (path, f"{path}[]") for value in values.get(each, ())}
        others = [value for each in values if each != path for value in values[each]]
        if any(echo in others and echo not in own for echo in failure.error.echoes):
            return False
    if is_personal(path):
        first = stating[0].call.values
        owners = [each for each in first if each != path and is_identity(each)]
        one_owner = any(all(f.call.values.get(p) == first[p] for f in stating) for p in owners)
        return count_scenarios(stating) >= limits.MIN_SCENARIOS_UNSTATED and not one_owner
    if all(_KEYWORD.fullmatch(term) for term in constraint.terms):
        return True
    # What may be names must be seen to hold in another scenario.
    breaking = (f for f in failures if f.call.keeps(path, constraint) is False)
    return count_scenarios(breaking) >= limits.MIN_SCENARIOS


def _named_step(failures: Sequence[Failure], samples: CallSamples) -> Iterator[Claim]:
    """Yield the call that the error itself says has to come first."""
    name, text = failures[0].call.name, failures[0].error.text
    if not _SPEAKS_OF_ORDER.search(text):
        return
    index = samples.index
    real = (tool for tool, calls in index.by_tool.items() if any(call.worked for call in calls))
    tools = [
        t for t in sorted({*real, *index.documented}) if t != name and not EVERYDAY.fullmatch(t)
    ]
    named = [tool for tool in tools if _is_named(tool, text)]
    named = named or [tool for tool in tools if _is_described(tool, text) and tool not in name]
    paths = ["", *(path for path in failures[0].call.values if leaf(path) == path)]

    def score(claim: Claim) -> tuple[int, int, bool]:
        kept = sum(bool(claim.kept_by(call)) for call in samples.working(name))
        possible = kept or not claim.path
        possible = possible or any(claim.path in c.values for c in samples.working(claim.first))
        broken = sum(not claim.kept_by(failure.call) for failure in failures)
        return broken if possible else 0, kept, bool(claim.path and kept)

    options = [
        Claim(tuple(failures), path, Constraint(AFTER, (tool,)), stated=True, first=tool)
        for tool in named
        for path in paths
    ]
    if options and 2 * score(best := max(options, key=score))[0] >= len(failures):
        yield best


def _is_named(tool: str, text: str) -> bool:
    """A name that is one plain word may stand in a sentence by chance."""
    plain_word = tool.isalpha() and tool.islower()
    return not plain_word and bool(re.search(whole(tool.rpartition(".")[2]), text))


def _is_described(tool: str, text: str) -> bool:
    """Say whether each word of a tool's name begins as some word of the text does."""
    words, starts = words_of(re.split("[. ]", tool)[-1]), {word[:4] for word in words_of(text)}
    return bool(words) and all(word[:4] in starts for word in words)


def _further_breaches(failures: Sequence[Failure], claims: Sequence[Claim]) -> Iterator[Claim]:
    """Failures that show no constraint by themselves may still break a known one."""
    for claim in claims if failures else ():
        breaches = tuple(
            failure
            for failure in failures
            if failure.error.argument in ("", claim.path) and claim.kept_by(failure.call) is False
        )
        if breaches and claim.constraint != REQUIRED:
            further = replace(claim, failures=breaches, stated=True)
            failures = not_in([further], failures)
            yield further
    known = {failure.error.template: claim for claim in claims for failure in claim.failures}
    for group in by_error(failures):
        template = group[0].error.template
        if (
            (same := known.get(template))
            and same.path
            and re.search(whole(leaf(same.path)), template)
        ):
            yield replace(same, failures=tuple(group), constraint=None, stated=True)
