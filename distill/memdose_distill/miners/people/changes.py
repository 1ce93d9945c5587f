"""Decide whether something that the owner said later ends one of their earlier rules."""

import re
from dataclasses import dataclass
from typing import Literal

from memdose_distill.miners.people.sentences import announces_change
from memdose_dosing.text import content_words

Effect = Literal["ends", "may end"]

STEM_LENGTH = 6
"""Letters of a word that are compared, so that "indentation" matches "indent"."""

_NEGATION = re.compile(r"\b(?:never|don't|dont|not|stop|avoid|instead of|rather than)\b")
_CLAUSE_END = re.compile(r"[,;] | - | but ")
_CONDITION = re.compile(r"\b(?:before|after|when|whenever|if|unless|without|because)\b")
_USED = re.compile(r"\b(use) (?:the |an? |\d+ )?(\S+)")
_MEANS = re.compile(r"\b(with|using|against|in|into|to|as|on|from|under|at) (?:the |an? )?(\S+)")
_LAST = re.compile(r"\w\s+\S+\s+()(\S+)\s*$")
_NUMBER = re.compile(r"\b\d+(?:\.\d+)*")
_REFERS = re.compile(r"(?i)\b(?:rule|instruction|said|told)\b")
_FRAME = re.compile(
    r"\b(?:in|for) this (?:repo|repository|project|codebase)|\b(?:going forward|in (?:the )?future"
    r"|from now on|now|ever|instead(?! of)|remember|make sure|every)\b"
)
"""Words that frame a rule, and are no part of its subject."""
_WITHDRAWING = re.compile(
    r"\b(?:forget|ignore|disregard|scratch|scrap|drop|mind|nevermind|take|back|said|told|earlier"
    r"|last|previous|rule|no longer|no|applies|apply|holds|any ?more|actually|again|allowed|ok|okay"
    r"|fine|may|instruction|changed|required|needed|necessary|cancell?ed|gone|obsolete)\b"
)


@dataclass(frozen=True, slots=True)
class Claim:
    """The words of a statement, sorted by what it says of them."""

    wanted: frozenset[str]
    """What it asks for, without its condition."""
    forbidden: frozenset[str]
    """What it forbids, without its condition."""
    condition: frozenset[str]
    marker: str
    """The word that introduces its choice: "with" in "indent with tabs". There may be none."""
    choice: frozenset[str]
    """The tool or value that it chooses: "tabs" in "indent with tabs"."""
    is_change: bool

    @property
    def words(self) -> frozenset[str]:
        return self.wanted | self.forbidden | self.condition


def claim_of(text: str, instead_of: str = "") -> Claim:
    """Sort the words of a statement. `instead_of` is the command that it replaced, if any."""
    wanted, forbidden, condition = [], instead_of.split()[:1], []
    for clause in _CLAUSE_END.split(_FRAME.sub("", text.casefold())):
        main, *conditions = _CONDITION.split(clause)
        asked, *denied = _NEGATION.split(main)
        wanted.append(asked)
        forbidden += denied
        condition += conditions
    asked = " ".join(wanted)
    chosen = _USED.search(asked) or _MEANS.search(asked) or _LAST.search(asked)
    return Claim(
        wanted=_words(asked),
        forbidden=_words(" ".join(forbidden)),
        condition=_words(" ".join(condition)),
        marker=chosen[1] if chosen else "",
        choice=_words(chosen[2] if chosen else "").union(_NUMBER.findall(asked)),
        is_change=announces_change(text),
    )


def effect_of_rule(later: Claim, earlier: Claim) -> Effect | None:
    """Say what a later rule does to an earlier one. Two rules that can both be kept both stay."""
    for ban, order in ((later, earlier), (earlier, later)):
        if not (ban.forbidden and order.wanted):
            continue
        if ban.forbidden == order.wanted and ban.condition in (order.condition, frozenset()):
            return "ends" if ban is later or not order.condition else "may end"
        if ban.forbidden <= order.wanted and ban.condition <= order.condition:
            return "ends" if ban is later and ban.forbidden == order.choice else "may end"
    if later.choice and earlier.choice and later.choice != earlier.choice:
        subject = later.wanted - later.choice | later.condition
        comparable = later.marker == earlier.marker or "use" in (later.marker, earlier.marker)
        if (
            comparable
            and subject
            and subject == earlier.wanted - earlier.choice | earlier.condition
        ):
            if later.marker:
                return "ends" if later.is_change else "may end"
            # "Run the linter" and "run the tests" share only their verb, and both can be kept.
            return "may end" if later.is_change and len(later.wanted - later.choice) > 1 else None
    return None


def named_words(withdrawal: str) -> frozenset[str]:
    """Return the words by which a withdrawal names its rule. A bare "scratch that" has none."""
    clauses = _CLAUSE_END.split(withdrawal.casefold())
    named = (claim_of(_WITHDRAWING.sub("", clause)).words for clause in clauses)
    return next(filter(None, named), frozenset())


def names_rule(withdrawal: str, rule: Claim) -> bool:
    """Whether a withdrawal is about a rule.

    Most of the words that it names must be the rule's. Unless it speaks of a rule, or of what was
    said, they must also be most of the rule, or the tool that the rule says to use.
    """
    named = named_words(withdrawal)
    shared = named & rule.words
    if not shared or 3 * len(shared) < 2 * len(named):
        return False
    is_its_tool = rule.marker == "use" and shared == rule.choice
    return bool(_REFERS.search(withdrawal)) or is_its_tool or 2 * len(shared) > len(rule.words)


def _words(text: str) -> frozenset[str]:
    words = content_words(text) - content_words("using against") | set(_NUMBER.findall(text))
    return frozenset(word[:STEM_LENGTH] for word in words)
