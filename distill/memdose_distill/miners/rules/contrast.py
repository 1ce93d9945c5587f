"""Constraints that no error states, from how failed calls differ from the calls that work."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from memdose_distill.miners.rules import limits
from memdose_distill.miners.rules.constraints import (
    ABSENT,
    AFTER,
    FORM_KINDS,
    REQUIRED,
    Constraint,
    Sized,
    as_text,
    forms_of,
    leaf,
    number_of,
    size_of,
)
from memdose_distill.miners.rules.evidence import fisher_test
from memdose_distill.miners.rules.failures import (
    CallSamples,
    Claim,
    Failure,
    by_error,
    not_in,
    value_type,
)
from memdose_distill.miners.rules.index import IndexedCall, RunIndex, count_runs, count_scenarios
from memdose_distill.miners.rules.origins import NO_TOOL
from memdose_distill.miners.rules.parsed_errors import (
    is_identity,
    names_a_state,
    says_not_found,
    states_a_rule,
)
from memdose_distill.tool_calls.effects import only_reads, words_of
from memdose_distill.tool_calls.records import POSITIONAL, Computed

_CALL_KINDS = ("required", "absent", AFTER)
_LIST_KINDS = ("one_of", "worked_as")
_LIMIT_KINDS = ("worked_up_to", "worked_down_to", "longest")
_PREFERENCE = (
    *("type", "format", "form", "case", "lacking", "prefix", "suffix", "joined", "rooted"),
    *(*_CALL_KINDS, "one_of", "unspaced", "unpunctuated", "layout", "worked_as", *_LIMIT_KINDS),
)
"""Of two constraints that explain the same failures, the earlier kind is less likely chance."""
_OPTION = re.compile(r"[A-Za-z][A-Za-z_ /-]{0,23}\d{0,2}|\d{1,3}[a-zA-Z]{0,3}")
_UNITS = {
    100: "in hundredths, such as cents (multiply by 100)",
    1000: "in thousandths (multiply by 1000)",
    60: "in the next smaller unit of time (multiply by 60)",
    0.01: "as a fraction of 1 (divide by 100)",
}

ScenarioValues = Sequence[tuple[str, Any]]
"""The values of one argument, each with the scenario that had it."""


@dataclass(frozen=True, slots=True)
class _Candidate:
    path: str
    constraint: Constraint
    share: float
    """Of the working calls that can be judged, those that keep it."""
    keepers: int
    """Distinct scenarios, or values, among those."""

    def kept_by(self, call: IndexedCall) -> bool | None:
        return call.keeps(self.path, self.constraint)


def infer_claims(failures: Sequence[Failure], samples: CallSamples) -> list[Claim]:
    """Find the constraints that one tool's working calls keep and these failures of it break."""
    working = samples.working(failures[0].call.name)
    own = _candidates(working)
    groups = by_error(failures)
    claims: list[Claim] = []
    for group in groups:
        if count_runs(group) > 1 or len(groups) < limits.MAX_GROUPS:
            claims += _claims_for(group, own, working, samples)
    if len(groups) > 1 and (rest := not_in(claims, failures)):
        claims += _claims_for(rest[: limits.MAX_POOLED_FAILURES], own, working, samples)
    return claims


def borrows_forms(working: Sequence[IndexedCall]) -> bool:
    """Say whether a tool has worked so seldom that other tools must show its values' form."""
    return count_scenarios(working) < limits.MIN_SCENARIOS_UNSTATED


def source_of(working: Sequence[IndexedCall], path: str) -> str:
    """Return the other tool whose results most working calls take an argument from, if any."""
    counts = Counter(sorted(call.origins[path] for call in working if path in call.origins))
    for source, count in counts.most_common(1):
        if 2 * count > counts.total() and source not in (*NO_TOOL, working[0].name):
            return source
    return ""


