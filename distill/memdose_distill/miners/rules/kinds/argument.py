"""What one argument of one tool must be, as errors show: "In book, pass `day` as YYYY-MM-DD"."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property
from math import comb

from memdose_distill.miners.rules import limits
from memdose_distill.miners.rules.claims import ErrorAnalysis
from memdose_distill.miners.rules.constraints import (
    ABSENT,
    REQUIRED,
    WHOLE_KINDS,
    Constraint,
    forms_of,
    leaf,
    phrase,
)
from memdose_distill.miners.rules.contrast import vocabulary_of
from memdose_distill.miners.rules.evidence import Evidence, RuleOutcome
from memdose_distill.miners.rules.failures import Claim, Failure
from memdose_distill.miners.rules.index import IndexedCall, RunIndex, count_runs, count_scenarios
from memdose_distill.miners.rules.parsed_errors import CONDUCT, is_identity
from memdose_distill.miners.rules.rule import (
    Key,
    Rule,
    argument_topic,
    error_topic,
    form_topic,
    lesson,
)
from memdose_distill.miners.rules.saved_work import Firings
from memdose_distill.miners.rules.wording import (
    error_code,
    error_in_brackets,
    error_words,
    show_path,
)
from memdose_distill.records import Lesson
from memdose_distill.tool_calls.effects import words_of
from memdose_distill.tool_calls.error_text import GAP
from memdose_dosing.checks import Check
from memdose_dosing.storage import digest

_ORDER = ("type", "format", "form", "case", "one_of", "prefix", "suffix", "min", "above")
"""The order in which constraints are worded. Other kinds follow."""
_DEMAND = re.compile(r"\b(?:must|should|has to|needs to) (.+?)(?:\. |\.?$)")
_ECHO = re.compile(
    r"[,;.:(]? *\b(?:(?:but )?(?:got|received|found|you (?:sent|passed|gave))|not …).*"
)
_VALIDATOR_WORDS = frozenset(
    words_of(
        "a an and array at be between case characters contain equal field following format greater"
        " hour in input integer items least less list lower lowercase match more most must no not"
        " exactly exceed provided supplied number of one only or than the to type upper uppercase"
        " use valid value values with"
    )
)
"""An error made of these words says nothing that its constraint does not."""


@dataclass(frozen=True)
class ArgumentRule(Rule):
    """All the claims about one argument of one tool."""

    tool: str
    path: str
    claims: tuple[Claim, ...]
    errors: ErrorAnalysis
    """Of the whole log or, if the tool has changed, of the time in which the rule held."""
    version: Key = ()
    """Tells the rule from the one that held before the tool changed."""
    earlier: Key = ()
    superseded: str = ""

    @classmethod
    def propose(cls, index: RunIndex, errors: ErrorAnalysis) -> Iterator["ArgumentRule"]:
        # Between two projects a tool may differ without having changed.
        tools = errors.samples.failed if len(index.projects) == 1 else ()
        changed = [rule for tool in tools for rule in _across_changes(tool, errors)]
        yield from changed
        settled = {(rule.tool, rule.path) for rule in changed}
        yield from (rule for rule in _rules_in(errors) if (rule.tool, rule.path) not in settled)

    @property
    def key(self) -> Key:
        return "argument", self.tool, self.path, *self.version

    @property
    def checks(self) -> Sequence[Check]:
        return [claim.check for claim in self.claims if claim.check]

    @property
    def topics(self) -> Set[Key]:
        return set() if self.is_stated else {form_topic(self.tool, self.path)}

    @property
    def covers(self) -> Set[Key]:
        errors = {error_topic(self.tool, failure.error.template) for failure in self.failures}
        return {argument_topic(self.tool, self.path), *(errors if self.earlier else ())}

    @property
    def demand(self) -> tuple[Constraint, ...]:
        return tuple(sorted({claim.constraint for claim in self.claims if claim.constraint}))

    @property
    def is_stated(self) -> bool:
        return any(claim.stated for claim in self.claims)

    @property
    def replaces(self) -> Key:
        return self.earlier

    @cached_property
    def failures(self) -> list[Failure]:
        return list(dict.fromkeys(failure for claim in self.claims for failure in claim.failures))

    def test(self, index: RunIndex, firings: Firings) -> Iterator[RuleOutcome]:
        return self.outcomes_in(self.errors.samples.index, firings)

    def outcomes_in(self, index: RunIndex, firings: Firings | None = None) -> Iterator[RuleOutcome]:
        return (outcome for claim in self.claims for outcome in claim.outcomes(index, firings))

    def is_supported(self, evidence: Evidence) -> bool:
        if not evidence.broke_failed:
            return False
        if evidence.has_lapsed():  # it may still hold in a project that nobody has worked on since
            return len(self.errors.samples.index.projects) == 1
        if evidence.harm_recurs() or self.superseded:
            return True
        # One slip that cost nothing is worth a rule only if the error says how a value is written.
        gives_form = any(constraint.kind not in ("required", "said") for constraint in self.demand)
        return self.is_stated and (evidence.lost_a_run() or gives_form)

    def describe(self, evidence: Evidence, index: RunIndex) -> Lesson | None:
        if not (text := self.text()):
            return None
        superseded = self.superseded
        if evidence.has_lapsed():
            later = evidence.counts.broke_worked
            superseded = f"{later} later scenarios broke it, and their calls worked"
        errors = (failure.error.template for failure in self.failures)
        return lesson(text, f"calling {self.tool}", [self.tool], errors, superseded=superseded)

    def text(self) -> str:
        failures, working = self.failures, self.errors.samples.working(self.tool)
        constraints = {(c.path, c.constraint) for c in self.claims if c.constraint}
        unwanted = (self.path, ABSENT) in constraints
        if unwanted:
            text = _leave_out(self.path, self.demand, failures, working)
        else:
            text = _pass_as(self.path, self.claims, failures, working)
        if not text:
            return ""
        if failures[0].call.form == "python":
            text = text.replace("` as true", "=True`").replace("` as false", "=False`")
        # Where the rule does not repeat the error, the error says when the rule applies.
        inferred = [f for c in self.claims if not c.stated for f in c.failures if f.error.template]
        if not unwanted and (more := _further_demand(failures, text)):
            about_case = {"lowercase", "uppercase", "capitals"}.intersection(words_of(more))
            says_it_all = about_case and len(constraints) == 1 and REQUIRED not in self.demand
            text = f"{show_path(self.path)} {more}" if says_it_all else f"{text}: it {more}"
            inferred = []
        if inferred:
            return f"In {self.tool}, {text}{error_in_brackets(inferred)}."
        code = error_code(failures)
        return f"In {self.tool}, {text}{f' (error {code})' if code else ''}."


def _rules_in(errors: ErrorAnalysis) -> list[ArgumentRule]:
    by_argument = defaultdict(list)
    for claim in errors.claims:
        if not (claim.first or claim.is_about_keywords):
            by_argument[claim.tool, (claim.main_path or claim.path).removesuffix("[]")].append(
                claim
            )
    return [ArgumentRule(*key, tuple(claims), errors) for key, claims in by_argument.items()]


def _across_changes(tool: str, errors: ErrorAnalysis) -> list[ArgumentRule]:
    """Return the rules before and after a tool's last change, for the arguments that it touched."""
    index = errors.samples.index
    for start in _possible_changes(index.calls(tool)):
        after = errors.of_period(tool, range(start, index.runs[-1].order + 1))
        newer = [r for r in _rules_in(after) if count_scenarios(r.failures) >= limits.MIN_SCENARIOS]
        if not (newer := [rule for rule in newer if rule.text()]):
            continue
        before = errors.of_period(tool, range(start))
        older = {rule.key: rule for rule in (*_rules_in(before), *_across_changes(tool, before))}
        found: list[ArgumentRule] = []
        for new in newer:
            olds = [old for old in older.values() if old.path == new.path]
            last = next((old for old in olds if not old.superseded), None)
            used_to_work = Evidence(new.outcomes_in(before.samples.index)).counts.broke_worked
            if used_to_work >= limits.MIN_SCENARIOS or (last and _states_otherwise(last, new)):
                reason = f"{tool} has changed, and later runs show this instead: {new.text()}"
                found += [replace(old, superseded=old.superseded or reason) for old in olds]
                if last:
                    version = (digest(list(new.demand), length=8),)
                    new = replace(new, version=version, earlier=last.key)
                found.append(new)
        if found:
            return found
    return []


