"""What the English of an error suggests: a rule, a state of things, an outage, or an order."""

import re
from collections.abc import Sequence

from distill.calls.templates import GAP
from distill.miners.evidence.errors.survey import Case
from distill.miners.evidence.log.faults import NOT_FOUND
from dosing.words import content_words

_CLAUSE_END = re.compile(r"[;,(]|\. |\.$|: (?=.{0,12}$)")
_GAP = re.compile(rf"(?: (?:of|on|in|for|at|by|to|with)(?: id)?)? ?{GAP}|['\"`]")
_LACK = re.compile(r"(?:not enough|insufficient) (.+)")
_DENIAL = re.compile(
    r"(?:the |this |your )?(.+?) (?:(is|are|has|have|does|do) )?(not|already) "
    r"(?!valid|provided|recogni|implemented)(.+)"
)
_RULING = re.compile(
    r"\b(?:must|should|only|(?:needs?|has|have) to|required?s?|not (?:allowed|permitted|supported)"
    r"|(?:cannot|can't|may not) be)\b"
    r"|(?:^|[.;:] )(?:you )?(?:cannot|can't) "
    r"(?!find|access|open|read|parse|connect|process|import|load)"
    r"|(?:^|[.;:] )(?:please )?(?:use|provide|choose|specify)\b",
    re.I,
)
CONDUCT = re.compile(r"\b(?:always|never|the (?:user|customer))\b", re.I)
_TRANSIENT = re.compile(
    r"time.?out|timed out|temporar|again later|retry|rate.?limit|too many requests|unavailable"
    r"|overloaded|connection|\b(?:429|50[234])\b",
    re.I,
)


def states_a_rule(error: str) -> bool:
    return bool(_RULING.search(error)) and not (NOT_FOUND.search(error) or sounds_passing(error))


def sounds_passing(error: str) -> bool:
    """Its words suggest an outage. That counts only where the agent's retries show nothing."""
    return bool(_TRANSIENT.search(error))


def is_an_order(sentence: str, cases: Sequence[Case]) -> bool:
    """It tells the agent how to behave, and not how to make this call."""
    arguments = {word for case in cases for path in case.use.values for word in content_words(path)}
    arguments -= content_words("user customer id")
    subject = content_words(CONDUCT.split(sentence)[0])
    return bool(CONDUCT.search(sentence)) and arguments.isdisjoint(subject)


def turned(error: str) -> str:
    """What would have to be true instead: "the seat is not free" asks that "the seat is free"."""
    clause = _CLAUSE_END.split(error.rpartition(": ")[2] if len(error) > 90 else error)[0]
    clause = re.sub(rf"\b(on|in|for) (?!the |an? )([a-z ]+?) {GAP}", r"\1 the \2", clause)
    clause = _GAP.sub("", clause.rpartition(": ")[2]).strip(" .!").lower()
    if NOT_FOUND.search(error) or sounds_passing(error) or len(clause.split()) > 12:
        return ""
    if found := _LACK.fullmatch(clause):
        many = any(word.endswith("s") for word in found[1].split()[:2])
        return f"there {'are' if many else 'is'} enough {found[1]}"
    if not (found := _DENIAL.fullmatch(clause)) or found[1].split()[-1] in ("could", "can", "did"):
        return ""
    subject = found[1] if found[1] == "you" else f"the {found[1]}"
    verb = found[2] or "is"
    if found[3] == "not" and verb.startswith("do"):
        action, _, rest = found[4].partition(" ")
        ending = "es" if action.endswith(("s", "ch", "sh", "x")) else "s"
        action = action if verb == "do" else "has" if action == "have" else action + ending
        return f"{subject} {action} {rest}".strip()
    if found[3] == "not":
        return f"{subject} {verb} {found[4]}"
    if found[4].startswith("exists"):
        return f"{subject} does not exist already"
    return f"{subject} {verb} not already {found[4]}"