def vocabulary_of(values: ScenarioValues) -> Constraint | None:
    """Return the few words that recur across scenarios, as `one_of` if there seem to be no more."""
    scenarios = defaultdict(set)
    for scenario, value in values:
        if not _OPTION.fullmatch(as_text(value)):
            return None
        scenarios[as_text(value)].add(scenario)
    if not 0 < len(scenarios) <= limits.MAX_VOCABULARY:
        return None
    counts = [len(found) for found in scenarios.values()]
    # The share of values that were seen once estimates the chance that the next one is new.
    unseen = counts.count(1) / sum(counts)
    if unseen <= limits.MAX_UNSEEN_SHARE and sum(counts) >= 2 * len(scenarios):
        return Constraint.of("one_of", *sorted(scenarios))
    if unseen <= 0.5 and not any(word[0].isdigit() for word in scenarios):
        return Constraint.of("worked_as", *sorted(scenarios))
    return None


def unit_of(pairs: Iterable[tuple[str, Sequence[Any], Sequence[Any]]]) -> Constraint | None:
    """Return the unit, if one round factor leads from wrong values to right ones.

    Args:
        pairs: A scenario, the wrong values at a path, and the right ones.
    """
    factors = []
    for scenario, wrong, right in pairs:
        if wrong and right and (old := number_of(wrong[0])) and (new := number_of(right[0])):
            factors.append((scenario, round(new / old, 4)))
    for factor, words in _UNITS.items():
        agreeing = [scenario for scenario, found in factors if found == factor]
        most = len(agreeing) >= limits.MIN_AGREEMENT * len(factors)
        if most and len(set(agreeing)) >= limits.MIN_SCENARIOS:
            return Constraint.of("said", words)
    return None


def _candidates(working: Sequence[IndexedCall]) -> list[_Candidate]:
    """Return the constraints that at least half of a tool's working calls keep."""
    before = Counter(
        name for call in working for name, at in call.run.first_call.items() if at < call.position
    )
    usual = {n for n, count in before.items() if 2 * count >= len(working) and n != working[0].name}
    steps = {(name, "") for name in usual}
    steps |= {each[:2] for call in working for each in call.earlier_calls if each[0] in usual}
    proposed = {(path, Constraint(AFTER, (name,))) for name, path in steps}
    for path in {path for call in working for path in call.values}:
        values = [(c.run.scenario, v) for c in working for v in c.values.get(path, ()) if _known(v)]
        # Values that tools hand out are data, however few of them the log has met.
        is_data = any(call.origins.get(path) not in (None, *NO_TOOL) for call in working)
        for constraint in _shared_constraints(path, values):
            if not (is_data and constraint.kind in _LIST_KINDS):
                proposed.add((path, constraint))
        if not path.endswith("[]"):
            proposed.add((path, REQUIRED))
    measured = (_measure(path, constraint, working) for path, constraint in sorted(proposed))
    return [c for c in measured if c.share >= 0.5 or (c.constraint == REQUIRED and c.keepers)]


def _known(value: Any) -> bool:
    return value is not None and not isinstance(value, Computed)


def _measure(path: str, constraint: Constraint, working: Sequence[IndexedCall]) -> _Candidate:
    verdicts = [call.keeps(path, constraint) for call in working]
    kept = [call for call, verdict in zip(working, verdicts, strict=True) if verdict]
    judged = len(verdicts) - verdicts.count(None)
    return _Candidate(path, constraint, len(kept) / max(judged, 1), count_scenarios(kept))


def _count_forms(values: Iterable[Any]) -> tuple[Counter[Constraint], list[Any]]:
    """Count the forms of distinct values, and return those values too."""
    distinct = [value for _, value in {(type(value), value) for value in values}]
    return Counter(form for value in distinct for form in forms_of(value)), distinct


def _shared_constraints(path: str, seen: ScenarioValues) -> Iterator[Constraint]:
    forms, values = _count_forms(value for _, value in seen)
    several = len(values) > 1 and len({scenario for scenario, _ in seen}) > 1
    for form, count in forms.items():
        # The start of a single value is a piece of that value, and no convention.
        affix = form.kind in ("prefix", "suffix") and re.search(r"\w", form.term)
        if 2 * count >= len(values) and (several or not (affix or form.kind == "layout")):
            yield form
    if not is_identity(path):
        if vocabulary := vocabulary_of(seen):
            yield vocabulary
        numbers = [number for value in values if (number := number_of(value)) is not None]
        if numbers and len(numbers) == len(values):
            yield Constraint.of("worked_up_to", f"{max(numbers):.15g}")
            yield Constraint.of("worked_down_to", f"{min(numbers):.15g}")
    if len(sizes := {size for value in values if (size := size_of(value))}) > 1:
        lists = any(isinstance(value, Sized) and value.type != "string" for value in values)
        yield Constraint.of("longest", max(sizes), "items" if lists else "characters")


