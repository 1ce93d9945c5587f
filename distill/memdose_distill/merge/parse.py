"""Splits advice into what a comparison needs: its terms, what it denies, its amounts and order.

This finds only close repeats and plain contradictions. Other wordings are left to the LLM judge.
The word lists hold general English. No domain's words belong in them.
"""

import re
import sys
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field

from memdose_dosing.text import split_sentences, stem

# Word lists


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _table(text: str, form: Callable[[str], str] = stem) -> dict[str, str]:
    """From groups such as `second/sec/secs`, each word's stem to the first one's."""
    groups = [group.split("/") for group in text.split()]
    return {form(word): form(group[0]) for group in groups for word in group}


FILLER = _words(
    "a an the this that these those it its it's they their them you your we our is are was were be"
    " been being do does did has have had to of in on at by for with as and so also then always"
    " must should shall will would need needs please make sure ensure remember use uses used using"
    " call calls called calling invoke invoking any there which first proper properly carefully"
    " via ever"
)
NEGATIONS = _words(
    "not no never none nothing neither nor cannot without avoid avoids avoiding refrain skip omit"
    " skips skipped skipping omits omitted omitting ignore ignored ignoring bypass bypassed"
    " bypassing neglect overlook"
    " forbidden prohibited disallowed unnecessary"
    " nunca jamás não nie niemals nicht kein keine jamais pas non mai не никогда"
)
ARTICLES = _words("a an the")
RELATION_WORDS = _words(
    "to of in on at by for with and first then any always must before after your our"
)
"""Small words that cannot stand in for another: "raise it to 5" is not "raise it by 5"."""
QUALIFIERS = _words("off out last up down from against or some all may rarely seldom sometimes")
"""Small words whose mere presence changes advice."""
SWITCHES = frozenset({_words("on off"), _words("first last")})
RESTRICTIONS = _words("only except unless until")
CODE_LABELS = _words("error errors status code http exit errno port version python")
"""A number after one of these names something, and is no amount."""

NUMBER_WORDS = _table(
    "0/zero 1/one/once 2/two/twice 3/three/thrice 4/four 5/five 6/six 7/seven 8/eight 9/nine 10/ten"
    " 11/eleven 12/twelve 20/twenty 30/thirty 40/forty 50/fifty 60/sixty 100/hundred",
    str,
)

UNITS = _table(
    "cent/¢ dollar/usd/$ euro/eur/€ pound/gbp/£/lb/lbs pence yen/jpy percent/percentage/% fraction"
    " nanosecond/ns microsecond millisecond/ms/millis second/sec minute hour/hr/hrs day week month"
    " year bit byte kilobyte/kb/kib megabyte/mb/mib gigabyte/gb/gib millimetre/millimeter/mm"
    " centimetre/centimeter/cm metre/meter kilometre/kilometer/km inch foot/feet yard mile gram"
    " milligram/mg kilogram/kg ounce/oz tonne litre/liter millilitre/milliliter/ml gallon celsius"
    " fahrenheit kelvin degree radian pixel/px"
)
SYNONYMS = _table("get/fetch/retrieve/obtain check/verify delete/remove each/every id/ids api/apis")
_EQUIVALENTS = _table("not/never/no/avoid if/when/whenever")


def canonical(word: str) -> str:
    """Give one form for a word's inflections and its plain synonyms."""
    root = stem(NUMBER_WORDS.get(word, word))
    return UNITS.get(root) or SYNONYMS.get(root) or _EQUIVALENTS.get(root, root)


_PAIRS = _words(
    "ascending/descending uppercase/lowercase upper/lower minimum/maximum min/max least/most"
    " oldest/newest earliest/latest highest/lowest higher/lower more/less more/fewer above/below"
    " over/under true/false enable/disable include/exclude inclusive/exclusive allow/deny"
    " allow/forbid accept/reject required/optional absolute/relative utc/local increase/decrease"
    " up/down valid/invalid safe/unsafe public/private keep/delete synchronous/asynchronous"
    " </> <=/>= ==/!="
)
OPPOSITES = frozenset(
    (stem(a), stem(b)) for pair in _PAIRS for a, b in (pair.split("/"), pair.split("/")[::-1])
)

# Parsing

