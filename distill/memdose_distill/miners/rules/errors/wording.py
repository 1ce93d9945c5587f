"""The words of the findings that share a key. `None` where they teach nothing worth keeping."""

import re
from collections import Counter
from collections.abc import Sequence

from memdose_distill.miners.rules.errors.contrast import constant_of
from memdose_distill.miners.rules.errors.finding import Finding
from memdose_distill.miners.rules.errors.quotes import aside, code_of, demand
from memdose_distill.miners.rules.errors.steps import spoken
from memdose_distill.miners.rules.errors.survey import Case, Survey, runs_in
from memdose_distill.miners.rules.learned import Advice, series, shown
from memdose_distill.miners.rules.log.faults import ABSENT, REQUIRED, leaf
from memdose_distill.miners.rules.log.records import Use
from memdose_distill.miners.rules.log.traits import Trait, phrase, trait, traits_of
from memdose_distill.tool_calls.effects import words_of
from memdose_distill.tool_calls.records import POSITIONAL

_OF_WHOLE = ("type", "longest", "shortest")
_FIRST = ("type", "format", "form", "case", "one_of", "prefix", "suffix", "min", "above")

_Words = tuple[str, list[str]]
"""The text, and the tools that it is about."""


def advice_of(findings: Sequence[Finding], survey: Survey) -> Advice | None:
    cases = list(dict.fromkeys(case for finding in findings for case in finding.cases))
    write = {"argument": _argument, "first": _first, "by_position": _by_position}
    text, tools = write[findings[0].key[0]](findings, cases, survey)
    if not text:
        return None
    when = f"calling {_tools(cases) if tools else 'a function'}"
    errors = [case.fault.template for case in cases]
    return Advice(text, when, tools, errors=errors, stated=any(f.stated for f in findings))


def _tools(cases: Sequence[Case]) -> str:
    return series(case.use.name for case in cases)


def _argument(findings: Sequence[Finding], cases: list[Case], survey: Survey) -> _Words:
    _, name, path = findings[0].key
    working = survey.worked(name)
    rules = {(f.path, f.trait) for f in findings if f.trait}
    if (path, ABSENT) in rules:
        text = _unwanted(path, [rule for _, rule in rules], cases, working)
    else:
        text = _wanted(path, rules, cases, working)
        if all(not f.stated for f in findings if f.trait and f.trait.kind == "one_of"):
            text = text.replace("as exactly one of", "as one of the values that have worked:")
    if not text:
        return "", []
    # Where the rule does not repeat the error, the error says when the rule applies.
    inferred = [c for f in findings if not f.stated for c in f.cases if c.fault.template]
    if cases[0].use.form == "python":
        text = re.sub(r"` as (true|false)\b", lambda m: f"={m[1].title()}`", text, flags=re.I)
    if (path, ABSENT) not in rules and (more := demand(cases, text)):
        text, inferred = f"{text}: it {more}", []
        if (
            (path, REQUIRED) not in rules
            and set(words_of(more)) & {"lowercase", "uppercase", "capitals"}
            and len(rules) == 1
        ):
            text = f"{shown(path)} {more}"
    code = f" (error {code_of(cases)})" if code_of(cases) else ""
    return f"In {name}, {text}{aside(inferred) if inferred else code}.", [name]


