"""The words of a rule. An empty text means that its findings teach nothing worth keeping."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from distill.calls.records import POSITIONAL
from distill.miners.evidence.attempts import Use
from distill.miners.evidence.contrast import constant_of, source_of
from distill.miners.evidence.faults import ABSENT, REQUIRED, leaf, words_of
from distill.miners.evidence.findings import Finding
from distill.miners.evidence.quotes import aside, code_of, demand, quote, wording_of
from distill.miners.evidence.refusals import refusal_of
from distill.miners.evidence.strays import only_reads
from distill.miners.evidence.survey import Case, Survey, runs_in, spread
from distill.miners.evidence.traits import Trait, phrase, trait, traits_of
from dosing.guideline import Kind

_OF_WHOLE = ("type", "longest", "shortest")
_FIRST = ("type", "format", "form", "case", "one_of", "prefix", "suffix", "min", "above")


@dataclass(frozen=True, slots=True)
class Advice:
    text: str = ""
    when: str = ""
    kind: Kind = "strategy"
    also: tuple[str, ...] = ()
    """Tools that it tells the agent to use, beside those that failed."""
    general: bool = False
    """It holds for any tool, so it is filed under none."""
    forbids_repeats: bool = False


def advice_of(findings: Sequence[Finding], survey: Survey) -> Advice:
    cases = list({id(case): case for finding in findings for case in finding.cases}.values())
    write = {
        "argument": _argument,
        "first": _first,
        "no_tool": _no_tool,
        "by_position": _by_position,
        "refusal": _refusal,
    }[findings[0].key[0]]
    return write(findings, cases, survey)


def series(names: Iterable[str], word: str = "or") -> str:
    """Names in a sentence, the commonest first, and no more than a reader takes in."""
    ranked = [name for name, _ in Counter(sorted(names)).most_common()]
    if len(ranked) > 4:
        return f"{', '.join(ranked[:3])} {word} similar tools"
    return f" {word} ".join(filter(None, [", ".join(ranked[:-1]), ranked[-1]]))


def _tools(cases: Sequence[Case]) -> str:
    return series(case.attempt.name for case in cases)


def _shown(path: str) -> str:
    return path if path.startswith(POSITIONAL) else f"`{path}`"


def _argument(findings: Sequence[Finding], cases: list[Case], survey: Survey) -> Advice:
    _, name, path = findings[0].key
    working = survey.worked(name)
    rules = {(f.path, f.trait) for f in findings if f.trait}
    if (path, ABSENT) in rules:
        text = _unwanted(path, [rule for _, rule in rules], cases, working)
    else:
        text = _wanted(path, rules, cases, working)
    if not text:
        return Advice()
    # Where the rule does not repeat the error, the error says when the rule applies.
    inferred = [c for f in findings if not f.stated for c in f.cases if c.fault.template]
    if re.search("as (?:True|False|true|false) ", text):
        inferred = cases
    if cases[0].attempt.form == "python":
        text = re.sub(r"` as (true|false)\b", lambda m: f"={m[1].title()}`", text, flags=re.I)
    if (path, ABSENT) not in rules and (more := demand(cases, text)):
        text, inferred = f"{text}: it {more}", []
        if (
            (path, REQUIRED) not in rules
            and set(words_of(more)) & {"lowercase", "uppercase", "capitals"}
            and len(rules) == 1
        ):
            text = f"{_shown(path)} {more}"
    code = f" (error {code_of(cases)})" if code_of(cases) else ""
    return Advice(f"In {name}, {text}{aside(inferred) if inferred else code}.", f"calling {name}")


def _wanted(
    path: str, rules: set[tuple[str, Trait]], cases: Sequence[Case], working: Sequence[Use]
) -> str:
    traits = {rule for _, rule in rules} - {REQUIRED}
    items = f"{path}[]"
    if lists := [rule for rule in traits if rule.kind == "one_of"]:
        choices = max(lists, key=lambda rule: (len(rule.terms), rule))
        traits = {rule for rule in traits if rule.kind != "one_of" or rule == choices}
        sent = {v for c in cases for p in (path, items) for v in c.attempt.values.get(p, ())}
        for case, change in (("lower", str.lower), ("upper", str.upper)):
            miscased = any(isinstance(v, str) and change(v) in choices.terms for v in sent)
            if miscased and all(change(term) == term for term in choices.terms):
                traits.add(trait("case", case))
    top = min((float(rule.term) for rule in traits if rule.kind == "max"), default=0)
    if 0 < top < 100 and any(path in case.attempt.percentages for case in cases):
        scale = (
            f"on a scale up to {top:g}, not as a percentage: divide a percentage by {100 / top:g}"
        )
        traits = {rule for rule in traits if rule.kind != "max"} | {trait("said", scale)}
    if trait("type", "integer") in traits:
        traits.discard(trait("type", "number"))
    ordered = sorted(traits, key=lambda t: ((*_FIRST, t.kind).index(t.kind), t))
    how = ", ".join(map(phrase, ordered))
    others = sorted({p for p, _ in rules} - {path, items})
    subject = " and ".join(map(_shown, [path, *others]))
    examples = working or [case.attempt for case in cases]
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
    optional = sum(attempt.keeps(path, REQUIRED) is False for attempt in working) * 5 > len(working)
    text = f"{'pass' if optional else 'always pass'} {subject} {how}".strip()
    if wrong := _mistaken(path, cases, working):
        return f"{text}; it is not called `{wrong}`"
    return text


def _mistaken(path: str, cases: Sequence[Case], working: Sequence[Use]) -> str:
    """The name that failing calls use in place of a required one."""
    right = {p for attempt in working for p in attempt.values}
    marks = {
        mark for a in working for value in a.values.get(path, ()) for mark in _marks(path, value)
    }
    parent = path.rpartition(".")[0]
    strange = Counter(
        leaf(p)
        for case in cases
        for p, held in case.attempt.values.items()
        if p not in right and p.rpartition(".")[0] == parent and re.fullmatch(r"[\w.\[\]-]*\w", p)
        if marks & _marks(p, held[0])
        or (case.attempt.fix and case.attempt.fix.values.get(path) == held)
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
        for attempt in (case.attempt for case in cases)
        if attempt.fix
        for other, held in attempt.fix.values.items()
        if other not in attempt.values and held == attempt.values.get(path)
    )
    takes = sorted(rule.terms for rule in traits if rule.kind == "takes")
    if moved:
        return f"pass {_shown(moved.most_common(1)[0][0])}, not {_shown(path)}"
    if takes:
        return f"do not pass {_shown(path)}; it takes only {', '.join(f'`{n}`' for n in takes[0])}"
    given = {p for case in cases for p in case.attempt.values}
    usual = sorted(
        {p for a in working for p in a.values if all(p in b.values for b in working)} - given
    )
    if len(usual) == 1:
        return f"pass {_shown(usual[0])}, not {_shown(path)}"
    return f"do not pass {_shown(path)}"


def _first(findings: Sequence[Finding], cases: list[Case], survey: Survey) -> Advice:
    first = findings[0].key[1]
    main = max(findings, key=lambda finding: len(finding.cases))
    detail = ""
    if main.trait == REQUIRED:
        detail = f", and pass {_shown(main.path)} from its result"
    elif main.path and not main.path.startswith(POSITIONAL):
        detail = f", for the same {_shown(main.path)}"
    tools = _tools(cases)
    return Advice(
        f"Call {first} before {tools}{detail}{aside(cases)}.", f"calling {tools}", also=(first,)
    )


def _no_tool(findings: Sequence[Finding], cases: list[Case], survey: Survey) -> Advice:
    name = findings[0].key[1]
    if runs_in(cases) < 2:
        return Advice()
    instead = Counter(sorted(case.attempt.fix.name for case in cases if case.attempt.fix))
    near = [other for other, count in instead.most_common(1) if count > 1]
    if cases[0].attempt.form == "shell" and "not found" in cases[0].fault.text:
        program = cases[0].attempt.tool
        order = f"Run {near[0].split()[0]}, not" if near else "Do not run"
        text = f'{order} {program}: it is not installed (error: "command not found").'
        return Advice(text, f"running {program}", also=tuple(near))
    last = name.rpartition(".")[2]
    known = sorted({*survey.working, *survey.documented} - {name})
    near = near or [other for other in known if other.rpartition(".")[2] == last]
    if not near:
        space = name.removesuffix(last)
        names = [other.removeprefix(space) for other in known if other.startswith(space)]
        names = [other for other in names if only_reads(other) == only_reads(last)]
        near = [space + other for other in get_close_matches(last, names, 1, 0.65)]
    if len(near) == 1:
        job = " ".join(words_of(last))
        text = f"To {job}, call {near[0]}, by exactly that name."
        if cases[0].attempt.form != "python":
            text = f"Call {near[0]}, not {name}, which does not exist."
        return Advice(text, f"you need to {job}", also=(near[0],))
    if cases[0].attempt.form == "python":
        # A small model would copy the invented name from the advice.
        text = "Call only functions that are documented, by their exact names; never guess one."
        return Advice(text, "choosing a function")
    return Advice(f"Do not call {name}: it does not exist.", f"calling {name}")


def _by_position(findings: Sequence[Finding], cases: list[Case], survey: Survey) -> Advice:
    # A habit shown with many tools is general, and a list of them would draw a model to those.
    tools = _tools(cases) if len({case.attempt.name for case in cases}) < 3 else "a function"
    text = f"Pass every argument of {tools} by keyword (name=value), never by position."
    return Advice(text, f"calling {tools}", general=tools == "a function")


def _refusal(findings: Sequence[Finding], cases: list[Case], survey: Survey) -> Advice:
    main = max(findings, key=lambda finding: len(finding.cases)).cases
    refusal = refusal_of(wording_of(main))
    tools = _tools(cases)
    repeated = spread(case for case in cases if case.attempt.repeats)
    futile = repeated >= 2 and repeated * 2 >= spread(cases)
    if futile and refusal.key[0] == "other" and quote(cases):
        text = (
            f"Do not repeat a call to {tools} that failed with {quote(cases)}: the same call "
            "fails again. Change it, or take another way."
        )
        return Advice(text, f"{tools} has failed", "optimisation", forbids_repeats=True)
    rare = spread(cases) < refusal.scenarios or (
        runs_in(cases) < 2 and " must " not in refusal.advice
    )
    # Unread words are worth quoting only where they are about this call, not about its luck.
    luck = refusal.key[0] == "other" and 4 * sum(case.blameless for case in cases) >= len(cases)
    if not refusal.advice or rare or luck:
        return Advice()
    text = refusal.advice.replace("{tools}", tools).replace("{error}", quote(main))
    path = _concerned(main)
    working = survey.worked(main[0].attempt.name)
    if path and (source := source_of(working, path, 0.85)):
        text = text.replace(", check that", f", check in the result of {source} that")
    notes = [f"argument `{path}`"] if path and not (refusal.quoted and path in text) else []
    if not refusal.quoted:
        notes.append(f"error: {quote(main)}")
    text += f" ({'; '.join(notes)})." if notes else "."
    if futile:
        text += " Do not repeat the refused call unchanged."
    return Advice(text, f"calling {tools}", "recovery", forbids_repeats=futile)


def _concerned(cases: Sequence[Case]) -> str:
    """The argument whose name, or whose value's kind, shares most words with the error."""
    scores: Counter[str] = Counter()
    for case in cases:
        attempt, fault = case.attempt, case.fault
        said = {word.rstrip("s") for word in words_of(fault.template) if len(word) > 3}
        for path, held in attempt.values.items():
            kinds = " ".join(v for v in held if isinstance(v, str) and "_" in v)
            words = {word.rstrip("s") for word in words_of(path)} - set(words_of(attempt.name))
            words |= set(words_of(kinds))
            scores[path] += 2 * len(words & said) + (path == fault.argument)
    path, score = max(sorted(scores.items()), key=lambda item: item[1], default=("", 0))
    return path if score >= len(cases) and not path.startswith(POSITIONAL) else ""