def _borrowed(failures: Sequence[Failure], samples: CallSamples) -> Iterator[_Candidate]:
    """Yield the forms that such arguments have in other tools' calls, or else in results."""
    tool = failures[0].call.name
    for path in sorted({path for failure in failures for path in failure.call.values}):
        if path.startswith(POSITIONAL):
            continue
        others = samples.values_by_type.get(value_type(path), ())
        values = [value for name, value in others if name != tool]
        if len(set(values)) < 2 and not path.endswith("[]"):
            values += samples.index.result_values.get(leaf(path), ())
        forms, distinct = _count_forms(filter(_known, values))
        for form, count in sorted(forms.items()):
            if form.kind in FORM_KINDS and count >= max(2, limits.NEARLY_ALL * len(distinct)):
                yield _Candidate(path, form, count / len(distinct), count)


def _claims_for(
    failures: Sequence[Failure],
    own: Sequence[_Candidate],
    working: Sequence[IndexedCall],
    samples: CallSamples,
) -> Iterator[Claim]:
    borrowed = _borrowed(failures, samples) if borrows_forms(working) else ()
    candidates = [*own, *(c for c in borrowed if False not in map(c.kept_by, working))]
    for best, covered in _best_explanations(failures, working, candidates):
        if _is_confounded(best, covered, working):
            continue
        path, first = best.path, _step_to_take_first(best, covered, working)
        unit = unit_of(
            (f.run.scenario, f.call.values.get(path, ()), f.fix.values.get(path, ()))
            for f in covered
            if f.fix
        )
        if unit:
            yield Claim(covered, path, unit, first=first)
        constraint = _fitted(best, covered, samples.index)
        if constraint and (not unit or constraint.kind == "type"):
            yield Claim(covered, path, constraint, first=first)
        for other in () if first else candidates:
            if _goes_with(best, other) and all(other.kept_by(f.call) is False for f in covered):
                yield Claim(covered, other.path, other.constraint, main_path=path)


def _best_explanations(
    failures: Sequence[Failure], working: Sequence[IndexedCall], candidates: Sequence[_Candidate]
) -> Iterator[tuple[_Candidate, tuple[Failure, ...]]]:
    """Yield constraints, each with the failures that it covers. One error can hide several."""
    unknown = {path for f in failures for path in f.call.values if not path.endswith("[]")}
    unknown -= {path for call in working for path in call.values}
    options = [*candidates, *(_measure(path, ABSENT, working) for path in sorted(unknown))]
    breaking = [(c, {f for f in failures if c.kept_by(f.call) is False}) for c in options]
    left = list(failures)
    while left:
        covering = [(c, tuple(f for f in left if f in found)) for c, found in breaking if found]
        sound = [(c, covered) for c, covered in covering if covered and _is_sound(c, covered, left)]
        if not sound:
            return
        best, covered = min(sound, key=lambda option: _rank(*option))
        yield best, covered
        left = [failure for failure in left if failure not in covered]


def _rank(candidate: _Candidate, covered: Sequence[Failure]) -> tuple[Any, ...]:
    constraint = candidate.constraint
    return (
        -len(covered),
        not any(_blames(failure, candidate) for failure in covered),
        _is_list_of_numbers(constraint),  # a few numbers that recur say less than a limit does
        _PREFERENCE.index(constraint.kind),
        -sum(_fixed_by_keeping(failure, candidate) for failure in covered),
        -candidate.share,
        not candidate.path,
        -len(constraint.term),  # the longer term is the narrower: an integer, not a number
        candidate.path,
        constraint,
    )


def _is_list_of_numbers(constraint: Constraint) -> bool:
    return constraint.kind == "one_of" and constraint.term.isdigit()


