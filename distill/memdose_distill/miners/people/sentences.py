"""Find the sentences of a message that its writer typed, and say what each one looks like.

The wording only proposes. `statements.py` tests each proposal against what the agent did.
"""

import re
from collections.abc import Iterator
from typing import Literal

from memdose_dosing.words import content_words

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
    r"|\d:\d\d:\d\d|\.\w+:\d|^\s*\d+:\d|\b[A-Z]{2,}\d{4}"
    r"|\b(?:ERR|ERROR|WARN|WARNING|INFO|DEBUG|FAIL|FAILED|Traceback)\b"
    r"|(?i:error|warning|exception|fatal|hint|stderr|remote):",
    re.MULTILINE,
)
_REPORT = _pattern(
    r"^(?!fix\b|.*\byou\b).*\b(?:fail(?:ed|s|ing|ure)|broken?|crash\w*|errors?|warnings?|deprecated"
    r"|exit code|output|getting|got this|says?|(?<!i )said|wrote|comments? from|feedback)\b"
)
"""A sentence that reports a failure, or names a source. What follows is often pasted."""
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
_JOINT = _pattern(rf"(?:;|, and|, but|, so|, also) (?=(?:please )?(?:always|never|{_LASTING})\b)")
"""A request and a rule often share a sentence: "Add it, and always run the tests"."""
_OPENER = _pattern(
    r"^(?:(?:no+|nope|nah|ok|okay|yes|yeah|oh|wait|stop|hey|sorry|thanks|actually|again|remember"
    r"|wrong)(?:[,.!]+| -) |(?:and|but|also|please|btw|i meant|i said|i told you),? )+"
)

# What a sentence is.
_HERE = r"(?:in|for) this (?:repo|repository|project|codebase)"
_ANYWHERE = r"whe[nr]ever (?:possible|(?:we|you) can)"
_VERB = (
    r"(?:ever )?(?!(?:i|we|you|it|this|that|there|the|an?|all|each|every|in|on|at|so|too|again|good"
    r"|best|nice|happy|mind|been|seen|saw|got|had|heard|thought|knew|done|said|think|know|see|like"
    r"|understand|care|worry|bother|need|have|\w+[^\We]ed|\w{3,}ing|\w+[^\Wsu]s)\b)\w"
)
"""The start of a word that can open an order, unlike those in "never mind" or "always fails"."""
_YOU = r"(?:you (?:should|must) |i want you to |(?:remember|make sure) (?:to|you) )?"

