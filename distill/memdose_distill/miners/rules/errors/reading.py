"""What the English of an error suggests: a rule, a state of things, an outage, or an order."""

import re
from collections.abc import Sequence

from memdose_distill.miners.rules.errors.survey import Case
from memdose_distill.miners.rules.log.faults import NOT_FOUND
from memdose_dosing.words import content_words

_STATE = re.compile(r"\b(?:not (?!valid|provided|recogni|implemented)|insufficient|already)", re.I)
_RULING = re.compile(
    r"\b(?:must|should|only|(?:needs?|has|have) to|required?s?|not (?:allowed|permitted|supported)"
    r"|(?:cannot|can't|may not) be)\b"
    r"|(?:^|[.;:] )(?:you )?(?:cannot|can't) "
    r"(?![^.]*…: |find|access|open|read|parse|connect|process|import|load)"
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


def names_a_state(error: str) -> bool:
    """It says what is not as the call needs it, as in "not enough seats" or "already booked"."""
    return bool(_STATE.search(error)) and not (NOT_FOUND.search(error) or sounds_passing(error))


def sounds_passing(error: str) -> bool:
    """Its words suggest an outage. That counts only where the agent's retries show nothing."""
    return bool(_TRANSIENT.search(error))


def is_an_order(sentence: str, cases: Sequence[Case]) -> bool:
    """It tells the agent how to behave, and not how to make this call."""
    arguments = {word for case in cases for path in case.use.values for word in content_words(path)}
    arguments -= content_words("user customer id")
    subject = content_words(CONDUCT.split(sentence)[0])
    return bool(CONDUCT.search(sentence)) and arguments.isdisjoint(subject)
