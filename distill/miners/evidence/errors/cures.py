"""What got agents past an error that no standing rule explains: an option, a step, another call."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from distill.calls.effects import only_reads
from distill.calls.records import POSITIONAL
from distill.calls.templates import GAP
from distill.miners.evidence.check import Occasion, check
from distill.miners.evidence.errors.contrast import names_someone
from distill.miners.evidence.errors.quotes import aside, quote
from distill.miners.evidence.errors.repeats import NoRepeat
from distill.miners.evidence.errors.steps import command, spoken
from distill.miners.evidence.errors.survey import Case, differences
from distill.miners.evidence.learned import Advice, Learned, shown
from distill.miners.evidence.log.log import Log
from distill.miners.evidence.log.records import Use, scenarios
from distill.miners.evidence.log.traits import Bulk, phrase, spelled, trait
from dosing.words import content_words

_Way = tuple[str, str, str]
"""`option`, its name and its value; or `step` or `instead`, a tool, and what a command adds."""


@dataclass(frozen=True, slots=True)
class Cure:
    name: str
    error: str
    way: _Way

    def replay(self, log: Log) -> Iterator[Occasion]:
        for use in log.calls(self.name):
            if use.failed and any(fault.template == self.error for fault in use.faults):
                ways = _ways(use)
                yield Occasion(use, self.way in ways, bool(ways or use.fix))


def cure_of(cases: Sequence[Case], log: Log) -> Learned | None:
    """`cases` are one tool's failures with one error."""
    name, error = cases[0].use.name, cases[0].fault.template
    tried: dict[_Way, list[Use]] = defaultdict(list)
    for case in cases:
        for way, use in _ways(case.use).items():
            tried[way].append(use)
    for way in sorted(tried, key=lambda way: (-scenarios(tried[way]), way[0] != "step", way))[:3]:
        cure, uses = Cure(name, error, way), tried[way]
        record = check([cure], log)
        # One fix is enough only where the error itself offered it.
        offered = way[0] != "instead" and way[1].lstrip("-") in cases[0].fault.text
        enough = record.counts.kept_worked >= (1 if offered else 2)
        if way[0] == "option" and not offered:  # or a plain retry might have done as well
            enough &= check([NoRepeat(name, error)], log).needed
        if enough and record.counts.kept_worked >= 3 * record.counts.broke_worked:
            advice = _advice(cure, cases, uses, log)
            return Learned(("cure", name, error), [cure], record, advice, True) if advice else None
    return None


def _ways(failure: Use) -> dict[_Way, Use]:
    """Each thing that may be what got the agent past this failure, and the call that did it."""
    fix, ways = failure.fix, {}
    changes = [use for use in failure.between if not only_reads(use.name)]
    if any(map(_edits, changes)):
        return {}  # the task's own work may be what mended it
    if fix and fix.signature == failure.signature:
        if failure.faults and failure.faults[0].kind == "output":
            return {("step", use.name, ""): use for use in changes}
        return {("step", use.name, ""): use for use in changes or failure.between}
    if fix and not changes and fix.form != "shell":
        for path in differences(failure, fix) & fix.values.keys():
            value = fix.values[path][0]
            added = path not in failure.values or isinstance(value, bool)
            if added and type(value) in (str, int, bool) and not names_someone(path):
                ways["option", path, spelled(value)] = fix
        return ways
    for use in [*failure.between[:3], *filter(None, [fix])]:
        if _same_job(failure, use) and failure.trace.success is not False and use.worked:
            added_words = [word for word in use.words[:1] if word not in failure.words]
            added_words += [w for w in use.words[1:] if w[:1] == "-" and w not in failure.words]
            if use.name != failure.name or added_words:
                return {("instead", use.name, " ".join(added_words)): use}
    return {}


def _edits(use: Use) -> bool:
    """It carries text that the agent wrote."""
    values = (value for held in use.values.values() for value in held)
    written = (
        v for v in values if isinstance(v, str) or (isinstance(v, Bulk) and v.type == "string")
    )
    edits = not content_words(use.name).isdisjoint(content_words("edit write patch replace sed"))
    return edits or any(isinstance(v, Bulk) or "\n" in v for v in written)


def _same_job(failure: Use, other: Use) -> bool:
    if other.form != failure.form or only_reads(other.name) != only_reads(failure.name):
        return False
    if failure.form == "shell":
        operands = [word for word in failure.words[len(failure.name.split()) :] if word[:1] != "-"]
        job = content_words(failure.name.split()[-1])
        if operands and all(word in other.words for word in operands):
            return True
        return not operands and bool(job) and job <= content_words(" ".join(other.words))
    given, taken = (
        {str(v) for held in use.values.values() for v in held} for use in (failure, other)
    )
    return bool(given) and given <= taken and not failure.fix


def _advice(cure: Cure, cases: Sequence[Case], uses: Sequence[Use], log: Log) -> Advice | None:
    kind, other, value = cure.way
    failures = [case.use for case in cases]
    shell = failures[0].form == "shell"
    words = command(failures) if shell and scenarios(failures) > 1 else [cure.name]
    failing = f"`{' '.join(words).removesuffix(f' {GAP}')}`" if shell else cure.name
    verb = "run" if uses[0].form == "shell" else "call"
    if kind == "option":
        how = "" if other.startswith(POSITIONAL) else f" {phrase(trait('one_of', value))}"
        then = f"call it again with {shown(other)}{how}, if that is what the task needs"
    elif kind == "step":
        then = f"{verb} {spoken(uses)}, then try it again"
    elif shell and not _ever_worked(words, value.split(), log.calls(cure.name)):
        text = f"Run {spoken(uses)}, not {failing}{aside(cases)}."
        return Advice(text, f"running {failing}", [cure.name, other], errors=[cure.error])
    else:
        then = f"{verb} {spoken(uses)} instead"
    if not (said := quote(cases)):
        return None
    tools = [cure.name] if kind == "option" else [cure.name, other]
    text = f"If {failing} fails with {said}, {then}."
    return Advice(text, f"{failing} fails", tools, "recovery", [cure.error])


def _ever_worked(words: Sequence[str], added: Sequence[str], uses: Sequence[Use]) -> bool:
    own = {part for word in words for part in word.split()} - {GAP}
    return any(
        not use.failed and own <= set(use.words) and set(added).isdisjoint(use.words)
        for use in uses
    )