def _possible_changes(calls: Sequence[IndexedCall]) -> Iterator[int]:
    """Yield the run at which an error that is now common first appeared, the latest first."""
    by_error = defaultdict(list)
    for call in calls:
        for error in call.errors if call.failed and not call.retry_worked else ():
            by_error[error.template, error.constraints].append(call)
    for (_, stated), failed in reversed(by_error.items()):
        start, count = failed[0].run.order, count_scenarios(failed)
        if count >= limits.MIN_SCENARIOS and start > calls[0].run.order:
            total = count_scenarios(calls)
            since = count_scenarios(call for call in calls if call.run.order >= start)
            chance = comb(since, count) / comb(total, count)
            dated = failed[0].run.time and since < total
            level = limits.MAX_CHANCE if stated else limits.MAX_CHANCE_OF_CHANGE
            if chance <= level or (stated and dated):
                yield start


def _states_otherwise(old: ArgumentRule, new: ArgumentRule) -> bool:
    """Say whether the tool now states another list or limit of the same kind."""
    was, now = dict(old.demand), dict(new.demand)
    differs = any(was[kind] != now[kind] for kind in was.keys() & now.keys() - {"said"})
    return differs and old.is_stated and new.is_stated


def _pass_as(
    path: str, claims: Sequence[Claim], failures: Sequence[Failure], working: Sequence[IndexedCall]
) -> str:
    how = _describe_value(path, claims, failures, working)
    others = sorted({claim.path for claim in claims} - {path, f"{path}[]"})
    subject = " and ".join(map(show_path, [path, *others]))
    if not any(claim.constraint == REQUIRED for claim in claims):
        verb = "keep" if how.startswith(("no ", "less", "greater")) else "pass"
        return f"{verb} {subject} {how}" if how else ""
    if not how and (constant := _constant(path, working)):
        how = f"({phrase(constant)} in every call that worked)"
    having = sum(call.keeps(path, REQUIRED) is not False for call in working)
    verb = "always pass" if having >= limits.MIN_AGREEMENT * len(working) else "pass"
    text = f"{verb} {subject} {how}".strip()
    wrong_name = _mistaken_name(path, failures, working)
    return f"{text}; it is not called `{wrong_name}`" if wrong_name else text


