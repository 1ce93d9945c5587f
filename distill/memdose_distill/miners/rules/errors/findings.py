"""The rules about arguments and order that one tool's failures propose, and the log bears out."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from memdose_distill.miners.rules.check import check
from memdose_distill.miners.rules.errors.finding import Finding, argument_key, unexplained
from memdose_distill.miners.rules.errors.inferred import contrasted
from memdose_distill.miners.rules.errors.reading import sounds_passing
from memdose_distill.miners.rules.errors.survey import Case, Survey, grouped, runs_in, spread
from memdose_distill.miners.rules.log.faults import (
    ABSENT,
    NOT_FOUND,
    REQUIRED,
    is_personal,
    leaf,
    names_someone,
)
from memdose_distill.miners.rules.log.log import Log
from memdose_distill.miners.rules.log.records import Use
from memdose_distill.miners.rules.log.traits import Trait, trait
from memdose_distill.tool_calls.effects import destroys, disarms, words_of
from memdose_distill.tool_calls.records import POSITIONAL
from memdose_distill.tool_calls.shell import EVERYDAY
from memdose_distill.tool_calls.templates import whole

_ORDER_CUE = re.compile(
    r"\b(?:first|before|until|yet|prior|not been|must be \w+ed|requires?)\b", re.I
)
_KEYWORD = re.compile(r"[a-z\d_.:/-]+|[A-Z\d_]+")
_OF_VALUES = ("one_of", "min", "max", "above", "below")


def findings_of(name: str, survey: Survey) -> tuple[list[Finding], list[Case]]:
    """And the failures that none of them explains."""
    working, cases = survey.worked(name), survey.cases(name)

    def sound(proposed: Iterable[Finding]) -> list[Finding]:
        return [finding for finding in proposed if _holds(finding, survey.log)]

    found = sound([*_by_position(cases), *_stated(name, cases, working)])
    left = [case for case in unexplained(cases, found) if case.fault.kind == "refusal"]
    for group in grouped(left):
        found += sound(_named_step(name, group, survey))
    left = unexplained(left, found)
    if left and not (left[0].use.form == "shell" and EVERYDAY.fullmatch(name)):
        found += sound(f for f in contrasted(name, left, working, survey) if f.trait)
        left = [c for c in unexplained(left, found) if c.fault.template not in survey.outages]
        found += sound(_leftovers(name, left, found, working))
    return found, unexplained(cases, found)


def _holds(finding: Finding, log: Log) -> bool:
    step = finding.key[0] == "first" and destroys(finding.key[1])
    if step or (finding.trait == REQUIRED and not finding.stated and disarms(finding.path)):
        return False  # at most the cure of an error, and never a thing to do always
    record = check([finding], log)
    if finding.key[0] == "first" and not finding.stated:
        # Where the step is needed only sometimes, it is the cure of an error and no standing rule.
        absent = any(NOT_FOUND.search(case.fault.text) for case in finding.cases)
        return (
            record.needed
            and not absent
            and 10 * record.counts.broke_worked <= record.counts.broke_failed
        )
    # A stated range is one rule, though the failures may all lie beyond one of its ends.
    ranged = finding.stated and finding.trait and finding.trait.kind in ("min", "max")
    return (
        record.needed
        or (record.lapsed and finding.stated)
        or bool(ranged and not record.broke_worked)
    )


def _leftovers(
    name: str, left: Sequence[Case], found: Sequence[Finding], working: Sequence[Use]
) -> Iterator[Finding]:
    """Failures that show no rule by themselves may still be breaches of a known one."""
    for known in found:
        if same := [case for case in left if _same_fault(case, known)]:
            joined = Finding(known.key, tuple(same), known.path, known.trait, stated=True)
            left = unexplained(left, [joined])
            yield joined
    told = {case.fault.template: known for known in found for case in known.cases}
    for group in grouped(left):
        template = group[0].fault.template
        if template not in told:
            yield from filter(None, [_guess(name, group, working)])
        elif (path := told[template].path) and re.search(whole(leaf(path)), template):
            # The message asks more of the argument than the one trait that could be tested.
            yield Finding(told[template].key, tuple(group), stated=True)


def _guess(name: str, cases: Sequence[Case], working: Sequence[Use]) -> Finding | None:
    """An id that was not found, and that nothing in the run had given to the agent."""
    if working:
        return None  # the calls that work show where the id comes from, or that this was a slip
    rule = trait("source", "an earlier call")
    guessed = set.intersection(*({p for p, s in c.use.origins.items() if not s} for c in cases))
    paths = [p for p in sorted(guessed) if words_of(p)[-1:] in (["id"], ["ids"])]
    if len(paths) != 1 or runs_in(cases) < 2 or not NOT_FOUND.search(cases[0].fault.text):
        return None
    return Finding(argument_key(name, paths[0]), tuple(cases), paths[0], rule)


def _same_fault(case: Case, finding: Finding) -> bool:
    about = case.fault.argument in ("", finding.path) and finding.trait != REQUIRED
    return about and finding.kept_by(case.use) is False


def _by_position(cases: Sequence[Case]) -> Iterator[Finding]:
    if by_position := tuple(c for c in cases if c.fault.kind == "by_position"):
        yield Finding(("by_position",), by_position, f"{POSITIONAL}1", ABSENT)


def _stated(name: str, cases: Sequence[Case], working: Sequence[Use]) -> Iterator[Finding]:
    claims: dict[tuple[str, str], dict[Trait, list[Case]]] = defaultdict(lambda: defaultdict(list))
    for case in cases:
        for rule in case.fault.traits:
            if rule.kind != "one_of" and not case.recovered and _only_an_outage(case):
                continue  # "rate limit: at most 5 a second" is about no argument
            path = _in_full(case.fault.argument, rule, working)
            # "limit must be at most 50" may well name `limit` when another value is at fault.
            # But a range is one rule, whichever end the value broke.
            ends = [end for end in case.fault.traits if end.kind in ("min", "max")]
            parts = ends if rule in ends else [rule]
            if rule.kind == "takes" or not all(case.use.keeps(path, part) for part in parts):
                claims[path, rule.kind][rule].append(case)
    for (path, kind), rivals in sorted(claims.items()):
        total = sum(spread(group) for group in rivals.values())
        for rule, group in sorted(rivals.items(), key=lambda rival: rival[0]):
            # A limit or a list that changes from task to task is that task's data.
            loose = kind in ("said", "form") and len(rivals) <= 3
            if rule.kind in _OF_VALUES and not _for_everyone(path, rule, group, cases):
                continue
            if loose or spread(group) > 0.6 * total:
                yield Finding(argument_key(name, path), tuple(group), path, rule, True)


def _for_everyone(path: str, rule: Trait, stating: Sequence[Case], cases: Sequence[Case]) -> bool:
    """Whether a stated list or limit is the tool's own, and not one customer's or one item's."""
    for case in stating:  # "suite is not available for hotel K1. Available: single, double"
        own = {v for p in (path, f"{path}[]") for v in case.use.values.get(p, ())}
        others = [v for p, held in case.use.values.items() if p != path for v in held]
        if any(echo in others and echo not in own for echo in case.fault.echoes):
            return False
    if is_personal(path):
        first = stating[0].use.values
        owners = [p for p in first if p != path and names_someone(p)]
        same = any(all(case.use.values.get(p) == first[p] for case in stating) for p in owners)
        return spread(stating) > 2 and not same
    if all(_KEYWORD.fullmatch(term) for term in rule.terms):
        return True
    # What may be names must be seen to hold in another scenario.
    return spread(case for case in cases if case.use.keeps(path, rule) is False) > 1


