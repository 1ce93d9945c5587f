"""The constraints that an error states outright, in the usual words of validators.

These only propose. A constraint that working calls contradict is never delivered.
"""

import re
from collections.abc import Iterator

from memdose_distill.miners.rules import limits
from memdose_distill.miners.rules.constraints import (
    DIGITS_ONLY,
    EMAIL_ADDRESS,
    FORMATS,
    URL,
    UUID,
    Constraint,
    forms_of,
)

_NUMBER = r"\$?(-?\d+(?:,\d{3})*(?:\.\d+)?)(?![\d:/-])"
_DEMAND = r"(?:must|\bare\b|should|has to|needs to|expected|expects|expecting|requires?|use|only)"
_CHOICES = re.compile(
    r"(?:\b(?:permitted|allowed|accepted|supported|valid|possible|available|expected)"
    r"(?: (?!param|arg|field|format)\w+)?(?: are:?|:)|one of(?: the following)?(?: \w+:)?:?"
    r"|choose from:?|\b(?:options|choices)(?: are:?|:)|(?:must|should) be either"
    r"""|(?:must be|should be|expected|use)(?= ['"`][^'"`]+['"`](?:,| or) ['"`]))\s*(.+)""",
    re.I,
)
_TYPE = re.compile(
    rf"(?:{_DEMAND}(?: to)?(?: be)?(?: of)?(?: type)?|not(?= a| of)(?: of type)?"
    r"|invalid(?= \w+ value))"
    r":? (?:an? )?(?:valid |JSON |positive |non-empty )?['\"`]?"
    r"(int|integer|whole number|float|number|numeric|str|string|bool|boolean|list|array|dict"
    r"|dictionary|object)\b",
    re.I,
)
_TYPE_NAMES = {
    **dict.fromkeys(("int", "whole number"), "integer"),
    **dict.fromkeys(("float", "numeric"), "number"),
    **dict.fromkeys(("dict", "dictionary"), "object"),
    **{"str": "string", "bool": "boolean", "array": "list"},
}
_BOUNDS = (
    (
        "max",
        r"less than or equal to|at most|(?:no|(?:can)?not(?: be)?) (?:more|greater|longer"
        r"|larger) than",
    ),
    (
        "max",
        r"<=|up to|(?:can)?not exceed|max(?:imum)?(?: \w+){0,2}?(?: is| of|:|=)?|limit(?: is| of"
        r"|:)",
    ),
    ("max", r"limited to|exceeds"),
    (
        "min",
        r"greater than or equal to|at least|(?:no|(?:can)?not(?: be)?) (?:less|fewer"
        r"|shorter) than|>=",
    ),
    ("min", r"min(?:imum)?(?: \w+){0,2}?(?: is| of|:|=)?"),
    ("above", r"(?<!not )(?<!cannot )(?:be|value is) (?:greater|more) than|be >"),
    ("below", r"(?<!not )(?<!cannot )(?:be|value is) less than|be <"),
    ("multiple", r"multiple of"),
)
_BOUND_PATTERNS = [
    (kind, re.compile(rf"(?<!\w)(?:{words}) ?{_NUMBER}(?: (char|item|element|entr))?", re.I))
    for kind, words in _BOUNDS
]
_RANGE = re.compile(rf"(?:between|range|from) \[?(-?[\d.]*\d) ?(?:and|to|-|,|\.\.) ?{_NUMBER}")
_FORMAT = re.compile(r"\b(?:YYYY|MM|DD|HH)(?:[-/:.|T ]?(?:YYYY|YY|MM|DD|HH|SS))+Z?\b", re.I)
_STRFTIME = {"%Y": "YYYY", "%m": "MM", "%d": "DD", "%H": "HH", "%M": "MM", "%S": "SS"}
_PATTERN = re.compile(
    r"""match (?:the )?(?:regex|pattern)?:? ?['"/]?(\^.*\$|(?<=['"/]).+(?=['"/]))"""
)
_AFFIX = re.compile(
    r"""(start|begin|end|prefixed)s? with (?:an? )?(?:['"`]([^'"`]{1,16})['"`]"""
    r"""|(\S{1,8}?)[.,]?(?: |$))"""
)
_EXAMPLE = re.compile(r"""(?:like|e\.g\.,?|for example,?|such as) ['"`]?([\w:/+-]*\d[\w:/-]*)""")
_ONE_TASKS_AMOUNT = re.compile(r"balance|available|remaining|\bleft\b|in stock|owed|\byour\b", re.I)
_BARE_CHOICES = re.compile(r"(?:must|should) be ((?:[\w-]+, )*[\w-]+,? or [\w-]+)(?:[.;,(]|$| \()")
_WORDED = (
    (r"lower[- ]?case", Constraint.of("case", "lower")),
    (r"upper[- ]?case|capital letters|all caps", Constraint.of("case", "upper")),
    (
        r"digits only|only (?:contain )?digits",
        DIGITS_ONLY,
    ),
    (r"valid e-?mail", EMAIL_ADDRESS),
    (r"valid url", URL),
    (r"valid uuid", UUID),
    (r"(?:be|an) absolute", Constraint.of("prefix", "/")),
    (r"(?:not contain|without|no) (?:any )?(?:white)?spaces?\b", Constraint.of("unspaced")),
    (r"be (?:a )?positive", Constraint.of("above", 0)),
    (
        r"\bin (cents|pence|minor units|(?:milli)?seconds|minutes|hours|(?:kilo)?grams|bytes)\b",
        None,
    ),
    (r"(?:is|operation on) a directory", Constraint.of("said", "as a file, never a directory")),
    (r"(?:not|n't) be (?:empty|blank)", Constraint.of("said", "with a value that is not empty")),
)


