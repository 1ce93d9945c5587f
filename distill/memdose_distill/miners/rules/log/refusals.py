"""Errors that carry no flag, known by how the agent reacted to them."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from memdose_distill.miners.rules.log.faults import names_someone
from memdose_distill.miners.rules.log.records import Use, scenarios
from memdose_distill.tool_calls.effects import only_reads
from memdose_distill.tool_calls.templates import mask

_LONGEST = 300
_SOON = 4
"""A retry comes within this many calls."""
_NEGATIVE = re.compile(
    r"\b(?:not|no|cannot|invalid|missing|unknown|unable|insufficient|denied|must|already|failed)\b"
    r"|n't\b",
    re.I,
)
_FOUND_NOTHING = re.compile(
    r"(?i)\b(?:no|0|…) (?:\w+ ){0,3}(?:found|results?|match\w*)\b|^no \w+s\.?$"
)


def kind_of(text: str, parsed: Any, sent: Collection[str]) -> str:
    """The same for results that differ only in their values. A message's is in quotation marks."""
    if isinstance(parsed, list):
        return "list" if parsed else "empty"
    if isinstance(parsed, dict):
        said = [value for value in parsed.values() if isinstance(value, str) and " " in value]
        flat = not any(isinstance(value, list | dict) for value in parsed.values())
        worded = len(said) == 1 and (_NEGATIVE.search(said[0]) or said[0].count(" ") > 3)
        if len(parsed) > 3 or not flat or not worded:
            return "record" if parsed else "empty"
        parsed = said[0]
    text = (parsed if isinstance(parsed, str) else text).strip()
    if len(text) > _LONGEST or text[:1] in ("{", "[", "("):
        return "text"
    template = mask(text, [value for value in sent if len(value) > 1])
    return f'"{template}"' if any(map(str.isalpha, template)) else "value"


def is_message(kind: str) -> bool:
    return kind.startswith('"') and (" " in kind or not kind.isascii() or "_" in kind)


def mark_refusals(by_tool: Mapping[str, Sequence[Use]]) -> None:
    """Sets `status` or `empty` on the calls whose result is a refusal, or found nothing."""
    kinds: dict[str, dict[str, list[Use]]] = defaultdict(lambda: defaultdict(list))
    for name, uses in by_tool.items():
        for use in uses:
            if use.result and not use.built_in:  # a harness flags its own tools' errors
                kinds[name][use.result].append(use)
    usual = {name: _usual(found) for name, found in kinds.items()}
    refusals = set()
    for name, found in kinds.items():
        for kind, uses in found.items():
            if kind == "empty" or (only_reads(name) and _FOUND_NOTHING.search(kind.strip('"'))):
                for use in uses:
                    use.empty = only_reads(name)
            elif kind != usual[name] and is_message(kind) and _refuses(uses, usual[name], found):
                refusals.add(kind)
    for name, found in kinds.items():  # one tool's refusal is no success in another
        for kind in refusals & found.keys() - {usual[name]}:
            for use in found[kind]:
                use.status = "worked" if use.empty else "failed"


def _usual(kinds: Mapping[str, Sequence[Use]]) -> str:
    """What the tool says when it works: the result that agents most often leave it at."""
    settled = {
        kind: len({use.trace.run for use in uses if not _retry(use)})
        for kind, uses in kinds.items()
        if kind != "empty" and not _NEGATIVE.search(kind)
    }
    return max(settled, key=lambda kind: (settled[kind], not is_message(kind), kind), default="")


def _refuses(uses: Sequence[Use], usual: str, kinds: Mapping[str, Sequence[Use]]) -> bool:
    kind = uses[0].result
    mended = [use for use in uses if (fix := _ending(use)) and fix.result == usual]
    mended = [use for use in mended if not _polled(use)]
    if _NEGATIVE.search(kind):
        # "Saved, no changes needed" is negative too, but runs leave it at that, and pass.
        accepted = [use for use in uses if use.trace.success and not _retry(use)]
        if scenarios(accepted) > 1 and 2 * len(accepted) > len(uses):
            return False
        # Its words propose it. A look-up may well answer in the negative, so there the agent has
        # to have tried again, or the tool's real answers have to be data and not words.
        return not only_reads(uses[0].name) or bool(mended) or usual in ("list", "record", "")
    mended = [use for use in mended if (fix := _ending(use)) and _same_request(use, fix)]
    back = Counter(retry.result for use in kinds.get(usual, ()) if (retry := _retry(use)))[kind]
    return scenarios(mended) >= 2 and len(mended) >= max(3 * back, len(uses) / 4)


def _same_request(one: Use, other: Use) -> bool:
    """Whether a call is another try at the same thing, and not the next item of the work."""

    def gist(use: Use, path: str) -> str:
        return re.sub(r"[\W_]", "", str(use.values.get(path, ""))).lower()

    paths = {*one.values, *other.values}
    changed = {re.split(r"[.[]", p)[0] for p in paths if gist(one, p) != gist(other, p)}
    return len(changed) < 2 and not any(map(names_someone, changed))


def _retry(use: Use) -> Use | None:
    later = use.trace.uses[use.index + 1 : use.index + 1 + _SOON]
    return next((other for other in later if other.name == use.name), None)


def _ending(use: Use) -> Use | None:
    """The first retry with another kind of result."""
    retry = _retry(use)
    for _ in range(_SOON):
        if retry and retry.result == use.result:
            retry = _retry(retry)
    return retry


def _polled(use: Use) -> bool:
    """Nothing was changed or done before the answer changed, as when a job is still running."""
    ending = _ending(use)
    since = use.trace.uses[use.index : ending.index + 1] if ending else ()
    changes = (other for other in since if other.signature != use.signature)
    return all(other.name != use.name and only_reads(other.name) for other in changes)