def _only_an_outage(case: Case) -> bool:
    return sounds_passing(case.fault.template.replace(leaf(case.fault.argument) + " must", ""))


def _in_full(path: str, rule: Trait, working: Sequence[Use]) -> str:
    """Where a missing field belongs, when the validator of a nested object gave its name alone."""
    if rule != REQUIRED:
        return path
    homes = {p for use in working for p in use.values if leaf(p) == path}
    return min(homes, key=lambda home: (len(home), home), default=path).removesuffix("[]")


def _named_step(name: str, cases: list[Case], survey: Survey) -> Iterator[Finding]:
    """A call that the message itself says has to come first."""
    text = cases[0].fault.text
    if not _ORDER_CUE.search(text):
        return
    stems = {word[:4] for word in words_of(text)}
    working = (o for o, uses in survey.log.by_tool.items() if any(use.worked for use in uses))
    known = sorted({*working, *survey.log.documented})
    others = [other for other in known if other != name and not EVERYDAY.fullmatch(other)]
    named = [o for o in others if re.search(whole(o.rpartition(".")[2]), text)]
    named = [o for o in named if not (o.isalpha() and o.islower())]
    named = named or [o for o in others if _spoken_of(o, stems) and o not in name]
    options = [(p, trait("after", o)) for o in named for p in ("", *cases[0].use.values)]

    def merit(option: tuple[str, Trait]) -> tuple[int, int, int]:
        path, rule = option
        kept = sum(bool(use.keeps(path, rule)) for use in survey.worked(name))
        shared = any(path in use.values for use in survey.worked(rule.term))
        broken = sum(not case.use.keeps(path, rule) for case in cases)
        return (broken if kept or shared or not path else 0), kept, bool(path and kept)

    if options and 2 * merit(best := max(options, key=merit))[0] >= len(cases):
        yield Finding(("first", best[1].term), tuple(cases), *best, stated=True)


def _spoken_of(tool: str, stems: set[str]) -> bool:
    words = words_of(re.split("[. ]", tool)[-1])
    return bool(words) and all(word[:4] in stems for word in words)