def _is_sound(
    candidate: _Candidate, covered: Sequence[Failure], failures: Sequence[Failure]
) -> bool:
    """Decide whether a constraint explains `covered`, a part of `failures`, beyond chance."""
    fixed = [failure for failure in covered if _fixed_by_keeping(failure, candidate)]
    if _error_speaks_against(candidate, covered, fixed):
        return False
    kind, enough = candidate.constraint.kind, limits.MIN_SCENARIOS_UNSTATED
    count, fixes = count_scenarios(covered), count_scenarios(fixed)
    most = len(covered) >= limits.MOST * len(failures)
    blamed = all(_blames(failure, candidate) for failure in covered)
    clean = candidate.share == 1 and len(covered) == len(failures) and count >= enough
    if kind == "worked_as":
        return most and fixes >= enough
    if kind in FORM_KINDS or kind in _CALL_KINDS:
        # An argument that is needed only at times is missing from many working calls, so only the
        # runs' own fixes can show it.
        own_fixes = count_scenarios(failure for failure in fixed if failure.recovered)
        plausible = blamed or candidate.share >= limits.USUAL
        if most and plausible and own_fixes >= max(enough, count / 2):
            return True
        if candidate.share < limits.NEARLY_ALL or (kind == AFTER and not own_fixes):
            return False  # working calls follow all sorts of steps: only a retry shows a cause
        fixes = own_fixes if kind == AFTER else fixes
        several_runs = count_runs(covered) > 1
        if fixes >= limits.MIN_SCENARIOS or (fixes and most and blamed and several_runs):
            return True
        if kind in FORM_KINDS and blamed and most:
            if kind != "case" and (candidate.keepers >= enough or fixes):
                return True
            telling = kind in ("form", "format", "prefix")
            return several_runs and candidate.keepers >= (1 if telling else limits.MIN_SCENARIOS)
        levels = limits.CHANCE_FOR_ORDER if kind == AFTER else limits.CHANCE_FOR_FORM
    else:
        if candidate.share < limits.NEARLY_ALL or count < limits.MIN_SCENARIOS:
            return False
        shown = (blamed or fixes >= enough) and candidate.keepers >= enough
        if most and shown and kind not in _LIMIT_KINDS:
            return True
        clean, levels = clean and fixes >= enough, limits.CHANCE_FOR_VALUES
    working = round(candidate.keepers / candidate.share)
    chance = fisher_test(count, count_scenarios(failures), working - candidate.keepers, working)
    return count >= limits.MIN_SCENARIOS and chance <= levels[0 if clean else 1 if most else 2]


def _error_speaks_against(
    candidate: _Candidate, covered: Sequence[Failure], fixed: Sequence[Failure]
) -> bool:
    """Say whether the error points to another cause, so that the constraint fits by accident."""
    kind, templates = candidate.constraint.kind, {f.error.template for f in covered}
    # The names that exist may well look alike.
    unproven_look = kind in ("suffix", "case") and not fixed
    by_look = unproven_look or kind in (*_LIST_KINDS, "layout", *_LIMIT_KINDS)
    if by_look and all(map(says_not_found, {failure.error.text for failure in covered})):
        return True
    if kind in _LIMIT_KINDS or _is_list_of_numbers(candidate.constraint):
        beyond = {repr(failure.call.values.get(candidate.path)) for failure in covered}
        if len(beyond) < limits.MIN_SCENARIOS_UNSTATED:
            return True
        if any(states_a_rule(error) or names_a_state(error) for error in templates):
            return True
    if any(stated.kind == "one_of" for f in covered for stated in f.error.constraints):
        return True  # the error gave a list, which was found to be each task's own
    if kind == "lacking":  # free text holds all sorts of characters
        return any(" " in str(failure.call.values[candidate.path][0]) for failure in covered)
    word_prefix = kind == "prefix" and candidate.constraint.term.isalpha()
    return (word_prefix or kind in ("layout", *_LIST_KINDS)) and any(map(states_a_rule, templates))