def _describe_value(
    path: str, claims: Sequence[Claim], failures: Sequence[Failure], working: Sequence[IndexedCall]
) -> str:
    items = f"{path}[]"
    pairs = {(claim.path, claim.constraint) for claim in claims if claim.constraint}
    constraints = {constraint for _, constraint in pairs} - {REQUIRED}
    if lists := {constraint for constraint in constraints if constraint.kind == "one_of"}:
        choices = max(lists, key=lambda constraint: (len(constraint.terms), constraint))
        constraints = constraints - lists | {choices}
        sent = {v for f in failures for each in (path, items) for v in f.call.values.get(each, ())}
        for case, change in (("lower", str.lower), ("upper", str.upper)):
            wrong_case = any(isinstance(v, str) and change(v) in choices.terms for v in sent)
            if wrong_case and all(change(term) == term for term in choices.terms):
                constraints.add(Constraint.of("case", case))
    if Constraint.of("type", "integer") in constraints:
        constraints.discard(Constraint.of("type", "number"))
    ordered = sorted(constraints, key=lambda each: ((*_ORDER, each.kind).index(each.kind), each))
    of_items = [each for each in ordered if (items, each) in pairs or each.kind not in WHOLE_KINDS]
    examples = working or [failure.call for failure in failures]
    is_list = Constraint.of("type", "list") in constraints or any(
        items in c.values for c in examples
    )
    if of_items and is_list and (path, Constraint.of("type", "string")) not in pairs:
        sizes = [phrase(each) for each in ordered if each not in of_items and each.kind != "type"]
        item = ", ".join(map(phrase, of_items)).removeprefix("as ")
        how = ", ".join(["as a list", *sizes, f"each item {item}"])
    else:
        how = ", ".join(map(phrase, ordered))
    if not any(claim.stated and claim.constraint in lists for claim in claims):
        how = how.replace("as exactly one of", "as one of the values that have worked:")
    return how


