"""From one environment's survey to findings: which rule explains which failures."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from distill.calls.records import POSITIONAL
from distill.calls.shell import EVERYDAY
from distill.calls.templates import whole
from distill.miners.evidence.attempts import Use
from distill.miners.evidence.contrast import (
    Candidate,
    borrowed,
    candidates_of,
    explain,
    scale_of,
    source_of,
    with_twin,
)
from distill.miners.evidence.faults import ABSENT, NOT_FOUND, REQUIRED, leaf, words_of
from distill.miners.evidence.refusals import refusal_of
from distill.miners.evidence.survey import Case, Group, Survey, runs_in, scenarios, spread
from distill.miners.evidence.traits import Trait, trait

_ORDER_CUE = re.compile(
    r"\b(?:first|before|until|yet|prior|not been|must be \w+ed|requires?)\b", re.I
)
_NAMED_STEP = re.compile(
    r"""(?i:call|run|use|invoke) (?:['"`]([a-z][\w. -]{2,40}?)(?:\(\))?['"`]|([a-z][\w.]*_\w+"""
    r"""|[a-z]+ [a-z]+(?= first)))"""
)


@dataclass(frozen=True, slots=True)
class Finding:
    key: tuple[str, ...]
    """Findings with one key are one rule. Its first part is the kind of rule."""
    cases: tuple[Case, ...]
    path: str = ""
    trait: Trait | None = None
    stated: bool = False
    """The error itself said so."""

    def kept_by(self, attempt: Use) -> bool | None:
        return attempt.keeps(self.path, self.trait) if self.trait else None


def findings_of(survey: Survey) -> list[Finding]:
    by_tool: dict[str, list[Group]] = defaultdict(list)
    for group in sorted(survey.failing):
        by_tool[group.name].append(group)
    known = sorted({*survey.working, *survey.documented})
    flaky = survey.outages()
    return [
        finding
        for name, groups in by_tool.items()
        for finding in _of_tool(name, groups, survey, known, flaky)
    ]


def _of_tool(
    name: str, groups: Sequence[Group], survey: Survey, known: Sequence[str], flaky: Collection[str]
) -> list[Finding]:
    working = survey.worked(name)
    lasting = [case for g in groups for case in _lasting(survey.failing[g].items(), flaky)]
    cases = [with_twin(case, working) for case in lasting]
    found = [*_misuses(name, cases, working), *_stated(name, cases, working)]
    left = [case for case in _unexplained(cases, found) if case.fault.kind == "refusal"]
    for group in _grouped(left):
        found += _named_step(name, group, survey, known)
    left = _unexplained(left, found)
    if left and not (left[0].attempt.form == "shell" and EVERYDAY.fullmatch(name)):
        found += _contrasted(name, left, working, survey)
        found += _leftovers(name, _unexplained(left, found), found, flaky, working)
    return found


def _lasting(cases: Sequence[Case], flaky: Collection[str]) -> list[Case]:
    """The failures that did not simply pass."""
    left = [case for case in cases if not case.attempt.passing]
    retried = {id(case) for case in left if case.recovered and case.blameless}
    if cases[0].fault.template in flaky and len(retried) < len(cases) - len(left):
        # Where plain retries are the usual cure, what else came before a retry is chance.
        return [case for case in left if id(case) not in retried]
    return left


def _leftovers(
    name: str,
    cases: Sequence[Case],
    found: Sequence[Finding],
    flaky: Collection[str],
    working: Sequence[Use],
) -> Iterator[Finding]:
    """Failures that show no rule by themselves join a known one, or stand on their message."""
    left = [case for case in cases if case.fault.template not in flaky]
    for known in found:
        if same := [case for case in left if _same_fault(case, known)]:
            joined = Finding(known.key, tuple(same), known.path, known.trait, stated=True)
            left = _unexplained(left, [joined])
            yield joined
    told = {case.fault.template: known for known in found for case in known.cases}
    for group in _grouped(left):
        template = group[0].fault.template
        if template not in told:
            key = ("refusal", *refusal_of(template).key)
            yield _guess(name, group, working) or Finding(key, tuple(group))
        elif (path := told[template].path) and re.search(whole(leaf(path)), template):
            # The message asks more of the argument than the one trait that could be tested.
            yield Finding(told[template].key, tuple(group), stated=True)


def _guess(name: str, cases: Sequence[Case], working: Sequence[Use]) -> Finding | None:
    """An id that was not found, and that nothing in the run had given to the agent."""
    rule = trait("source", "an earlier call")
    guessed = set.intersection(*({p for p, s in c.attempt.sources.items() if not s} for c in cases))
    paths = [p for p in sorted(guessed) if words_of(p)[-1:] in (["id"], ["ids"])]
    paths = [p for p in paths if all(a.keeps(p, rule) is not False for a in working)]
    text = cases[0].fault.text
    unknown = NOT_FOUND.search(text) or re.search("not (?:authori[sz]ed|belong|a member)", text)
    if len(paths) != 1 or runs_in(cases) < 2 or not unknown or "missing" in text:
        return None
    if source := source_of(working, paths[0]):
        rule = trait("source", source)
    elif working:
        return None  # the calls that work have the id from the user, so this was a mere slip
    return Finding(_argument(name, paths[0]), tuple(cases), paths[0], rule)


def _same_fault(case: Case, finding: Finding) -> bool:
    about = case.fault.argument in ("", finding.path) and finding.trait != REQUIRED
    return about and finding.kept_by(case.attempt) is False


def _unexplained(cases: Sequence[Case], found: Sequence[Finding]) -> list[Case]:
    done = {id(case) for finding in found for case in finding.cases}
    return [case for case in cases if id(case) not in done]


def _grouped(cases: Sequence[Case]) -> list[list[Case]]:
    groups: dict[Group, list[Case]] = defaultdict(list)
    for case in cases:
        groups[case.group].append(case)
    return list(groups.values())


def _argument(name: str, path: str) -> tuple[str, ...]:
    return "argument", name, path.removesuffix("[]")


def _misuses(name: str, cases: Sequence[Case], working: Sequence[Use]) -> Iterator[Finding]:
    if (invented := tuple(c for c in cases if c.fault.kind == "no_tool")) and not working:
        absent = invented[0].attempt.form == "shell" and "not found" in invented[0].fault.text
        yield Finding(("no_tool", name.split()[0] if absent else name), invented)
    if by_position := tuple(c for c in cases if c.fault.kind == "by_position"):
        yield Finding(("by_position",), by_position, f"{POSITIONAL}1", ABSENT)


def _stated(name: str, cases: Sequence[Case], working: Sequence[Use]) -> Iterator[Finding]:
    claims: dict[tuple[str, str], dict[Trait, list[Case]]] = defaultdict(lambda: defaultdict(list))
    for case in cases:
        for rule in case.fault.traits:
            path = _in_full(case.fault.argument, rule, working)
            # "limit must be at most 50" may well name `limit` when another value is at fault.
            # But a range is one rule, whichever end the value broke.
            ends = [end for end in case.fault.traits if end.kind in ("min", "max")]
            parts = ends if rule in ends else [rule]
            if rule.kind == "takes" or not all(case.attempt.keeps(path, part) for part in parts):
                claims[path, rule.kind][rule].append(case)
    for (path, kind), rivals in sorted(claims.items()):
        total = sum(spread(group) for group in rivals.values())
        for rule, group in sorted(rivals.items(), key=lambda rival: rival[0]):
            # A limit or a list that changes from task to task is that task's data.
            loose = kind in ("said", "form") and len(rivals) <= 3
            if loose or spread(group) > 0.6 * total:
                yield Finding(_argument(name, path), tuple(group), path, rule, True)


def _in_full(path: str, rule: Trait, working: Sequence[Use]) -> str:
    """Where a missing field belongs, when the validator of a nested object gave its name alone."""
    if rule != REQUIRED:
        return path
    homes = {p for attempt in working for p in attempt.values if leaf(p) == path}
    return min(homes, key=lambda home: (len(home), home), default=path).removesuffix("[]")


def _named_step(
    name: str, cases: list[Case], survey: Survey, known: Sequence[str]
) -> Iterator[Finding]:
    """A call that the message itself says has to come first."""
    text = cases[0].fault.text
    if not _ORDER_CUE.search(text):
        return
    stems = {word[:4] for word in words_of(text)}
    others = [other for other in known if other != name and not EVERYDAY.fullmatch(other)]
    named = [o for o in others if re.search(whole(o.rpartition(".")[2]), text)]
    named = [o for o in named if not (o.isalpha() and o.islower())]
    named = named or [o for o in others if _spoken_of(o, stems) and o not in name]
    if not named and (found := _NAMED_STEP.search(text)) and re.search("first|before", text):
        named = [step for step in [found[1] or found[2]] if step not in name]
        named = [step for step in named if not re.match("(?:the|an?|it|your) ", step)]
        named = [step for step in named if leaf(step) not in cases[0].attempt.values]
    options = [(p, trait("after", o)) for o in named for p in ("", *cases[0].attempt.values)]

    def merit(option: tuple[str, Trait]) -> tuple[int, int, int]:
        path, rule = option
        kept = sum(bool(attempt.keeps(path, rule)) for attempt in survey.worked(name))
        shared = any(path in attempt.values for attempt in survey.worked(rule.term))
        broken = sum(not case.attempt.keeps(path, rule) for case in cases)
        return (broken if kept or shared or not path else 0), kept, bool(path and kept)

    if options and 2 * merit(best := max(options, key=merit))[0] >= len(cases):
        yield Finding(("first", best[1].term), tuple(cases), *best, stated=True)


def _spoken_of(tool: str, stems: set[str]) -> bool:
    words = words_of(re.split("[. ]", tool)[-1])
    return bool(words) and all(word[:4] in stems for word in words)


def _contrasted(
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
            key = _argument(name, c.path)
            source = source_of(working, c.path) if c.trait == REQUIRED else ""
            if c.trait.kind == "after":
                key = ("first", c.trait.term)
            elif source and all((source, "") not in case.attempt.before for case in covered):
                key = ("first", source)
            elif (c.path, c.trait) == (f"{POSITIONAL}1", ABSENT) and working[0].form == "python":
                key = ("by_position",)
            scale = scale_of(covered, c.path)
            if scale:
                found.append(Finding(key, tuple(covered), c.path, scale))
            if not scale or c.trait.kind == "type":
                found.append(Finding(key, tuple(covered), c.path, c.trait))
            for other in options if key[0] == "argument" and c.trait.kind == "prefix" else ():
                # The error names only the first of two paths that are wrong in the same way.
                alike = other.path != c.path and (other.trait, _kin(other.path)) == (
                    c.trait,
                    _kin(c.path),
                )
                if alike and all(
                    case.attempt.keeps(other.path, c.trait) is False for case in covered
                ):
                    found.append(Finding(key, tuple(covered), other.path, c.trait))

    groups = _grouped(cases)
    for group in groups:
        if runs_in(group) > 1 or len(groups) < 50:
            examine(group)
    if len(groups) > 1 and (rest := _unexplained(cases, found)):
        examine(rest[:300])
    return found


def _from_peers(name: str, cases: Sequence[Case], survey: Survey) -> list[Candidate]:
    paths = {p for case in cases for p in case.attempt.values if not p.startswith(POSITIONAL)}
    peers = [a for other, sample in survey.working.items() if other != name for a in sample.items()]
    options = []
    for path in sorted(paths):
        kin = _kin(path)
        values = [v for a in peers for p, held in a.values.items() if _kin(p) == kin for v in held]
        # A result may be written in a form that no call needs, so calls speak first.
        if len(set(values)) < 2 and not path.endswith("[]") and leaf(path) in survey.returned:
            values += survey.returned[leaf(path)].items()
        options += borrowed(path, values)
    return options


@lru_cache(maxsize=4096)
def _kin(path: str) -> tuple[str, bool]:
    """Arguments of one kin hold one kind of thing: `file_path` and `destination_path`."""
    words = words_of(leaf(path))
    shared = words and words[-1] in ("path", "date", "time", "email", "currency", "url")
    return words[-1] if shared else "_".join(words), path.endswith("[]")
