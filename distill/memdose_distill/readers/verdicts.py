"""From what a log says about a run to passed, failed or unknown."""

import math
import re
import unicodedata
from typing import Any

from memdose_distill.readers.draft import Draft
from memdose_distill.readers.fields import BadRecord, dig
from memdose_distill.readers.options import ReadOptions, ReadReport

VERDICTS = (
    "success",
    "passed",
    "resolved",
    "solved",
    "correct",
    "is_correct",
    "pass",
    "outcome",
    "outcome_match",
)
NUMBERS = ("reward", "score")
_PASSED = {"true", "pass", "passed", "success", "succeeded", "successful", "yes", "y", "t", "ok"}
_PASSED |= {"correct", "c", "resolved", "solved", "✓", "✔", "✅", "wahr", "vrai", "verdadero"}
_FAILED = {"false", "fail", "failed", "failure", "unsuccessful", "no", "n", "f", "incorrect", "i"}
_FAILED |= {"wrong", "unresolved", "unsolved", "✗", "✘", "❌", "falsch", "faux", "falso"}
# These say that the run ended, or that its grader did not: neither is a result.
_UNKNOWN = {"", "unknown", "none", "null", "nan", "n/a", "#n/a", "na", "-", "?", "pending"}
_UNKNOWN |= {
    "submitted",
    "finished",
    "completed",
    "complete",
    "done",
    "skipped",
    "error",
    "timeout",
}
_NUMBER = re.compile(r"([-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?) ?(%?)")


def value_of(given: Any) -> bool | float | None:
    """A verdict, a score, or `None` for no result, however it was spelled."""
    if given is None or isinstance(given, bool):
        return given
    if isinstance(given, int | float):
        return float(given) if abs(given) < 1e300 else None
    word = unicodedata.normalize("NFKC", given) if isinstance(given, str) else "{}"
    word = word.strip().lstrip("'").rstrip(".").lower().replace("\u2212", "-")
    if word in _PASSED or word in _FAILED:
        return word in _PASSED
    if word in _UNKNOWN:
        return None
    if not (number := _NUMBER.fullmatch(word)):
        raise BadRecord(f"the outcome {str(given)[:40]!r} is not a pass, a failure or a number")
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", number[1]) and number[1] != "1,000":
        raise BadRecord(f"the comma in {given!r} may mark decimals or thousands; use a point")
    value = float(number[1].replace(",", ".")) / (100 if number[2] else 1)
    return value if math.isfinite(value) else None


def passes(value: bool | float | None, threshold: float | None, report: ReadReport) -> bool | None:
    if value is None or isinstance(value, bool):
        return value
    if threshold is not None:
        return value >= threshold
    if abs(value - 1) <= 1e-6:
        return True
    if not 0 <= value < 1:
        report.note("Scores outside 0 to 1 were left unknown. Give the pass mark with --threshold.")
        return None
    if value:
        report.note("Scores between 0 and 1 counted as failures. --threshold sets the pass mark.")
    return False


def named_score(draft: Draft, name: str) -> Any:
    """A score by its name, or any field of the record by its dotted path."""
    found = draft.scores.get(name)
    return dig(draft.fields, *name.split(".")) if found is None else found


def judge(
    draft: Draft, options: ReadOptions, report: ReadReport
) -> tuple[bool | None, float | None]:
    """A run's success and score."""
    if options.score and (found := named_score(draft, options.score)) is not None:
        value = value_of(found)
        return passes(value, options.threshold, report), None if isinstance(value, bool) else value
    name = draft.verdict
    if options.score and not options.outcomes:
        return None, None
    if not name and len(draft.scores) == 1 and options.threshold is not None:
        name = next(iter(draft.scores))
    if not name:
        if draft.scores and not options.outcomes:
            names = ", ".join(sorted(draft.scores)[:8])
            report.note(f"No score is known to be the outcome ({names}). Pick one with --score.")
        return None, None
    value = value_of(draft.scores.get(name))
    score = value
    if name in VERDICTS:
        beside = [draft.scores[n] for n in reversed(NUMBERS) if draft.scores.get(n) is not None]
        score = as_number(beside[0]) if beside else None
        if value in (0, 1):
            value = bool(value)
        if options.threshold is not None and score is not None:
            value = score
    return passes(value, options.threshold, report), None if isinstance(score, bool) else score


def as_number(given: Any) -> float | None:
    """For a value that does not decide the outcome, and so may be nonsense without harm."""
    try:
        value = value_of(given)
    except BadRecord:
        return None
    return None if value is None else float(value)