_TOKEN = re.compile(
    r"(?<![\w-])-?\d+(?:[.,:]\d+)*(?:(?=[a-z]{1,3}\b)|\b)|(?<![\w-])--?[a-z][\w-]*"
    r"|\w+(?:[.']\w+)*|[<>!=]=|[<>$€£¢%|*+=~^#@\\]|(?<=[`'\"])[^\w\s](?=[`'\"])",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"-?\d[\d.,:]*")
_IDENTIFIER = re.compile(r"^-|_|\w\.\w|[a-z][A-Z]|[^\W\d]\d")
_QUOTED = re.compile(r"`([\w.-]+)[`(]|\b([\w.]+)\(")
_STATEMENT_END = re.compile(r"(?<=;)\s+|\n")
_CLAUSE_END = re.compile(r"[,:;()](?:\s|$)|\s\(|\s[-\u2013\u2014]\s|\bbut\b", re.IGNORECASE)
_REWRITES = tuple(
    (re.compile(pattern, re.IGNORECASE), replacement)
    for pattern, replacement in (
        (r"\u2019", "'"),
        (
            r"\(e\.g\.[^()\d_`]{0,200}\)",
            "",
        ),  # an example is not the advice, unless it names or counts
        (r"\b(?:e\.g|i\.e|etc)\.|(?<!\S)\d\d?\)|\(\)", " "),
        (r"\b(?:can't|won't|\w+n't|dont)\b", "do not"),
        (r"\b(?:do not|never) (?:(?:forget|fail|neglect)(?: to)?|miss|leave out|go without)\b", ""),
        (r"\b(?:instead of|rather than)\b", ", not"),
        (r"\b(prefer\b[^.;]{1,80}?) over\b", r"\1, not"),
        (r"\bprior to\b", "before"),
        (r"\bonly after\b", "after"),
        (r"\b(?:never|do not)\b([^,.;]{1,120}?)\b(?:without|until|before first)\b", r"\1 after"),
    )
)
_LEADING_CONDITION = re.compile(
    r"(?:if|when|whenever|for|on)\b([^.:]{1,200}(?=:\s)|.{1,200}?)[,:]\s", re.IGNORECASE
)
_TRAILING_CONDITION = re.compile(r"(?<!check)(?<!verify)\s(?:if|when|whenever)\s", re.IGNORECASE)
_CONDITION_WORD = re.compile(r"^\s*(?:if|when|whenever)\b", re.IGNORECASE)
_REASON = re.compile(r"\b(?:because|so that|otherwise|to avoid|to prevent)\b", re.IGNORECASE)
_ORDER = re.compile(r"\b(before|after|then)\b", re.IGNORECASE)


@dataclass(slots=True)
class AdvicePart:
    """The terms of a condition or of the advice proper, with what is said about them."""

    terms: list[str] = field(default_factory=list)
    asserted: set[str] = field(default_factory=set)
    denied: set[str] = field(default_factory=set)
    denials: list[set[str]] = field(default_factory=list)
    """The denied terms, clause by clause."""
    numbers: list[str] = field(default_factory=list)
    units: list[str] = field(default_factory=list)

    @property
    def subject(self) -> set[str]:
        """What it is about, whatever it says of it."""
        return (self.asserted | self.denied).difference(self.numbers, self.units)


@dataclass(slots=True)
class ParsedAdvice:
    """One piece of advice, in the parts that are compared."""

    key: str
    """Equal for texts that differ only in letter case, spacing and punctuation."""
    tools: frozenset[str]
    words: list[str] = field(default_factory=list)
    """All but the articles, in order."""
    condition: AdvicePart = field(default_factory=AdvicePart)
    advice: AdvicePart = field(default_factory=AdvicePart)
    reason: AdvicePart = field(default_factory=AdvicePart)
    identifiers: set[str] = field(default_factory=set)
    order: list[tuple[set[str], set[str]]] = field(default_factory=list)
    """Terms that come earlier, with those that come later."""

    @property
    def terms(self) -> list[str]:
        """The terms of all three parts, in order."""
        return self.condition.terms + self.advice.terms + self.reason.terms


def normalize(text: str) -> str:
    """Remove the differences in letter case, spacing and punctuation from a text."""
    folded = unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'")
    return " ".join(_TOKEN.findall(folded)) or folded


