"""The things that may be what got an agent past one failure."""

from typing import NamedTuple

from memdose_distill.miners.rules.errors.survey import differences
from memdose_distill.miners.rules.log.faults import names_someone
from memdose_distill.miners.rules.log.records import Use
from memdose_distill.miners.rules.log.traits import Bulk, spelled
from memdose_distill.tool_calls.effects import only_reads
from memdose_dosing.words import content_words

_EDITING = content_words("edit write patch replace sed")


class Way(NamedTuple):
    kind: str
    """An `option` added, a `step` taken before a retry, or another call `instead`."""
    name: str
    detail: str = ""
    """The option's value, or the words that the other command adds."""


def ways_past(failure: Use) -> dict[Way, Use]:
    """Each with the call that shows it."""
    fix = failure.fix
    changes = [use for use in failure.between if not (only_reads(use.name) or edits(use))]
    if fix and fix.signature == failure.signature:
        if not any(fault.kind == "output" for fault in failure.faults):
            steps = changes or [use for use in failure.between if not edits(use)]
        else:  # the task's own code failed, which an edit is far likelier to have mended
            steps = [] if any(map(edits, failure.between)) else changes
        return {Way("step", use.name): use for use in steps}
    if fix and fix.form != "shell":
        return {} if changes else dict.fromkeys(_options(failure, fix), fix)
    looks = [use for use in failure.between if only_reads(use.name)][:3]
    for use in [*(looks if only_reads(failure.name) else changes[:3]), *filter(None, [fix])]:
        if use.worked and failure.trace.success is not False and _same_job(failure, use):
            added = " ".join(_added(failure, use))
            if added or use.tool != failure.tool:
                return {Way("instead", use.tool, added): use}
    return {}


def edits(use: Use) -> bool:
    """It carries text that the agent wrote."""
    values = [value for held in use.values.values() for value in held]
    long = any(isinstance(value, Bulk) and value.type == "string" for value in values)
    lines = any(isinstance(value, str) and "\n" in value for value in values)
    return long or lines or not _EDITING.isdisjoint(content_words(use.name))


def _options(failure: Use, fix: Use) -> list[Way]:
    return [
        Way("option", path, spelled(value))
        for path in differences(failure, fix) & fix.values.keys()
        if type(value := fix.values[path][0]) in (str, int, bool) and not names_someone(path)
        if path not in failure.values or isinstance(value, bool)
    ]


def _added(failure: Use, other: Use) -> list[str]:
    """Its program, subcommand, variables and options, where the failed command lacked them."""
    named = {*other.name.split(), *other.words[:1]}
    new = [word for word in other.words if word not in failure.words]
    return [word for word in new if word in named or word[:1] == "-" or "=" in word]


def _same_job(failure: Use, other: Use) -> bool:
    if other.form != failure.form:
        return False
    if failure.form == "shell":
        operands = [word for word in failure.words[len(failure.name.split()) :] if word[:1] != "-"]
        if operands:
            return all(word in other.words for word in operands)
        job = content_words(failure.name.split()[-1])
        return bool(job) and job <= content_words(" ".join(other.words))
    given = {str(value) for held in failure.values.values() for value in held}
    taken = {str(value) for held in other.values.values() for value in held}
    return bool(given) and given <= taken
