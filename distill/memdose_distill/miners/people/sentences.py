"""Find the sentences of a message that its writer typed, and say what each one looks like.

The wording only proposes. `statements.py` tests each proposal against what the agent did.
"""

import re
from collections.abc import Iterator
from typing import Literal

from memdose_distill.miners.people.limits import MAX_MESSAGE, MAX_SENTENCE
from memdose_dosing.text import content_words

Form = Literal["rule", "wish", "correction", "withdrawal", "permission"]
Cue = Literal["forbids", "prefers", "general", "reminds", "follows up"]
"""A kind of word that people often use for a lasting wish, and often for a task too."""


def _pattern(*alternatives: str) -> re.Pattern[str]:
    return re.compile("|".join(alternatives), re.IGNORECASE)


# What somebody else wrote.
_BLOCK = re.compile(
    r"(```|~~~|\"\"\").*?(?:\1|\Z)|^[ \t]*<([\w-]{1,60})[^<>\n]{0,200}>.*?(?:</\2>|\Z)"
    r"|^[ \t]*>[^\n]*",
    re.DOTALL | re.MULTILINE,
)
_SLASH_COMMAND = re.compile(r"\A/[\w:-]+(?:\s+|\Z)")
_QUOTATION = re.compile(
    r"`[^`]*`|(?<!\w)[\"“][^\"”]*(?:[\"”]|$)|(?<!\w)'\w(?>'\w|\s'\w[^']*'|[^'])*(?:'|$)"
)
_OUTPUT = re.compile(
    r"^(?:\t| {4})(?!\s*[-*] )|^\s*(?:[#$%|{\[]|[^\x00-\u2022\U0001f300-\U0001faff])"
    r"|\d:\d\d:\d\d|\.\w+:\d|^\s*\d+:\d|\b[A-Z]{2,}\d{4}"
    r"|\b(?:ERR|ERROR|WARN|WARNING|INFO|DEBUG|FAIL|FAILED|Traceback)\b(?!\Z)"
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
    r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)(?<!etc\.)(?<!\.\.\.) (?!unless|except)",
    r"(?<=:) (?!\w+(?:\W*$|[,)]| [-(]))",  # but "board: Red" is a label and its value
)
_JOINT = _pattern(rf"(?:;|, and|, but|, so|, also) (?=(?:please )?(?:always|never|{_LASTING})\b)")
"""A request and a rule often share a sentence: "Add it, and always run the tests"."""
_OPENER = _pattern(
    r"^(?:(?:no+|nope|nah|ok|okay|yes|yeah|oh|hm+|wait|stop|hey|sorry|thanks|actually|again|remember"
    r"|wrong)(?:[,.!]+| -) |(?:and|but|also|please|btw|yeah|i meant|i said|i told you),? )+"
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

_ASKS = r"(?:can|could|would) (?:we|you)"
_CUES: dict[Cue, re.Pattern[str]] = {
    "forbids": _pattern(
        rf"(?:^|\b(?:we|please|and|but|just|so) |[,(-] ?)(?:don'?t|do not|never) {_VERB}",
        r"(?:^|\b(?:please|let's) )stop \w+ing\b",
        rf"\b(?:avoid|(?:let's|better|rather|should|to|{_ASKS}) not|shouldn't|not to)\b",
    ),
    "prefers": _pattern(
        r"\b(?:prefer|rather|instead|better (?:to|not)|make sure|ensure|(?:we|you) should)\b",
        rf"(?:^|\b(?:please|let's|{_ASKS}) )(?:use|keep|stick)\b",
    ),
    "general": _pattern(rf"\b(?:always|each|every(?:where)?|any|whe[nr]ever|{_LASTING})\b", _HERE),
    "reminds": _pattern(r"(?<!i )(?<!you )\bremember\b|\b(?:you forgot|i told you|as i said)\b"),
    "follows up": _pattern(r"\b(?:first|before|as well|too\W*$|already|you (?:didn't|missed))"),
}
_HEDGE = _pattern(r"\b(?:maybe|perhaps|probably|might|i guess|i think|i wonder|not sure)\b")
_UNSURE = _pattern(r"\?", _HEDGE.pattern)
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
_FILLERS = content_words(
    "let ok okay yes yeah yep yup sure no nope not don't dont never stop avoid instead rather "
    "prefer better make ensure keep using every remember first well too already go ahead thing"
)
_CHANGE = _pattern(rf"\b(?:{_LASTING}|instead|now|no longer|any ?more)\b")


def typed_sentences(message: str, *, past_reports: bool = False) -> Iterator[str]:
    """Yield the sentences that the writer of a message typed as their own.

    Left out are code blocks, quotations, pasted output, and what follows a colon or the report of
    a failure. So is a whole message that limits itself, as with "Only for today."

    Args:
        message: What the owner sent.
        past_reports: Go on after the report of a failure, for sentences that a person will read.
    """
    prose = _BLOCK.sub("\n", message.replace("\u2019", "'")).replace("\r", "").strip()
    prose = _SLASH_COMMAND.sub("", prose)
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
        if not past_reports and _REPORT.search(sentence) and not form_of(sentence):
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


def cues_of(sentence: str) -> set[Cue]:
    """Return the kinds of word in a sentence that hint at a lasting wish."""
    plain = _OPENER.sub("", sentence)
    return {cue for cue, pattern in _CUES.items() if pattern.search(plain)}


def subject_words(sentence: str) -> set[str]:
    """Return the words that say what a sentence is about, without those that only ask for it."""
    return content_words(sentence) - _FILLERS


def may_be_request(sentence: str) -> bool:
    """Whether a sentence may ask for something beyond the moment, if only as "Can we ...?" does."""
    is_question = "?" in sentence and not re.search(rf"(?i)(?:^|, )(?:\w+ )?{_ASKS}\b", sentence)
    is_permission = _FORMS["permission"].search(sentence)
    return not (is_question or is_permission or sentence.endswith(":") or _is_limited(sentence))


def hedges(sentence: str) -> bool:
    """Whether the writer of a sentence says that they are not sure."""
    return bool(_HEDGE.search(sentence))


def _is_limited(sentence: str) -> bool:
    """Whether a sentence says that it holds only for a time, or only for the work in hand."""
    return bool(_LIMITED.search(sentence))


def stands_alone(sentence: str) -> bool:
    """Whether a sentence can be understood with its conversation gone."""
    plain = re.sub(rf"(?i){_HERE},? ?|{_LASTING},? ?|^remember that ", "", tidy(sentence))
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


def assents(sentence: str) -> bool:
    """Whether a sentence opens by agreeing to what the agent offered."""
    return bool(re.match(r"(?i)(?:y(?:es|eah|ep|up)|ok(?:ay)?|sure|go|lgtm)\b", sentence))


def tidy(sentence: str) -> str:
    """Return a sentence with a capital and a full stop, and without an opening "No,"."""
    first, space, rest = _OPENER.sub("", sentence).rstrip(",; ").partition(" ")
    text = (first.capitalize() if first.islower() and first[0].isalpha() else first) + space + rest
    return text if text.endswith((".", "!", "?")) else f"{text}."
