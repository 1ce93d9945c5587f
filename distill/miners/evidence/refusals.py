"""Advice from the English of a refusal, where no rule about an argument's form explains it."""

import re
from dataclasses import dataclass

from distill.calls.templates import GAP
from distill.miners.evidence.faults import NOT_FOUND, words_of

_EMPTY_WORDS = frozenset(
    words_of(
        "a an and argument arguments bad be call code command could err error exception fail failed"
        " failure for in input internal invalid is not occurred of operation parameter parameters"
        " please process processed refused rejected request server something status the this to"
        " unable unexpected unknown unprocessable entity value was went wrong with complete "
        "completed"
        " see logs details try again malformed validation aborted fatal id ref reference trace"
    )
)
_CHECK = "Before calling {tools}, check that "
_THING = r"(?!you )(?:the |this |your |an? )?([a-z][a-z_ -]{1,40}?)"
_STATES = (
    r"(?:locked|closed|expired|archived|frozen|suspended|disabled|full|empty|inactive|cancell?ed)"
)
_RULING = re.compile(
    r"(?i)^only .+ (?:can|may) |\S (?:(?:can|may) only|cannot|can't|may not|must|should) "
)
_GOT = rf"[,;(]+ ?(?:but )?(?:got|found|received|not) {GAP}.*"
_READINGS = [
    (kind, re.compile(pattern), advice)
    for kind, pattern, advice in (
        (
            "short",
            r"(?:not enough|insufficient) ([a-z ]+?) (?:on|in) (?:the )?(.+)",
            _CHECK + "the {1} has enough {0}",
        ),
        (
            "short",
            r"(?:not enough|insufficient) ([a-z ]+?)(?: (?:for|to) .+)?",
            _CHECK + "the {0} will be enough",
        ),
        (
            "short",
            rf"{_THING} (?:is|are) (?:not enough|insufficient|too low).*",
            _CHECK + "the {0} will be enough",
        ),
        (
            "ban",
            rf"{_THING} (?:cannot|can't|may not) be used (.+)",
            "In {tools}, do not use any {0} {1}",
        ),
        (
            "ban",
            r"(?:you )?(?:cannot|can't|may not|are not allowed to) (?!find|access|open|read"
            r"|parse|connect)(.+)",
            "Do not call {tools} to {0}",
        ),
        (
            "must",
            r"you (?:must|need to|have to) (.+?)(?: first| before .+)?",
            "Before calling {tools}, {0}",
        ),
        (
            "state",
            rf"{_THING} does not (add|sum) up\b.*",
            "Before calling {tools}, work out the total and make sure that the {0} {1}s up to "
            "it exactly",
        ),
        (
            "state",
            rf"{_THING} (does|do) not ((?:match|equal|belong|cover|support|allow|accept|have).*)",
            _CHECK + "the {0} {1} {2}",
        ),
        ("state", r".*\b(?:your|the) ([a-z_ ]+?) is missing.*", _CHECK + "you pass a valid {0}"),
        ("state", rf"{_THING} exceeds (.+)", _CHECK + "the {0} does not exceed {1}"),
        ("state", rf"{_THING} already exists.*", _CHECK + "the {0} does not exist already"),
        ("state", r"you (have|are) already (.+)", _CHECK + "you {0} not already {1}"),
        (
            "state",
            rf"{_THING} (?:is |was |has been )?(already .+|{_STATES})",
            _CHECK + "the {0} is not {1}",
        ),
        (
            "state",
            rf"(?!could |can |does ){_THING} (?:is |was )?not ((?:available|\w+ed|active|open"
            r"|eligible|in) ?.*)",
            _CHECK + "the {0} is {1}",
        ),
    )
]


@dataclass(frozen=True, slots=True)
class Refusal:
    key: tuple[str, str]
    """Equal for two wordings of one refusal."""
    advice: str = ""
    """With places for `{tools}` and `{error}`. Empty where the message suggests nothing to do."""
    scenarios: int = 2
    """In how many it has to occur before it is more than one task's bad luck."""
    quoted: bool = False
    """The advice holds the words of the error already."""


def refusal_of(template: str) -> Refusal:
    clause = re.split(r"[;,(]|\. |: (?=.{0,12}$)", template)[0].rpartition(": ")[2]
    clause = re.sub(rf"\b(on|in|for|at|of) (?!the |an? )(\w+) {GAP}", r"\1 the \2", clause)
    clause = re.sub(
        rf" ?(?:\b(?:of|on|in|for|at|by|to|with(?: id)?) )?{GAP}|[{{}}'\"`]", "", clause
    )
    clause = clause.strip(" .!").lower()
    telling = [w for w in re.findall("[a-z]{2,}", template.lower()) if w not in _EMPTY_WORDS]
    if NOT_FOUND.search(template) or len(telling) < 2:
        return Refusal(("other", template))
    for kind, pattern, advice in _READINGS:
        if (found := pattern.fullmatch(clause)) and not (
            kind == "state" and _RULING.search(clause)
        ):
            subject = found[1].split()[-1] if kind == "short" else clause
            text = advice.format(*found.groups(), tools="{tools}")
            return Refusal((kind, subject), text, 1 if kind in ("ban", "must") else 2)
    for sentence in re.split(r"(?<=[a-z)])\. ", template.rstrip(".")):
        sentence = re.sub(rf" ?\({GAP}\)|{_GOT}|[{{}}]", "", sentence)
        if _RULING.search(sentence) and GAP not in sentence and len(sentence) < 160:
            sentence = sentence[0].lower() + sentence[1:] if sentence[1].islower() else sentence
            text = f"When calling {{tools}}, remember that {sentence}"
            return Refusal(("must", sentence), text, 1, quoted=True)
    if re.search(r"(?i)\b(?:invalid|bad|malformed|unknown|unrecogni[sz]ed)\b", template):
        return Refusal(("other", template))
    return Refusal(("other", template), _CHECK + "this does not apply: {error}", 3, quoted=True)
