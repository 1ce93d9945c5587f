"""How the page writes figures and other people's text."""

import math
import re

from memdose_eval.calibration.wording import with_interval

UNKNOWN = "unknown"

# Escaping makes markup harmless, but these could still reorder or hide the text around them.
_UNSEEN = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)


def visible(value: object) -> object:
    if type(value) is not str:  # markup that the templates made is a subclass
        return value
    return _UNSEEN.sub(lambda found: ascii(found[0])[1:-1], value)


def signed(value: float) -> str:
    return with_interval(value, None).replace("-", "\N{MINUS SIGN}")


def score(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.1f}"


def usd(value: float | None) -> str:
    if value is None:
        return UNKNOWN
    places = max(2, 2 - math.floor(math.log10(value))) if value > 0 else 2
    whole, _, cents = f"{value:,.{places}f}".partition(".")
    return f"${whole}.{cents.rstrip('0').ljust(2, '0')}"


def tokens(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:,.0f}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