def parse_advice(text: str, when: str = "", tools: tuple[str, ...] = ()) -> ParsedAdvice:
    """Split advice into its condition, its instruction and its reason.

    Args:
        text: The advice.
        when: The situation in which it applies.
        tools: The tools that it is about.
    """
    parsed = ParsedAdvice(normalize(text), frozenset(tools))
    words = _TOKEN.findall(_simplify(text).casefold())
    parsed.words = [word for word in words if word not in ARTICLES]
    parsed.identifiers = {(a or b).casefold() for a, b in _QUOTED.findall(f"{when} {text}")}
    _add_terms(parsed, parsed.condition, _CONDITION_WORD.sub("", _simplify(when)))
    text = _simplify(text).strip()
    if leading := _LEADING_CONDITION.match(text):
        _add_terms(parsed, parsed.condition, leading[1])
        text = text[leading.end() :]
    sentences = [s for part in _STATEMENT_END.split(text) for s in split_sentences(part)]
    for sentence in sentences:
        advice, *reasons = _REASON.split(sentence)
        if len(sentences) == 1 and not leading:
            advice, *conditions = _TRAILING_CONDITION.split(advice, maxsplit=1)
            _add_terms(parsed, parsed.condition, "".join(conditions))
        _add_in_order(parsed, advice)
        _add_terms(parsed, parsed.reason, ", ".join(reasons))
    return parsed


def _simplify(text: str) -> str:
    for pattern, replacement in _REWRITES if text else ():
        text = pattern.sub(replacement, text)
    return text


def _add_in_order(parsed: ParsedAdvice, sentence: str) -> None:
    """Add the earlier step first, so that "B after A" reads like "A before B"."""
    found = _ORDER.search(sentence)
    if not found:
        _add_terms(parsed, parsed.advice, sentence)
        return
    left, right = sentence[: found.start()], sentence[found.end() :]
    word = found[1].casefold()
    if word != "then" and not left.strip():  # "Before B, do A"
        right, _, left = right.partition(",")
    earlier, later = (right, left) if word == "after" else (left, right)
    # "Never A before B" also denies B, whichever of the two is read first.
    negations = sum(w in NEGATIONS for w in _CLAUSE_END.split(left)[-1].casefold().split())
    flip = negations % 2 == 1 and word != "then"
    first = _add_terms(parsed, parsed.advice, earlier, flip and word == "after")
    parsed.advice.terms.append("then")
    second = _add_terms(parsed, parsed.advice, later, flip and word == "before")
    parsed.order.append((first - second, second - first))


def _add_terms(parsed: ParsedAdvice, part: AdvicePart, text: str, denied: bool = False) -> set[str]:
    """Add the terms of `text` to `part`, and return them."""
    start, mixed_case = len(part.terms), not text.isupper()
    for clause in _CLAUSE_END.split(text) if text else ():
        previous, denial = "", set[str]()
        tokens = _TOKEN.findall(clause)
        for position, token in enumerate(tokens):
            word = token.casefold()
            a_name = token == "A" and (position == len(tokens) - 1 or (position and mixed_case))
            if word in NEGATIONS:
                denied = not denied or word == "nor"
                if not denied and part.terms[start:][-1:] == ["not"]:  # "never skip" is "do"
                    part.terms.pop()
                else:
                    part.terms.append("not")
            elif word not in FILLER or a_name:
                term = _classify(parsed, part, token, previous)
                part.terms.append(term)
                (denial if denied else part.asserted).add(term)
            previous = word
        if denial:
            part.denials.append(denial)
            part.denied |= denial
        denied = False
    return set(part.terms[start:]) - {"not"}


def _classify(parsed: ParsedAdvice, part: AdvicePart, token: str, previous: str) -> str:
    word = token.casefold().removesuffix("'s")
    word = NUMBER_WORDS.get(word, word)
    if _NUMBER.fullmatch(word):
        if previous in CODE_LABELS:
            parsed.identifiers.add(word)
        else:
            part.numbers.append(word)
        return word
    if word in parsed.identifiers or _IDENTIFIER.search(token.removesuffix("'s")):
        parsed.identifiers.add(word)
        return word
    root = stem(word)
    if unit := UNITS.get(root):
        part.units.append(unit)
    return sys.intern(unit or SYNONYMS.get(root, root))
