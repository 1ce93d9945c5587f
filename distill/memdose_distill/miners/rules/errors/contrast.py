"""The rule behind a group of failures, from how they differ from the calls that work."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from memdose_distill.miners.rules.check import fisher
from memdose_distill.miners.rules.errors.reading import names_a_state, states_a_rule
from memdose_distill.miners.rules.errors.survey import Case, differences, runs_in, spread
from memdose_distill.miners.rules.log.faults import ABSENT, NOT_FOUND, REQUIRED, leaf, names_someone
from memdose_distill.miners.rules.log.records import MADE_UP, RECASED, TOLD, Use, scenarios
from memdose_distill.miners.rules.log.traits import (
    Bulk,
    Trait,
    number_of,
    size_of,
    spelled,
    trait,
    traits_of,
)
from memdose_distill.tool_calls.effects import words_of
from memdose_distill.tool_calls.records import Computed

_USUAL = 0.9
"""The share of working calls that must keep a rule."""
OF_FORM = ("type", "format", "form", "case", "prefix", "suffix", "joined", "rooted")
_OF_CALL = ("required", "absent", "after")
_BY_EXTENT = ("one_of", "source", "unspaced", "unpunctuated", "layout", "worked_as")
_BY_EXAMPLE = ("one_of", "worked_as")
BY_LIMIT = ("worked_up_to", "worked_down_to", "longest")
_PREFERENCE = (*OF_FORM[:4], "lacking", *OF_FORM[4:], *_OF_CALL, *_BY_EXTENT, *BY_LIMIT)


@dataclass(frozen=True, slots=True)
class Candidate:
    path: str
    trait: Trait
    share: float
    """Of the working calls that can be judged, those that keep it."""
    keepers: int
    """Distinct scenarios, or values, among those."""


Explained = tuple[Candidate, list[Case]]


def candidates_of(working: Sequence[Use]) -> list[Candidate]:
    """The rules that most working calls of a tool keep."""
    earlier = Counter(
        name for use in working for name, at in use.trace.first.items() if at < use.index
    )
    usual = {name for name, count in earlier.items() if 2 * count >= len(working)}
    steps = {(name, "") for name in usual}
    steps |= {
        (name, path)
        for use in working
        for both in use.shared
        for name in usual
        if (path := both.removeprefix(f"{name} ")) in use.values
    }
    proposed = {(path, trait("after", name)) for name, path in steps if name != working[0].name}
    for path in {path for use in working for path in use.values}:
        seen = [(a.trace.scenario, v) for a in working for v in a.values.get(path, ())]
        seen = [(s, v) for s, v in seen if v is not None and not isinstance(v, Computed)]
        # Values that tools hand out are data, however few of them the log has met.
        data = any(use.origins.get(path) not in (None, TOLD, RECASED, MADE_UP) for use in working)
        rules = (r for r in _proposals(path, seen) if not (data and r.kind in _BY_EXAMPLE))
        proposed |= {(path, rule) for rule in rules}
        if not path.endswith("[]"):
            proposed.add((path, REQUIRED))
        if source := source_of(working, path):
            proposed.add((path, trait("source", source)))
    found = (_measure(path, rule, working) for path, rule in sorted(proposed))
    return [c for c in found if c.share >= 0.5 or (c.trait == REQUIRED and c.keepers)]


def source_of(working: Sequence[Use], path: str, share: float = 0.5) -> str:
    """The tool whose results more than this share of working calls take an argument from."""
    counts = Counter(sorted(a.origins[path] for a in working if path in a.origins))
    source, count = counts.most_common(1)[0] if counts else ("", 0)
    usual = count > share * counts.total()
    return source if usual and source not in (TOLD, RECASED, working[0].name) else ""


def _measure(path: str, rule: Trait, working: Sequence[Use]) -> Candidate:
    verdicts = [(use, use.keeps(path, rule)) for use in working]
    kept = [use for use, verdict in verdicts if verdict]
    judged = sum(verdict is not None for _, verdict in verdicts)
    return Candidate(path, rule, len(kept) / max(judged, 1), scenarios(kept))


def _proposals(path: str, seen: Sequence[tuple[str, Any]]) -> Iterator[Trait]:
    values = {(type(value), value) for _, value in seen}
    counts = Counter(rule for _, value in values for rule in traits_of(value))
    several = len(values) > 1 and len({scenario for scenario, _ in seen}) > 1
    for rule, count in counts.items():
        # One value's beginning is a piece of that value, not a convention.
        own = rule.kind == "layout" or (
            rule.kind in ("prefix", "suffix") and re.search(r"\w", rule.term)
        )
        if count * 2 >= len(values) and (several or not own):
            yield rule
    if not names_someone(path):
        if vocabulary := vocabulary_of(seen):
            yield vocabulary
        numbers = [number for _, value in values if (number := number_of(value)) is not None]
        if numbers and len(numbers) == len(values):
            yield trait("worked_up_to", f"{max(numbers):.15g}")
            yield trait("worked_down_to", f"{min(numbers):.15g}")
    sizes = [size for _, value in values if (size := size_of(value))]
    if len(set(sizes)) > 1:
        lists = any(isinstance(value, Bulk) and value.type != "string" for _, value in values)
        yield trait("longest", max(sizes), "items" if lists else "characters")


def constant_of(working: Sequence[Use], path: str) -> Trait | None:
    """The one word that an argument has been in every working call of three or more scenarios."""
    seen = [(a.trace.scenario, value) for a in working for value in a.values.get(path, ())]
    if len({scenario for scenario, _ in seen}) < 3 or names_someone(path):
        return None
    found = vocabulary_of(seen)
    return found if found and len(found.terms) == 1 and found.term != "true" else None


def vocabulary_of(seen: Sequence[tuple[str, Any]]) -> Trait | None:
    """The few words that recur across scenarios: `one_of` if there seem to be no others."""
    where: dict[str, set[str]] = defaultdict(set)
    for scenario, value in seen:
        if not re.fullmatch(
            r"[A-Za-z][A-Za-z_ /-]{0,23}\d{0,2}|\d{1,3}[a-zA-Z]{0,3}", spelled(value)
        ):
            return None
        where[spelled(value)].add(scenario)
    counts = [len(found) for found in where.values()]
    if not 0 < len(where) <= 10:
        return None
    if counts.count(1) * 8 <= sum(counts) >= 2 * len(where):
        return trait("one_of", *sorted(where))
    recurring = counts.count(1) * 2 <= sum(counts) and not any(w[0].isdigit() for w in where)
    return trait("worked_as", *sorted(where)) if recurring else None


def explain(
    cases: Sequence[Case], working: Sequence[Use], candidates: Sequence[Candidate]
) -> Iterator[Explained]:
    """Rules, best first, each with the failures that it covers. One error can hide several."""
    strange = {p for case in cases for p in case.use.values if not p.endswith("[]")}
    strange -= {path for use in working for path in use.values}
    options = [*candidates, *(_measure(path, ABSENT, working) for path in sorted(strange))]
    left = list(cases)
    breaking = [
        (c, [case for case in cases if case.use.keeps(c.path, c.trait) is False]) for c in options
    ]
    while left:
        still = set(left)
        covers = [(c, [case for case in found if case in still]) for c, found in breaking]
        sound = [(c, covered) for c, covered in covers if covered and _sound(c, covered, left)]
        if not sound:
            return
        best = min(sound, key=_rank)
        yield best
        left = [case for case in left if case not in best[1]]


def _rank(option: Explained) -> tuple[Any, ...]:
    c, covered = option
    mended = sum(_mends(case, c) for case in covered)
    blamed = any(_blames(case, c) for case in covered)
    # Of two rules of one kind, the longer term is the narrower: an integer, not a number.
    order = (_PREFERENCE.index(c.trait.kind), -mended, -c.share, not c.path, -len(c.trait.term))
    # A few numbers that happen to recur say less than a limit does.
    numbers = c.trait.kind == "one_of" and c.trait.term.isdigit()
    return (-len(covered), not blamed, numbers, *order, c.path, c.trait)


def _sound(c: Candidate, covered: Sequence[Case], cases: Sequence[Case]) -> bool:
    kind, count = c.trait.kind, spread(covered)
    most = len(covered) >= 0.7 * len(cases)
    blamed = all(_blames(case, c) for case in covered)
    mended = spread(case for case in covered if _mends(case, c))
    lost = all(NOT_FOUND.search(case.fault.text) for case in covered)
    if lost and kind in ("one_of", "worked_as", "layout", *BY_LIMIT):
        return False
    if lost and kind in ("suffix", "case") and not mended:
        return False  # the names that exist may well look alike
    if kind in BY_LIMIT or (kind == "one_of" and c.trait.term.isdigit()):
        # A limit needs several values beyond it, and an error that names no other cause.
        beyond = {repr(case.use.values.get(c.path)) for case in covered}
        errors = {case.fault.template for case in covered}
        if len(beyond) < 3 or any(states_a_rule(error) or names_a_state(error) for error in errors):
            return False
    if any(rule.kind == "one_of" for case in covered for rule in case.fault.traits):
        return False  # the error gave a list of its own, which is each task's
    if kind == "lacking" and any(" " in str(case.use.values[c.path][0]) for case in covered):
        return False  # free text holds all sorts of characters
    accident = kind in ("layout", "one_of", "worked_as") or (
        kind == "prefix" and c.trait.term.isalpha()
    )
    if accident and any(states_a_rule(case.fault.template) for case in covered):
        return False
    if kind == "worked_as":
        return most and mended >= 3
    # Every failure breaks the rule and every working call keeps it.
    clean = c.share == 1 and len(covered) == len(cases) and count >= 3
    if kind in OF_FORM or kind in _OF_CALL:
        # A conditional argument is missing from many working calls, so only fixes can show it.
        own = spread(case for case in covered if _mends(case, c) and case.recovered)
        if own >= 3 and own * 2 >= count and most and (blamed or c.share >= 0.75):
            return True
        if c.share < _USUAL:
            return False
        if kind == "after":
            # Working calls follow all sorts of steps. Only a retry shows that one is the cause.
            if not own:
                return False
            mended = own
        if mended >= 2 or (mended and most and blamed and runs_in(covered) > 1):
            return True
        if kind in OF_FORM and blamed and most:
            once = kind != "case" and (c.keepers >= 3 or bool(mended))
            telling = kind in ("form", "format", "prefix")
            return once or (runs_in(covered) > 1 and c.keepers >= 2 - telling)
        # Three scenarios a side can show no more than 0.05. Earlier calls differ by chance far
        # more often than the form of an argument does, so they need more.
        level = (0.02 if kind == "after" else 0.05) if clean else 0.01 if most else 0.001
        return count >= 2 and _chance(c, count, spread(cases)) <= level
    if c.share < _USUAL or count < 2:
        return False
    if most and (blamed or mended >= 3) and c.keepers >= 3 and kind not in BY_LIMIT:
        return True
    level = 0.02 if clean and mended >= 3 else 0.005 if most else 0.0002
    return _chance(c, count, spread(cases)) < level


def _chance(c: Candidate, breaking: int, failing: int) -> float:
    """Fisher's one-sided test that breaking the rule and failing have nothing to do."""
    working = round(c.keepers / c.share)
    return fisher(breaking, failing, working - c.keepers, working)