def _constant(path: str, working: Sequence[IndexedCall]) -> Constraint | None:
    """Return the one word that an argument has been in every working call of several scenarios."""
    values = [(call.run.scenario, value) for call in working for value in call.values.get(path, ())]
    if len(dict(values)) < limits.MIN_SCENARIOS_UNSTATED or is_identity(path):
        return None
    found = vocabulary_of(values)
    return found if found and len(found.terms) == 1 and found.term != "true" else None


def _mistaken_name(path: str, failures: Sequence[Failure], working: Sequence[IndexedCall]) -> str:
    """Return the name that most failed calls use in place of a required one."""
    known = {each for call in working for each in call.values}
    signs = {s for call in working for v in call.values.get(path, ()) for s in _signs(path, v)}
    parent = path.rpartition(".")[0]
    names = Counter(
        leaf(other)
        for call in (failure.call for failure in failures)
        for other, values in call.values.items()
        if other not in known and other.rpartition(".")[0] == parent
        if re.fullmatch(r"[\w.\[\]-]*\w", other)
        if signs & _signs(other, values[0]) or (call.fix and call.fix.values.get(path) == values)
    )
    return next((name for name, count in names.most_common(1) if 2 * count > len(failures)), "")


def _signs(path: str, value: object) -> set[object]:
    """Return what would show two arguments to be one: a word of the name, or a telling form."""
    forms = (form for form in forms_of(value) if form.kind in ("format", "form"))
    return {*words_of(leaf(path)), *forms}


def _leave_out(
    path: str,
    constraints: Sequence[Constraint],
    failures: Sequence[Failure],
    working: Sequence[IndexedCall],
) -> str:
    if count_runs(failures) < 2:
        return ""  # a typing error
    renamed = Counter(
        other
        for call in (failure.call for failure in failures)
        if call.fix
        for other, values in call.fix.values.items()
        if other not in call.values and values == call.values.get(path)
    )
    if renamed:
        return f"pass {show_path(renamed.most_common(1)[0][0])}, not {show_path(path)}"
    if takes := [constraint.terms for constraint in constraints if constraint.kind == "takes"]:
        names = ", ".join(f"`{name}`" for name in takes[0])
        return f"do not pass {show_path(path)}; it takes only {names}"
    always = set.intersection(*(set(call.values) for call in working)) if working else set()
    lacking = always - {each for failure in failures for each in failure.call.values}
    if len(lacking) == 1:
        return f"pass {show_path(lacking.pop())}, not {show_path(path)}"
    return f"do not pass {show_path(path)}"


def _further_demand(failures: Sequence[Failure], text: str) -> str:
    """Return what the error says that the value must be, if that is more than `text` says."""
    found = _DEMAND.search(error_words(failures))
    clause = _ECHO.sub("", found[1]).strip() if found else ""
    is_new = set(words_of(clause)) - _VALIDATOR_WORDS - set(words_of(text))
    is_plain = GAP not in clause and len(clause) <= limits.MAX_QUOTE and not CONDUCT.search(clause)
    return f"must {clause}" if is_new and is_plain else ""
