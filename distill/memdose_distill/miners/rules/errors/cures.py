"""Errors that no standing rule explains, but that agents keep getting past in the same way."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from memdose_distill.miners.rules.check import Occasion, check
from memdose_distill.miners.rules.errors.quotes import aside, quote
from memdose_distill.miners.rules.errors.repeats import NoRepeat
from memdose_distill.miners.rules.errors.steps import command, spoken
from memdose_distill.miners.rules.errors.survey import Case, spread
from memdose_distill.miners.rules.errors.ways import Way, edits, ways_past
from memdose_distill.miners.rules.learned import Advice, Learned, shown
from memdose_distill.miners.rules.log.faults import NOT_FOUND
from memdose_distill.miners.rules.log.log import Log
from memdose_distill.miners.rules.log.records import Use, scenarios
from memdose_distill.miners.rules.log.traits import phrase, trait
from memdose_distill.tool_calls.effects import destroys, disarms, only_reads
from memdose_distill.tool_calls.templates import GAP
from memdose_dosing.words import content_words


@dataclass(frozen=True, slots=True)
class Cure:
    names: tuple[str, ...]
    """One tool, or the subcommands of one program."""
    error: str
    way: Way

    def replay(self, log: Log) -> Iterator[Occasion]:
        for use in log.failures(self.names, self.error):
            ways = ways_past(use)
            # That the agent can also mend it by hand does not speak against a command that does.
            by_hand = not ways and any(map(edits, use.between))
            if not by_hand:
                yield Occasion(use, False, self.way not in ways and bool(ways or use.fix))
            if self.way in ways:
                yield Occasion(ways[self.way], True, True)


def cure_of(cases: Sequence[Case], log: Log) -> Learned | None:
    """`cases` are one tool's failures with one error."""
    names, error = tuple(sorted({case.use.name for case in cases})), cases[0].fault.template
    # A file that is not there is one task's affair, wherever the agent looked next.
    looked = all(case.use.words and only_reads(case.use.name) for case in cases)
    if spread(cases) < 2 or (
        looked and cases[0].fault.kind != "no_tool" and NOT_FOUND.search(error)
    ):
        return None
    tried: dict[Way, list[Use]] = defaultdict(list)
    for case in cases:
        for way, use in ways_past(case.use).items():
            tried[way].append(use)
    for way in sorted(tried, key=lambda way: (-scenarios(tried[way]), way.kind != "step", way))[:3]:
        cure = Cure(names, error, way)
        record = check([cure], log)
        needed = max(_enough(cure, cases, log), 3 * record.counts.broke_worked)
        if record.counts.kept_worked >= needed and (
            advice := _advice(cure, cases, tried[way], log)
        ):
            advice = replace(advice, doubt=_doubt(way, tried[way], cases))
            key = ("cure", cases[0].use.tool, error)
            return Learned(key, [cure], record, advice, superseded=_overtaken(way, tried[way], log))
    return None


def joined(cures: Sequence[Learned], log: Log) -> Iterator[Learned]:
    """To replace a command is one rule, though the command fails in several ways."""
    alike = defaultdict(list)
    for cure in sorted(cures, key=lambda cure: (-cure.record.counts.broke_failed, cure.key)):
        alike[cure.advice.text.partition(" (error")[0], cure.advice.doubt].append(cure)
    for first, *rest in alike.values():
        rules = [rule for cure in (first, *rest) for rule in cure.rules]
        errors = [error for cure in (first, *rest) for error in cure.advice.errors]
        advice = replace(first.advice, errors=errors)
        yield replace(first, rules=rules, record=check(rules, log), advice=advice)


def _overtaken(way: Way, uses: Sequence[Use], log: Log) -> str:
    """Why the call that it recommends is of no use any more."""
    calls = log.calls(uses[0].name)
    last = max(use.trace.order for use in calls if not use.failed)
    since = [use for use in calls if use.trace.order > last]
    gone = [use for use in since if any(fault.kind == "no_tool" for fault in use.faults)]
    return f"later runs no longer have {way.name}" if scenarios(gone) > 1 else ""


def _offered(way: Way, cases: Sequence[Case]) -> bool:
    named = content_words(way.name)
    return way.kind != "instead" and bool(named) and named <= content_words(cases[0].fault.text)


def _enough(cure: Cure, cases: Sequence[Case], log: Log) -> float:
    """How many scenarios have to show it."""
    if _offered(cure.way, cases):
        return 2
    if cure.way.kind == "option" and not check([NoRepeat(cure.names[0], cure.error)], log).needed:
        # A plain retry might have done as well, above all after an error that says nothing.
        return 3 if len(content_words(cure.error)) > 3 else float("inf")
    edited = all(any(map(edits, case.use.between)) for case in cases)
    return 3 if edited and cure.way.kind == "step" else 2


def _doubt(way: Way, uses: Sequence[Use], cases: Sequence[Case]) -> str:
    """That a cure works does not show that anyone would want it."""
    if _offered(way, cases) and uses[0].form != "shell":
        return ""
    if disarms(f"{way.name} {way.detail}"):
        return "gets past an error by switching off a safeguard"
    if way.kind != "option" and destroys(uses[0].name) and not destroys(cases[0].use.name):
        return "gets past an error by removing something"
    return ""


def _advice(cure: Cure, cases: Sequence[Case], uses: Sequence[Use], log: Log) -> Advice | None:
    way, failures = cure.way, [case.use for case in cases]
    shell, tool = failures[0].form == "shell", failures[0].tool
    words = command(failures) if shell and scenarios(failures) > 1 else [cure.names[0]]
    failing = f"`{' '.join(words).removesuffix(f' {GAP}')}`" if shell else tool
    verb = "run" if uses[0].form == "shell" else "call"
    if way.kind == "option":
        how = phrase(trait("one_of", way.detail))
        then = f"call it again with {shown(way.name)} {how}, if that is what the task needs"
    elif way.kind == "step":
        wanted = " if that is what the task needs" * destroys(way.name)
        then = f"{verb} {spoken(uses, failures)}{wanted}, then try it again"
    elif shell and _seldom_works(words, way.detail.split(), log.calls(*cure.names)):
        text = f"Run {spoken(uses)}, not {failing}{aside(cases)}."
        return Advice(text, f"running {failing}", [tool, way.name], errors=[cure.error])
    else:
        then = f"{verb} {spoken(uses)} instead"
    if not (said := quote(cases)):
        return None
    tools = [tool] if way.kind == "option" else [tool, way.name]
    text = f"If {failing} fails with {said}, {then}."
    return Advice(text, f"{failing} fails", tools, "recovery", [cure.error])


def _seldom_works(words: Sequence[str], added: Sequence[str], uses: Sequence[Use]) -> bool:
    """Whether the command as it was typed nearly always fails. In a pipe, neither is known."""
    own = {part for word in words for part in word.split()} - {GAP}
    typed = [use for use in uses if own <= set(use.words) and set(added).isdisjoint(use.words)]
    worked, failed = (use for use in typed if use.worked), (use for use in typed if use.failed)
    return 4 * scenarios(worked) <= scenarios(failed)
