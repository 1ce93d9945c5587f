"""The general English that comparing two pieces of advice needs. No domain's words belong here."""

from collections.abc import Callable
from functools import lru_cache


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


@lru_cache(maxsize=100_000)
def stem(word: str) -> str:
    """Only inflections go: a full stemmer would take `universal` and `university` for one word."""
    if word.endswith(("ies", "ied")) and len(word) > 4:
        return word[:-3] + "y"
    if word.endswith("s") and not word.endswith(("ss", "us", "is")) and len(word) > 3:
        word = word[:-1]
    for ending in ("ing", "ed", "e"):
        if word.endswith(ending) and len(word) - len(ending) >= 3:
            word = word.removesuffix(ending)
            break
    return word[:-1] if len(word) > 3 and word[-1] == word[-2] else word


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
POINTING = _words("to of in on at by for with and first then any always must before after your our")
"""Small words that cannot stand in for another: "raise it to 5" is not "raise it by 5"."""
TURNING = _words("off out last up down from against or some all may rarely seldom sometimes")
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
_ALIKE = _table("not/never/no/avoid if/when/whenever")


def term(word: str) -> str:
    """One form for a word's inflections and its plain synonyms."""
    root = stem(NUMBER_WORDS.get(word, word))
    return UNITS.get(root) or SYNONYMS.get(root) or _ALIKE.get(root, root)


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
