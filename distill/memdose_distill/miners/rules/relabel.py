"""What one call cannot show and a whole log can: errors with no flag, and operands of commands."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from memdose_distill.miners.rules import limits
from memdose_distill.miners.rules.constraints import Values
from memdose_distill.miners.rules.index import IndexedCall, count_runs, count_scenarios
from memdose_distill.miners.rules.parsed_errors import is_identity
from memdose_distill.tool_calls.error_text import mask
from memdose_distill.tool_calls.records import POSITIONAL
from memdose_distill.tool_calls.shell import VERBS

_NEGATIVE = re.compile(
    r"\b(?:not|no|cannot|invalid|missing|unknown|unable|insufficient|denied|must|already|failed)\b"
    r"|n't\b",
    re.I,
)
_FOUND_NOTHING = re.compile(
    r"(?i)\b(?:no|0|…) (?:\w+ ){0,3}(?:found|results?|match\w*)\b|^no \w+s\.?$"
)

_ByKind = Mapping[str, Sequence[IndexedCall]]


def result_kind(text: str, parsed: Any, values: Values) -> str:
    """Return what results that differ only in their values have in common.

    That is `list`, `record`, `empty`, `text` or `value`, or a short message's template in quotes.

    Args:
        text: The result.
        parsed: The same as JSON, or None if it is not JSON.
        values: The call's own values, which a message may repeat.
    """
    if isinstance(parsed, list):
        return "list" if parsed else "empty"
    if isinstance(parsed, dict):
        said = [value for value in parsed.values() if isinstance(value, str) and " " in value]
        flat = not any(isinstance(value, list | dict) for value in parsed.values())
        sentence = len(said) == 1 and (_NEGATIVE.search(said[0]) or said[0].count(" ") > 3)
        if len(parsed) > limits.MAX_MESSAGE_FIELDS or not flat or not sentence:
            return "record" if parsed else "empty"
        parsed = said[0]
    text = (parsed if isinstance(parsed, str) else text).strip()
    if len(text) > limits.MAX_MESSAGE_LENGTH or text[:1] in ("{", "[", "("):
        return "text"
    sent = [v for each in values.values() for v in each if isinstance(v, str) and len(v) > 1]
    template = mask(text, sent)
    return f'"{template}"' if any(map(str.isalpha, template)) else "value"


def is_message(kind: str) -> bool:
    return kind.startswith('"') and (" " in kind or not kind.isascii() or "_" in kind)


def mark_silent_errors(by_tool: Mapping[str, Sequence[IndexedCall]]) -> None:
    """Set `status` on the calls whose result is a refusal, and `empty` where nothing was found."""
    errors = set()
    unusual: list[tuple[str, Sequence[IndexedCall]]] = []
    for calls in by_tool.values():
        by_kind = defaultdict(list)
        for call in calls:
            if call.result_kind and not call.built_in:  # a harness flags its own tools' errors
                by_kind[call.result_kind].append(call)
        usual = _usual_kind(by_kind) if any(map(is_message, by_kind)) else ""
        for kind, alike in by_kind.items():
            if kind == "empty" or (calls[0].reads and _FOUND_NOTHING.search(kind.strip('"'))):
                for call in alike:
                    call.empty = call.reads
            elif kind != usual and is_message(kind):
                unusual.append((kind, alike))
                if _is_error(alike, usual, by_kind):
                    errors.add(kind)
    for kind, calls in unusual:
        for call in calls if kind in errors else ():  # one tool's error is no success in another
            call.status = "failed"


def _usual_kind(by_kind: _ByKind) -> str:
    """Return what the tool says when it works: the result that agents most often do not retry."""
    accepted = {
        kind: count_runs(call for call in calls if not _retry(call))
        for kind, calls in by_kind.items()
        if kind != "empty" and not _NEGATIVE.search(kind)
    }
    return max(accepted, key=lambda kind: (accepted[kind], not is_message(kind), kind), default="")


def _is_error(calls: Sequence[IndexedCall], usual: str, by_kind: _ByKind) -> bool:
    """Decide from how agents reacted whether these calls, with one kind of result, failed."""
    kind = calls[0].result_kind
    fixed = [
        (call, fix)
        for call in calls
        if (fix := _last_retry(call)) and fix.result_kind == usual and not _polled(call, fix)
    ]
    if _NEGATIVE.search(kind):
        # "Saved, no changes needed" is negative too, but runs leave it at that, and pass.
        accepted = [call for call in calls if call.run.success and not _retry(call)]
        if count_scenarios(accepted) >= limits.MIN_SCENARIOS and 2 * len(accepted) > len(calls):
            return False
        # A look-up may well answer in the negative. There the agent must have tried again, or the
        # tool's real answers must be data and not words.
        return not calls[0].reads or bool(fixed) or usual in ("list", "record", "")
    retried = [call for call, fix in fixed if _same_request(call, fix)]
    retries_of_usual = filter(None, map(_retry, by_kind.get(usual, ())))
    other_way = sum(retry.result_kind == kind for retry in retries_of_usual)
    needed = max(limits.MIN_FIX_RATIO * other_way, limits.MIN_RETRIED_SHARE * len(calls))
    return count_scenarios(retried) >= limits.MIN_SCENARIOS and len(retried) >= needed


def _same_request(one: IndexedCall, other: IndexedCall) -> bool:
    """Say whether a call is another try at the same thing, and not the next item of the work."""
    paths = {*one.values, *other.values}
    changed = {re.split(r"[.[]", p)[0] for p in paths if one.letters(p) != other.letters(p)}
    return len(changed) < 2 and not any(map(is_identity, changed))


def _retry(call: IndexedCall) -> IndexedCall | None:
    later = call.run.calls[call.position + 1 : call.position + 1 + limits.RETRY_WINDOW]
    return next((other for other in later if other.name == call.name), None)


def _last_retry(call: IndexedCall) -> IndexedCall | None:
    """Return the first retry with another kind of result."""
    retry = _retry(call)
    for _ in range(limits.RETRY_WINDOW):
        if retry and retry.result_kind == call.result_kind:
            retry = _retry(retry)
    return retry


def _polled(call: IndexedCall, last: IndexedCall) -> bool:
    """Say whether the result changed with nothing done, as when a job was still running."""
    since = call.run.calls[call.position : last.position + 1]
    others = (other for other in since if other.signature != call.signature)
    return all(other.name != call.name and other.reads for other in others)


def mark_operands(calls: Iterable[IndexedCall]) -> None:
    """Where the word after a program is a task's operand (`deploy billing`), make it an argument.

    One command line cannot tell an operand from a subcommand, but several scenarios can.
    """
    by_program = defaultdict(list)
    for call in calls:
        if call.name != call.tool:
            by_program[call.tool].append(call)
    for own in filter(_are_operands, by_program.values()):
        for call in own:
            words = enumerate(call.name.split()[1:], 1)
            call.values = {**{f"{POSITIONAL}{n}": [word] for n, word in words}, **call.values}
            call.name = call.tool


def _are_operands(calls: Sequence[IndexedCall]) -> bool:
    first_words = [(call, call.name.split()[1]) for call in calls]
    words, scenarios = {word for _, word in first_words}, count_scenarios(calls)
    if min(len(words), scenarios) < limits.MIN_SCENARIOS_UNSTATED:
        return False
    # A subcommand is a verb, is followed by what it acts on, and has options of its own.
    if any(map(VERBS.fullmatch, words)) or any(f"{POSITIONAL}1" in c.values for c in calls):
        return False
    options = Counter(name for name, _ in {(n, w) for call, w in first_words for n in call.values})
    same_options = 2 * max(options.values(), default=len(words)) > len(words)
    pairs = {(call.run.scenario, word) for call, word in first_words}
    one_each = len(pairs) <= limits.MAX_OPERANDS_PER_SCENARIO * scenarios
    requested = all(word in call.turn.text for call, word in first_words)
    return same_options and one_each and (requested or 2 * len(words) > scenarios)
