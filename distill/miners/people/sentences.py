"""Find the sentences of a message that its writer typed, and say what each one looks like.

The wording only proposes. `statements.py` tests each proposal against what the agent did.
"""

import re
from collections.abc import Iterator
from typing import Literal

from dosing.words import content_words

Form = Literal["rule", "wish", "correction", "withdrawal", "permission"]

MAX_MESSAGE = 1500
"""Characters of prose. People seldom type more, so a longer message is a pasted document."""
MAX_SENTENCE = 300
"""Characters. A longer sentence explains a design, and is too long for every later prompt."""


def _pattern(*alternatives: str) -> re.Pattern[str]:
    return re.compile("|".join(alternatives), re.IGNORECASE)


# What somebody else wrote.
_BLOCK = re.compile(
    r"(```|~~~|\"\"\").*?(?:\1|\Z)|^[ \t]*<([\w-]{1,60})[^<>\n]{0,200}>.*?(?:</\2>|\Z)"
    r"|^[ \t]*>[^\n]*",
    re.DOTALL | re.MULTILINE,
)
_QUOTATION = re.compile(
    r"`[^`]*`|(?<!\w)[\"“][^\"”]*(?:[\"”]|$)|(?<!\w)'\w(?>'\w|\s'\w[^']*'|[^'])*(?:'|$)"
)
_OUTPUT = re.compile(
    r"^(?:\t| {4})(?!\s*[-*] )|^\s*(?:[#$%|{\[]|[^\x00-\u2022\U0001f300-\U0001faff])"
    r"|\d:\d\d:\d\d|\.\w+:\d|\b[A-Z]{2,}\d{3}"
    r"|\b(?:ERR|ERROR|WARN|WARNING|INFO|DEBUG|FAIL|FAILED|Traceback)\b"
    r"|(?i:error|warning|exception|fatal|hint|stderr|remote):",
    re.MULTILINE,
)
_INTRODUCES_RULES = _pattern(
    r"\b(?:rules?|conventions?|remember|reminder|important|things|from now on|going forward)\W*$"
)

# Where a sentence starts and ends.
_LASTING = (
    r"(?:from now on|from here on|going forward|in (?:the )?future|as a (?:general )?rule"
    r"|for (?:all )?future \w+)"
)
_BULLET = re.compile(r"^(?:[-*•]+|\d{1,2}[.)]) ")
_SENTENCE_END = _pattern(
    r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)(?<!etc\.)(?<!\.\.\.) (?!unless|except)|(?<=:) "
)
_JOINT = _pattern(rf"(?:;|, and|, but|, also) (?=(?:please )?(?:always|never|{_LASTING})\b)")
"""A request and a rule often share a sentence: "Add it, and always run the tests"."""
_OPENER = _pattern(
    r"^(?:(?:no+|nope|nah|ok|okay|yes|yeah|oh|wait|stop|hey|sorry|thanks|actually|again|remember"
    r"|wrong)(?:[,.!]+| -) |(?:and|but|also|please|btw|i meant|i said|i told you),? )+"
)

# What a sentence is.
_HERE = r"(?:in|for) this (?:repo|repository|project|codebase)"
_ANYWHERE = r"whe[nr]ever (?:possible|(?:we|you) can)"
_VERB = (
    r"(?:ever )?(?!(?:mind|the|an?|in|on|at|so|too|again|good|nice|happy|been|seen|saw|got|had"
    r"|heard|thought|knew|done|said|think|know|see|understand|like|care|worry|bother|need|have"
    r"|\w+[^\We]ed|\w{3,}ing|\w+[^\Wsu]s)\b)\w"
)
"""The start of a word that can open an order, unlike those in "never mind" or "always fails"."""
_NOT_NEWS = r"(?!(?:i|it|this|that|there|the|so|we(?:'ll| will| might| could| can))\b)"

_WITHDRAWAL = (
    r"^(?:(?:you can|just) )?(?:forget|ignore|disregard|scratch|scrap|drop|never ?mind)"
    r"(?:(?: that| it)?(?:\W*$|,)| what i\b| about\b|.*\brule\b)",
    r"^i take\b.*\bback\b",
    r"\brule\b.*\b(?:no longer|any ?more)\b",
    r"^(?:we|you) no longer\b",
    r"^(?:(?:we|you) (?:don't|do not)|no need)\b.*\bany ?more\b",
)
_PERMISSION = (
    r"(?<!ever )\byou (?:can|may)\b(?!'t| not)",
    r"\b(?:i allow|(?<!not )(?<!never )allowed to|feel free|go ahead|(?:ok|okay|fine) to)\b",
    r"\b(?:no need|(?:don't|do not) (?:need|have) to|(?:never|don't|do not|stop) ask(?:ing)?)\b",
)
_RULE = (
    rf"^(?:{_HERE},? )?(?:you (?:should|must) |(?:remember|make sure) (?:to|you) )?"
    rf"(?:always|never|(?:don't|do not) ever) {_VERB}",
    rf"^(?:before|after|when) (?:you |\w+ing\b)[^,]*, (?:always|never) {_VERB}",
    r"^(?:whenever|every time|any time) you\b.*, \w",
    r"^(?:run|commit|test|update)\b.* (?:before|after) (?:each|every) (?:commit|push|change|edit)",
    r"^(?:don't|dont|do not) .* (?:unless i (?:\w+ly )?(?:ask|say|tell)|without (?:asking|my))\b",
    rf"^{_LASTING},? {_NOT_NEWS}",
    rf"^{_NOT_NEWS}.* (?:from now on|going forward)\W*$",
    rf"^{_HERE},? we (?:always|never|only|don't|use)\b",
    rf"^we (?:always|never|only|don't|use)\b.*{_HERE}",
    r"^we (?:always |never |don't )?use\b.*\bhere\W*$",
    r"^prefer (?!to )\w",
    rf"^(?:we should (?:be )?)?(?:use|using|avoid)\b.* {_ANYWHERE}\W*$",
)
_WISH = (
    r"^(?:remember|(?:don't|do not) forget) to ",
    r"^i (?:always )?prefer\b.* (?:over|to) ",
    r"^we (?:should |must )?(?:always|never) (?:use|run|commit|push|write|edit)\b",
)
_CORRECTION = (rf"^(?:don't|dont|do not) {_VERB}", r"^(?:stop|avoid) \w+ing ", r"^(?:we )?use \S")
_FORMS: dict[Form, re.Pattern[str]] = {
    "withdrawal": _pattern(*_WITHDRAWAL),
    "permission": _pattern(*_PERMISSION),
    "rule": _pattern(*_RULE),
    "wish": _pattern(*_WISH),
    "correction": _pattern(*_CORRECTION),
}
"""A sentence has the first form that matches it."""

