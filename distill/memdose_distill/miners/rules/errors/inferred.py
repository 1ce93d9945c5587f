"""Findings that no message states, from how failures differ from the calls that work."""

from collections.abc import Sequence
from dataclasses import replace

from memdose_distill.miners.rules.errors.contrast import (
    BY_LIMIT,
    Candidate,
    borrowed,
    candidates_of,
    explain,
    scale_of,
    source_of,
)
from memdose_distill.miners.rules.errors.finding import Finding, argument_key, unexplained
from memdose_distill.miners.rules.errors.survey import Case, Survey, grouped, kin, runs_in, spread
from memdose_distill.miners.rules.log.faults import ABSENT, REQUIRED, leaf
from memdose_distill.miners.rules.log.log import Log
from memdose_distill.miners.rules.log.records import Use, scenarios
from memdose_distill.miners.rules.log.traits import number_of, size_of, spelled, trait
from memdose_distill.tool_calls.effects import only_reads
from memdose_distill.tool_calls.records import POSITIONAL, Computed


def contrasted(
    name: str, cases: Sequence[Case], working: Sequence[Use], survey: Survey
) -> list[Finding]:
    own = candidates_of(working)
    found: list[Finding] = []

    def examine(group: Sequence[Case]) -> None:
        peers = _from_peers(name, group, survey) if scenarios(working) < 3 else []
        options = own + [
            c for c in peers if all(a.keeps(c.path, c.trait) is not False for a in working)
        ]
        for c, covered in explain(group, working, options):
            if _confounded(c, covered, working):
                continue
            key = argument_key(name, c.path)
            source = source_of(working, c.path) if c.trait == REQUIRED else ""
            if c.trait.kind == "after":
                key = ("first", c.trait.term)
            elif (
                source
                and only_reads(source)
                and not any(case.use.keeps("", trait("after", source)) for case in covered)
            ):
                key = ("first", source)
            elif (c.path, c.trait) == (f"{POSITIONAL}1", ABSENT) and working[0].form == "python":
                key = ("by_position",)
            fixes = [(case.use, fix) for case in covered if (fix := case.use.fix or case.twin)]
            scale = scale_of(
                (use.trace.scenario, use.values.get(c.path, ()), fix.values.get(c.path, ()))
                for use, fix in fixes
            )
            if scale:
                found.append(Finding(key, tuple(covered), c.path, scale))
            if not scale or c.trait.kind == "type":
                found.append(_fitted(Finding(key, tuple(covered), c.path, c.trait), survey.log))
            for other in options if key[0] == "argument" else ():
                broken = (case.use.keeps(other.path, other.trait) is False for case in covered)
                if _goes_with(c, other) and all(broken):
                    found.append(Finding(key, tuple(covered), other.path, other.trait))

    groups = grouped(cases)
    for group in groups:
        if runs_in(group) > 1 or len(groups) < 50:
            examine(group)
    if len(groups) > 1 and (rest := unexplained(cases, found)):
        examine(rest[:300])
    return found


def _goes_with(found: Candidate, other: Candidate) -> bool:
    """A second difference that the log cannot tell from the first."""
    if found.trait.kind == "case":
        return (other.path, other.trait.kind, other.share) == (found.path, "unspaced", 1)
    # An error names only the first of two paths that are wrong in the same way.
    alike = other.trait == found.trait and kin(other.path) == kin(found.path)
    return found.trait.kind == "prefix" and other.path != found.path and alike


def _confounded(c: Candidate, cases: Sequence[Case], working: Sequence[Use]) -> bool:
    """The failures were all of one mode, as `field` is to `new_value`, and no call that keeps the
    rule is of that mode. Then the rule may only describe the other modes."""
    keepers = [use for use in working if use.keeps(c.path, c.trait)]
    for path, held in cases[0].use.values.items() if keepers and spread(cases) > 1 else ():
        mode = path != c.path and isinstance(held[0], str) and held[0].isidentifier()
        mode = mode and all(case.use.values.get(path) == held for case in cases)
        if mode and not any(use.values.get(path) == held for use in keepers):
            return True
    return False


def _fitted(finding: Finding, log: Log) -> Finding:
    """A limit or a list from a sample, fitted to all that has worked, and to no answer key."""
    rule, name = finding.trait, finding.cases[0].use.name
    if not rule or rule.kind not in (*BY_LIMIT, "one_of", "worked_as"):
        return finding
    good = [v for use in log.calls(name) if use.worked for v in use.values.get(finding.path, ())]
    good = [value for value in good if value is not None and not isinstance(value, Computed)]
    if rule.kind not in BY_LIMIT:
        words = sorted(set(map(spelled, good)))
        return replace(finding, trait=trait(rule.kind, *words) if 0 < len(words) < 13 else None)
    measure = size_of if rule.kind == "longest" else number_of
    bad = [value for case in finding.cases for value in case.use.values.get(finding.path, ())]
    sign = -1 if rule.kind == "worked_down_to" else 1
    most = max((sign * n for n in map(measure, good) if n is not None), default=0)
    beyond = [sign * n for n in map(measure, bad) if n is not None and sign * n > most]
    if 10 * len(beyond) < 9 * len(bad) or not (beyond and good):
        return replace(finding, trait=None)  # the two sides overlap, so there is no limit
    other = rule.terms[1] if rule.kind == "longest" else f"{sign * min(beyond):.15g}"
    return replace(finding, trait=trait(rule.kind, f"{sign * most:.15g}", other))


def _from_peers(name: str, cases: Sequence[Case], survey: Survey) -> list[Candidate]:
    paths = {p for case in cases for p in case.use.values if not p.startswith(POSITIONAL)}
    options = []
    for path in sorted(paths):
        values = [value for other, value in survey.by_kin.get(kin(path), ()) if other != name]
        # A result may be written in a form that no call needs, so calls speak first.
        if len(set(values)) < 2 and not path.endswith("[]"):
            values += survey.log.returned.get(leaf(path), ())
        options += borrowed(path, values)
    return options