def stated_constraints(message: str) -> list[Constraint]:
    """Return what one message of an error says that a value must be."""
    if choices := _choices(message):
        return [Constraint("one_of", choices)]
    if pattern := _PATTERN.search(message):
        return [_pattern(pattern[1])]
    found = {*_forms(message), *(() if _ONE_TASKS_AMOUNT.search(message) else _bounds(message))}
    if not found and (example := _EXAMPLE.search(message)):
        # The form of the example, never the example: a small model would send it as it is.
        forms = [t for t in forms_of(example[1]) if t.kind in ("format", "layout")]
        found = set(sorted(forms)[:1])
    return sorted(found)


def parse_list(text: str) -> tuple[str, ...]:
    """Return the items of a list that is written in any of the usual ways."""
    quoted = re.findall(r"""(?<!\w)['"`]([^'"`]{1,40})['"`]""", text)
    text = re.split(r"[\])}]|\.(?: |$)|;| \(", text)[0]
    items = quoted or [item.strip(" [({") for item in re.split(r",? or |,? and |[,|]", text)]
    return tuple(dict.fromkeys(items)) if all(0 < len(item.split()) < 4 for item in items) else ()


def _choices(message: str) -> tuple[str, ...]:
    found = _CHOICES.search(message) or _BARE_CHOICES.search(message)
    if not found or _FORMAT.search(found[1]):
        return ()
    items = parse_list(re.sub(r"(?i)[,;.(] *(?:but )?(?:got|received|not|you) .*", "", found[1]))
    # A list of ids or addresses is one task's data, not the tool's vocabulary.
    own = any(re.search(r"\d{4}|@", item) for item in items)
    return items if 1 < len(items) <= limits.MAX_CHOICES and not own else ()


def _forms(message: str) -> Iterator[Constraint]:
    if found := _TYPE.search(re.sub(r"^(\w+) type expected", r"expected \1", message)):
        yield Constraint.of("type", _TYPE_NAMES.get(found[1].lower(), found[1].lower()))
    spelled_out = re.sub("%[YmdHMS]", lambda code: _STRFTIME[code[0]], message)
    if found := _FORMAT.search(spelled_out):
        name = found[0].upper()
        yield Constraint.of(
            "format", f"{name} (24-hour)" if f"{name} (24-hour)" in FORMATS else name
        )
    elif found := re.search(r"ISO[- ]?\d{3,4}|RFC ?\d{4}|E\.164", message):
        yield Constraint.of("said", f"in the format {found[0]}")
    if found := re.search(r"be (?:exactly )?(\d\d?) digits", message):
        yield Constraint.of("layout", f"{found[1]} digits")
    wanted = re.search(_DEMAND, message, re.I)
    if wanted and (found := _AFFIX.search(message)) and "not " + found[1] not in message:
        affix = found[2] or found[3]
        if found[2] or not affix.islower() or not affix.isalpha():
            yield Constraint.of("suffix" if found[1] == "end" else "prefix", affix)
    for words, meaning in _WORDED:
        found = re.search(words, message, re.I)
        if found and meaning and meaning.kind == "case":
            if wanted and not re.search(
                rf"(?i)(?:not|no|one|contain an?) (?:\w+ )?(?:{words})", message
            ):
                yield meaning
        elif found and (meaning or wanted):
            yield meaning or Constraint.of("said", found[0])


def _bounds(message: str) -> Iterator[Constraint]:
    if found := _RANGE.search(message):
        if not re.search(r"char|item", message):
            yield Constraint.of("min", found[1])
            yield Constraint.of("max", found[2].replace(",", ""))
            return
        yield Constraint.of("longest", found[2], "items" if "item" in message else "characters")
    for kind, pattern in _BOUND_PATTERNS:
        if found := pattern.search(message):
            limit = found[1].replace(",", "").removesuffix(".0")
            unit = found[2] or ("char" if re.search("length|too long", message) else "")
            if unit and kind in ("max", "min"):
                noun = "characters" if unit == "char" else "items"
                yield Constraint.of("longest" if kind == "max" else "shortest", limit, noun)
            else:
                yield Constraint.of(kind, limit)


def _pattern(pattern: str) -> Constraint:
    """Name the format that a validator's pattern means, since small models cannot read one."""
    # The pattern comes from a log: a repeated group could take for ever even on a short example.
    if len(pattern) <= 120 and not re.search(r"\)[*+{]|(?:[*+].*){5}|\{\d{3}", pattern):
        try:
            fits = [
                name for name, (_, example) in FORMATS.items() if re.fullmatch(pattern, example)
            ]
        except re.error:
            fits = []
        if 0 < len(fits) <= 2 and not re.fullmatch(pattern, "99999999"):
            return Constraint.of("format", fits[0])
    return Constraint.of("pattern", pattern[:120])