def _blames(failure: Failure, candidate: _Candidate) -> bool:
    if candidate.constraint.kind == AFTER:
        return False
    if failure.error.argument:
        return failure.error.argument.removesuffix("[]") == candidate.path.removesuffix("[]")
    said = words_of(failure.error.text)
    return any(len(word) > 3 and word in said for word in words_of(leaf(candidate.path)))


def _fixed_by_keeping(failure: Failure, candidate: _Candidate) -> bool:
    """Say whether the fix worked by keeping the constraint, and not by doing something else."""
    call, fix, path = failure.call, failure.fix, candidate.path
    if fix is None or not candidate.kept_by(fix):
        return False
    if candidate.constraint.kind == AFTER:
        return fix.signature == call.signature
    alone = all(each.removesuffix("[]") == path.removesuffix("[]") for each in failure.changes)
    # An id in place of a name that was not found says nothing about letter case.
    if alone and not (candidate.constraint.kind == "case" and says_not_found(failure.error.text)):
        return True
    return bool(call.letters(path)) and call.letters(path) == fix.letters(path)


def _is_confounded(
    candidate: _Candidate, failures: Sequence[Failure], working: Sequence[IndexedCall]
) -> bool:
    """Say whether all failures used one mode of the tool that no call keeping the constraint used.

    A mode is an argument such as `field`, beside `new_value`. The constraint may then describe
    only the other modes.
    """
    keepers = [call for call in working if candidate.kept_by(call)]
    if not keepers or count_scenarios(failures) < limits.MIN_SCENARIOS:
        return False
    return any(
        all(failure.call.values.get(path) == values for failure in failures)
        and not any(call.values.get(path) == values for call in keepers)
        for path, values in failures[0].call.values.items()
        if path != candidate.path and isinstance(values[0], str) and values[0].isidentifier()
    )


def _step_to_take_first(
    candidate: _Candidate, failures: Sequence[Failure], working: Sequence[IndexedCall]
) -> str:
    """An argument may be missing only because the look-up that gives it was never made."""
    if candidate.constraint.kind == AFTER:
        return candidate.constraint.term
    source = source_of(working, candidate.path) if candidate.constraint == REQUIRED else ""
    looked_up = any(failure.call.keeps("", Constraint(AFTER, (source,))) for failure in failures)
    return source if only_reads(source) and not looked_up else ""


def _goes_with(best: _Candidate, other: _Candidate) -> bool:
    """Say whether a second difference is one that the log cannot tell from the first."""
    if best.constraint.kind == "case":
        return (other.path, other.constraint.kind, other.share) == (best.path, "unspaced", 1)
    # An error names only the first of two paths that are wrong in the same way.
    return (
        best.constraint.kind == "prefix"
        and other.constraint == best.constraint
        and other.path != best.path
        and value_type(other.path) == value_type(best.path)
    )


def _fitted(
    candidate: _Candidate, failures: Sequence[Failure], index: RunIndex
) -> Constraint | None:
    """Fit a limit or a list to every call that has worked, and to no expected call."""
    path, (kind, terms) = candidate.path, candidate.constraint
    if kind not in (*_LIMIT_KINDS, *_LIST_KINDS):
        return candidate.constraint
    calls = (call for call in index.calls(failures[0].call.name) if call.worked)
    good = [value for call in calls for value in call.values.get(path, ()) if _known(value)]
    if kind in _LIST_KINDS:
        words = sorted(set(map(as_text, good)))
        return Constraint.of(kind, *words) if 0 < len(words) <= limits.MAX_VOCABULARY else None
    measure = size_of if kind == "longest" else number_of
    sign = -1 if kind == "worked_down_to" else 1
    bad = [value for failure in failures for value in failure.call.values.get(path, ())]
    limit = max((sign * n for n in map(measure, good) if n is not None), default=0)
    beyond = [sign * n for n in map(measure, bad) if n is not None and sign * n > limit]
    if not (good and beyond) or len(beyond) < limits.NEARLY_ALL * len(bad):
        return None  # the two sides overlap, so there is no limit
    second = terms[1] if kind == "longest" else f"{sign * min(beyond):.15g}"
    return Constraint.of(kind, f"{sign * limit:.15g}", second)
