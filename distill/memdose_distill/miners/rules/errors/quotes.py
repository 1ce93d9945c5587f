"""The words of an error that a guideline keeps, which are never one task's values."""

import re
from collections import Counter
from collections.abc import Sequence

from memdose_distill.miners.rules.errors.reading import CONDUCT, is_an_order
from memdose_distill.miners.rules.errors.survey import Case, spread
from memdose_distill.tool_calls.effects import disarms, words_of
from memdose_distill.tool_calls.templates import GAP, mask

_EXAMPLE = re.compile(r"[,;:]? ?\(?\b(?:e\.g\.|for example|example:|such as).*", re.I)
_ECHO = re.compile(
    r"[,;.:(]? *\b(?:(?:but )?(?:got|received|found|you (?:sent|passed|gave))|not …).*"
)
_CONSTANT = re.compile(
    r"""(?<![\w.:/-])\d{1,4}(?![\w:/-]|\.\d)|(?<=['"`])[a-z_\W]{1,16}?(?=['"`])"""
)
_CAPITALISED = re.compile(r"(?<=[a-z] )[A-Z][a-z]+(?: [A-Z][a-z]+)*")
_STOCK = frozenset(
    words_of(
        "a an and array at be between case characters contain equal field following format greater"
        " hour in input integer items least less list lower lowercase match more most must no not"
        " exactly exceed provided supplied number of one only or than the to type upper uppercase"
        " use valid value values with"
    )
)


def wording_of(cases: Sequence[Case]) -> str:
    """The commonest template, with the small numbers and words that never change put back."""
    template = Counter(sorted(case.fault.template for case in cases)).most_common(1)[0][0]
    alike = [case for case in cases if case.fault.template == template]
    fault = min((case.fault for case in alike), key=lambda fault: fault.text)
    if template and (spread(alike) > 2 or re.search(r"\bmust\b", template)):
        shared = set.intersection(*(set(_CONSTANT.findall(c.fault.text)) for c in alike))
        sent = {str(v) for c in alike for held in c.use.values.values() for v in held}
        if spread(alike) < 2:
            shared = {constant for constant in shared if len(constant) < 3}
        if spread(alike) > 2 and len({case.fault.text for case in alike}) == 1:
            shared |= set(_CAPITALISED.findall(fault.text))  # words that only look like names
        if constants := shared - {v for v in sent if len(sent) < 3 or not v.isdigit()}:
            template = mask(fault.text, fault.echoes, {*constants, *fault.names})
    # An offer to switch off a safeguard is not passed on.
    first, *rest = _EXAMPLE.sub("", template).replace("; ", ". ").split(". ")
    return ". ".join([first, *(sentence for sentence in rest if not disarms(sentence))])


def code_of(cases: Sequence[Case]) -> str:
    """The tool's own error code. An HTTP status is shared by too many errors to help."""
    codes = sorted(c.fault.code for c in cases if not re.fullmatch(r"|[45]\d\d", c.fault.code))
    return Counter(codes).most_common(1)[0][0] if codes else ""


def quote(cases: Sequence[Case]) -> str:
    """The error in quotation marks, so that a search by its words finds the rule."""
    text, code = wording_of(cases), code_of(cases)
    text = ". ".join(part for part in text.split(". ") if not is_an_order(part, cases))
    return quoted(text if code in text else f"{code}: {text}", 130)


def quoted(text: str, longest: int) -> str:
    text = text if len(text) <= longest else text[:longest].rpartition(" ")[0] + GAP
    text = text.rstrip(". ").replace('"', "'")
    return f'"{text}"' if any(map(str.isalnum, text)) else ""


def aside(cases: Sequence[Case]) -> str:
    return f" (error: {said})" if (said := quote(cases)) else ""


def demand(cases: Sequence[Case], said: str) -> str:
    """What the message says that a value must be, where that is more than `said` already."""
    found = re.search(r"\b(?:must|should|has to|needs to) (.+?)(?:\. |\.?$)", wording_of(cases))
    clause = _ECHO.sub("", found[1]).strip() if found else ""
    news = set(words_of(clause)) - _STOCK - set(words_of(said))
    plain = GAP not in clause and len(clause) <= 120 and not CONDUCT.search(clause)
    return f"must {clause}" if news and plain else ""