def _blames(case: Case, c: Candidate) -> bool:
    if c.trait.kind == "after":
        return False
    if case.fault.argument:
        return case.fault.argument.removesuffix("[]") == c.path.removesuffix("[]")
    said = words_of(case.fault.text)
    return any(len(word) > 3 and word in said for word in words_of(leaf(c.path)))


def _mends(case: Case, c: Candidate) -> bool:
    """Whether the run went on to work by keeping the rule, and not by doing something else."""
    failure, fix = case.use, case.use.fix or case.twin
    if fix is None or not fix.keeps(c.path, c.trait):
        return False
    if c.trait.kind == "after":
        return fix.signature == failure.signature
    old, new = failure.values, fix.values
    changed = differences(failure, fix)
    alone = all(path.removesuffix("[]") == c.path.removesuffix("[]") for path in changed)
    # An id in place of a name that was not found says nothing about letter case.
    if alone and not (c.trait.kind == "case" and NOT_FOUND.search(case.fault.text)):
        return True
    was, now = (re.sub(r"[\W_]", "", str(v.get(c.path, ""))).lower() for v in (old, new))
    return bool(was) and was == now


def borrowed(path: str, values: Sequence[Any]) -> list[Candidate]:
    """The form that an argument of this name has in other tools' calls and results."""
    distinct = {(type(v), v) for v in values if v is not None and not isinstance(v, Computed)}
    counts = Counter(rule for _, value in distinct for rule in traits_of(value))
    return [
        Candidate(path, rule, count / len(distinct), count)
        for rule, count in sorted(counts.items())
        if rule.kind in OF_FORM and count >= max(2, _USUAL * len(distinct))
    ]


def scale_of(pairs: Iterable[tuple[str, Sequence[Any], Sequence[Any]]]) -> Trait | None:
    """The unit, where in each scenario one round factor leads from the wrong value to the right."""
    units = {
        100: "in hundredths, such as cents (multiply by 100)",
        1000: "in thousandths (multiply by 1000)",
        60: "in the next smaller unit of time (multiply by 60)",
        0.01: "as a fraction of 1 (divide by 100)",
    }
    factors = []
    for scenario, old, new in pairs:
        if old and new and (was := number_of(old[0])) and (now := number_of(new[0])):
            factors.append((scenario, round(now / was, 4)))
    for factor, words in units.items():
        agree = [scenario for scenario, found in factors if found == factor]
        if len(set(agree)) >= 2 and len(agree) >= 0.8 * len(factors):
            return trait("said", words)
    return None