def _wanted(
    path: str, rules: set[tuple[str, Trait]], cases: Sequence[Case], working: Sequence[Use]
) -> str:
    traits = {rule for _, rule in rules} - {REQUIRED}
    items = f"{path}[]"
    if lists := [rule for rule in traits if rule.kind == "one_of"]:
        choices = max(lists, key=lambda rule: (len(rule.terms), rule))
        traits = {rule for rule in traits if rule.kind != "one_of" or rule == choices}
        sent = {v for c in cases for p in (path, items) for v in c.use.values.get(p, ())}
        for case, change in (("lower", str.lower), ("upper", str.upper)):
            miscased = any(isinstance(v, str) and change(v) in choices.terms for v in sent)
            if miscased and all(change(term) == term for term in choices.terms):
                traits.add(trait("case", case))
    if trait("type", "integer") in traits:
        traits.discard(trait("type", "number"))
    ordered = sorted(traits, key=lambda t: ((*_FIRST, t.kind).index(t.kind), t))
    how = ", ".join(map(phrase, ordered))
    others = sorted({p for p, _ in rules} - {path, items})
    subject = " and ".join(map(shown, [path, *others]))
    examples = working or [case.use for case in cases]
    of_items = [rule for rule in ordered if (items, rule) in rules or rule.kind not in _OF_WHOLE]
    listing = trait("type", "list") in traits or any(items in a.values for a in examples)
    if (
        of_items
        and listing
        and not (trait("type", "string") in traits and (path, trait("type", "string")) in rules)
    ):
        sizes = [phrase(rule) for rule in ordered if rule not in of_items and rule.kind != "type"]
        each = ", ".join(map(phrase, of_items)).removeprefix("as ")
        how = ", ".join(["as a list", *sizes, f"each item {each}"])
    if (path, REQUIRED) not in rules:
        return f"{'keep' if how.startswith(('no ', 'less', 'greater')) else 'pass'} {subject} {how}"
    if len(values := {repr(a.values[path]) for a in working if path in a.values}) == 1 and not how:
        how = "as true" if values == {"(True,)"} and not path.startswith("-") else ""
    if not how and (constant := constant_of(working, path)):
        how = f"({phrase(constant)} in every call that worked)"
    optional = sum(use.keeps(path, REQUIRED) is False for use in working) * 5 > len(working)
    text = f"{'pass' if optional else 'always pass'} {subject} {how}".strip()
    if wrong := _mistaken(path, cases, working):
        return f"{text}; it is not called `{wrong}`"
    return text


def _mistaken(path: str, cases: Sequence[Case], working: Sequence[Use]) -> str:
    """The name that failing calls use in place of a required one."""
    right = {p for use in working for p in use.values}
    marks = {
        mark for a in working for value in a.values.get(path, ()) for mark in _marks(path, value)
    }
    parent = path.rpartition(".")[0]
    strange = Counter(
        leaf(p)
        for case in cases
        for p, held in case.use.values.items()
        if p not in right and p.rpartition(".")[0] == parent and re.fullmatch(r"[\w.\[\]-]*\w", p)
        if marks & _marks(p, held[0]) or (case.use.fix and case.use.fix.values.get(path) == held)
    )
    name, count = strange.most_common(1)[0] if strange else ("", 0)
    return name if count * 2 > len(cases) else ""


def _marks(path: str, value: object) -> set[object]:
    """What would show two arguments to be one: a word of the name, or a telling form of value."""
    return {*words_of(leaf(path)), *(t for t in traits_of(value) if t.kind in ("format", "form"))}


def _unwanted(
    path: str, traits: Sequence[Trait], cases: Sequence[Case], working: Sequence[Use]
) -> str:
    if runs_in(cases) < 2:
        return ""
    moved = Counter(
        other
        for use in (case.use for case in cases)
        if use.fix
        for other, held in use.fix.values.items()
        if other not in use.values and held == use.values.get(path)
    )
    takes = sorted(rule.terms for rule in traits if rule.kind == "takes")
    if moved:
        return f"pass {shown(moved.most_common(1)[0][0])}, not {shown(path)}"
    if takes:
        return f"do not pass {shown(path)}; it takes only {', '.join(f'`{n}`' for n in takes[0])}"
    given = {p for case in cases for p in case.use.values}
    usual = sorted(
        {p for a in working for p in a.values if all(p in b.values for b in working)} - given
    )
    if len(usual) == 1:
        return f"pass {shown(usual[0])}, not {shown(path)}"
    return f"do not pass {shown(path)}"


def _first(findings: Sequence[Finding], cases: list[Case], survey: Survey) -> _Words:
    first = findings[0].key[1]
    main = max(findings, key=lambda finding: len(finding.cases))
    detail = ""
    if main.trait == REQUIRED:
        detail = f", and pass {shown(main.path)} from its result"
    elif main.path and not main.path.startswith(POSITIONAL):
        detail = f", for the same {shown(main.path)}"
    mending = [use for case in cases for use in case.use.between if use.name == first]
    step = spoken(mending, [case.use for case in cases]) if mending else first
    names = sorted({case.use.name for case in cases})
    verb = "Run" if step.startswith("`") else "Call"
    return f"{verb} {step} before {_tools(cases)}{detail}{aside(cases)}.", [*names, first]


def _by_position(findings: Sequence[Finding], cases: list[Case], survey: Survey) -> _Words:
    # A habit shown with many tools is general, and a list of them would draw a model to those.
    names = sorted({case.use.name for case in cases})
    tools, names = (_tools(cases), names) if len(names) < 3 else ("a function", [])
    return f"Pass every argument of {tools} by keyword (name=value), never by position.", names