_LIMITED = _pattern(
    r"\b(?:for now|right now|for the (?:moment|time being|rest of|next)|at the moment|today|tonight"
    r"|tomorrow|yet|temporarily|just once|this once|until (?!(?:the |all )?(?:tests?|ci)\b)"
    r"|while (?:i|we|you)\b|during (?:the|this)|in the meantime|(?:in|for) the current"
    r"|(?:this|that) (?:one|time|session|conversation|chat|task|pr|pull request|branch|change|run"
    r"|commit|ticket|issue|feature|fix|bug|refactor|migration|release|sprint|week|demo))\b"
)
_OPENS_LIMITED = _pattern(rf"(?:(?:ok|okay|just|only|for|in|on),? )*{_LIMITED.pattern}")
_POINTER = _pattern(
    r"\b(?:this|these|those|above|below|the other|the same|option \w|step \d)\b|#\d"
    r"|^\W*(?:\S+ ){1,3}(?:it|that|them|there)\b|\b(?:that|there|like so|that way)\W*$"
)
_CHANGE = _pattern(rf"\b(?:{_LASTING}|instead|now|no longer|any ?more)\b")


def typed_sentences(message: str) -> Iterator[str]:
    """Yield the sentences that the writer of a message typed as their own.

    Left out are code blocks, quotations, pasted output, and what a colon introduces. So is a whole
    message that limits itself, as with "Only for today."
    """
    prose = _BLOCK.sub("\n", message.replace("\u2019", "'")).replace("\r", "").strip()
    if output := _OUTPUT.search(prose[:MAX_MESSAGE]):
        # Nothing marks where output starts or ends. Only an opening paragraph is surely typed.
        opening, blank_line, _ = prose[: output.start()].partition("\n\n")
        prose = opening if blank_line else ""
    if len(prose) > MAX_MESSAGE:
        return
    # A quotation of a few words is a name. A longer one is somebody else's text.
    prose = _QUOTATION.sub(
        lambda found: found[0] if found[0][0] == "`" or len(found[0].split()) <= 4 else "…", prose
    )
    lines = (_BULLET.sub("", " ".join(line.split())) for line in prose.splitlines())
    sentences = [sentence for line in lines for sentence in _SENTENCE_END.split(line) if sentence]
    if any(map(_is_bare_limit, sentences)):
        return
    for sentence in sentences:
        if len(sentence) <= MAX_SENTENCE:
            # A limit at the start of a sentence holds for all of its parts.
            yield from [sentence] if _OPENS_LIMITED.match(sentence) else _JOINT.split(sentence)
        if sentence.endswith(":") and not _INTRODUCES_RULES.search(sentence):
            return


def _is_bare_limit(sentence: str) -> bool:
    rest = content_words(_LIMITED.sub("", sentence)) - content_words("though ok okay applies")
    return _is_limited(sentence) and not rest


def form_of(sentence: str) -> Form | None:
    """Say what a sentence looks like. A question, a request or a "for now" has no form."""
    if "?" in sentence or sentence.endswith(":") or _is_limited(sentence):
        return None
    plain = _OPENER.sub("", sentence)
    return next((form for form, pattern in _FORMS.items() if pattern.search(plain)), None)


def _is_limited(sentence: str) -> bool:
    """Whether a sentence says that it holds only for a time, or only for the work in hand."""
    return bool(_LIMITED.search(sentence))


def stands_alone(sentence: str) -> bool:
    """Whether a sentence can be understood with its conversation gone."""
    plain = re.sub(rf"(?i){_HERE},? ?|{_LASTING},? ?", "", tidy(sentence))
    return "…" not in plain and not _POINTER.search(plain)


def says_it_lasts(sentence: str) -> bool:
    """Whether a sentence says outright that it is for later work too, or for the whole project."""
    return bool(re.search(rf"(?i){_LASTING}|{_HERE}|{_ANYWHERE}", sentence))


def announces_change(sentence: str) -> bool:
    """Whether a sentence says that things are different from before."""
    return bool(_CHANGE.search(sentence))


def objects(sentence: str) -> bool:
    """Whether a sentence opens by objecting to what the agent did."""
    return bool(re.match(r"(?i)(?:no+|nope|nah|stop|wrong)[,.!]", sentence))


def tidy(sentence: str) -> str:
    """Return a sentence with a capital and a full stop, and without an opening "No,"."""
    first, space, rest = _OPENER.sub("", sentence).rstrip(",; ").partition(" ")
    text = (first.capitalize() if first.islower() and first[0].isalpha() else first) + space + rest
    return text if text.endswith((".", "!")) else f"{text}."