_WITHDRAWAL = (
    r"^(?:(?:you can|just) )?(?:forget|ignore|disregard|scratch|scrap|drop|never ?mind)"
    r"(?:(?: that| it)?(?:\W*$|,)| what i\b| about\b|.*\b(?:rule|instruction)\b)",
    r"^i take\b.*\bback\b|\bchanged my mind\b",
    r"\brule\b.*\b(?:no longer|any ?more|cancell?ed|gone|obsolete)\b",
    r"^(?:we|you) no longer\b|\bno longer (?:required|needed|necessary|applies)\b",
    r"^(?:(?:we |you )?(?:don't|do not)|no need)\b.*\bany ?more\b",
)
_PERMISSION = (
    r"(?<!ever )\byou (?:can|may)\b(?!'t| not)",
    r"\b(?:i allow|(?<!not )(?<!never )allowed to|feel free|go ahead|(?:ok|okay|fine) to)\b",
    r"\b(?:no need|(?:don't|do not) (?:need|have) to|(?:never|don't|do not|stop) ask(?:ing)?)\b",
)
_RULE = (
    rf"^(?:{_HERE},? )?{_YOU}(?:always|never|(?:don't|do not) ever) {_VERB}",
    rf"^(?:before|after|when) (?:you |\w+ing\b)[^,]*, (?:always|never) {_VERB}",
    rf"^(?:whenever|every time|any time) you (?!get|have|can|are)[^,]*, (?:always )?{_VERB}",
    r"^(?:run|commit|test|update)\b.* (?:before|after) (?:each|every) (?:commit|push|change|edit)",
    r"^(?:don't|dont|do not) .* (?:unless i (?:\w+ly )?(?:ask|say|tell)|without (?:asking|my))\b",
    rf"^{_LASTING},? {_YOU}(?:we (?=use|always|never|only|don't))?(?:always )?{_VERB}",
    rf"^(?:always )?{_VERB}.* (?:from now on|going forward)\W*$",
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

_UNSURE = _pattern(r"\?|\b(?:maybe|perhaps|probably|might|i guess|i think|i wonder|not sure)\b")
_FOR_A_TIME = (
    r"for now|right now|for the (?:moment|time being|rest of|next)|at the moment|today|tonight"
    r"|tomorrow|temporarily|in the meantime|this (?:session|conversation|chat|task|week)"
)
_LIMITED = _pattern(
    rf"\b(?:{_FOR_A_TIME}|yet|just once|this once|until(?! (?:the |all )?(?:tests?|ci)\b)"
    r"|while (?:i|we|you)|during (?:the|this)|(?:in|for) the current|(?:this|that) (?:one|time|pr"
    r"|pull request|branch|change|run|commit|ticket|issue|feature|fix|bug|refactor|release))\b"
)
_LIMITS_MESSAGE = _pattern(
    rf"^(?:i|we|let's|that|this|it|here|some|rules)\b(?! allow).*\b(?:{_FOR_A_TIME})\b"
)
_OPENS_LIMITED = _pattern(rf"(?:(?:ok|okay|just|only|for|in|on),? )*{_LIMITED.pattern}")
_POINTER = _pattern(
    r"\b(?:this|these|those|above|below|the other|the same|option \w|step \d)\b|#\d"
    r"|^\W*(?:[^\s,]+ ){1,3}(?:it|that|them|there)\b|\b(?:that|there|like so|that way)\W*$"
)
_CHANGE = _pattern(rf"\b(?:{_LASTING}|instead|now|no longer|any ?more)\b")


def typed_sentences(message: str) -> Iterator[str]:
    """Yield the sentences that the writer of a message typed as their own.

    Left out are code blocks, quotations, pasted output, and what follows a colon or the report of
    a failure. So is a whole message that limits itself, as with "Only for today."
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
    if any(map(_limits_message, sentences)):
        return
    for sentence in sentences:
        if len(sentence) <= MAX_SENTENCE:
            # A limit at the start of a sentence holds for all of its parts.
            yield from [sentence] if _OPENS_LIMITED.match(sentence) else _JOINT.split(sentence)
        if sentence.endswith(":") and not _INTRODUCES_RULES.search(sentence):
            return
        if _REPORT.search(sentence) and not form_of(sentence):
            return


def _limits_message(sentence: str) -> bool:
    """Whether a sentence sets a limit and gives no order, so that the limit is for the others."""
    rest = content_words(_LIMITED.sub("", sentence)) - content_words("though ok okay")
    return _is_limited(sentence) and (not rest or bool(_LIMITS_MESSAGE.search(sentence)))


def form_of(sentence: str) -> Form | None:
    """Say what a sentence looks like. A question, a request or a "for now" has no form."""
    if _UNSURE.search(sentence) or sentence.endswith(":") or _is_limited(sentence):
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
    return bool(re.match(r"(?i)(?:no+|nope|nah|stop|wrong)[,.!]|stop \w+ing", sentence))


def tidy(sentence: str) -> str:
    """Return a sentence with a capital and a full stop, and without an opening "No,"."""
    first, space, rest = _OPENER.sub("", sentence).rstrip(",; ").partition(" ")
    text = (first.capitalize() if first.islower() and first[0].isalpha() else first) + space + rest
    return text if text.endswith((".", "!")) else f"{text}."
