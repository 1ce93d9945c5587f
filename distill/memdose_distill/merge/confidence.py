"""Whether a guideline is true, and how often it is needed. No model's opinion enters either."""

from memdose_distill.lesson import Checked

_DOUBT = 2
"""Every guideline starts as if this many scenarios spoke against it."""
_HEARSAY = 0.4
"""What an import is worth, in scenarios, until runs of our own speak for it."""
_STATED = 2
"""What it is worth that the tool's own error states the rule."""


def confidence(
    support: int, against: int, imported: bool = False, checked: Checked | None = None
) -> float:
    if imported and not support:
        return round(_HEARSAY / (against + _DOUBT), 4)
    weight = sum(_in_favour(support, checked).values())
    return round(weight / (weight + against + _DOUBT), 4)


def show_working(
    support: int, against: int, imported: bool = False, checked: Checked | None = None
) -> str:
    """The sum, as a person would check it."""
    result = f"{confidence(support, against, imported, checked):.2f}"
    if imported and not support:
        return (
            f"{_HEARSAY} / ({against} against + {_DOUBT}) = {result}: imported, and none of this "
            "library's runs speak for it"
        )
    parts = _in_favour(support, checked)
    weight = sum(parts.values())
    detail = " + ".join(f"{number} {what}" for what, number in parts.items() if number)
    return (
        f"{weight} for / ({weight} for + {against} against + {_DOUBT}) = {result}, "
        "counting distinct scenarios" + (f" ({detail})" if weight != support else "")
    )


def _in_favour(support: int, checked: Checked | None) -> dict[str, int]:
    """Keeping a rule and working agrees with it, but cannot prove it: it may at most double it."""
    if not checked or not support:
        return {"support": support}
    kept = min(checked.kept_worked, checked.broke_failed)
    stated = _STATED * checked.stated
    return {"support": support, "that kept it and worked": kept, "as the error says so": stated}


def reach(support: int, mined: int) -> float | None:
    """The share of new scenarios that need it. Having been seen at all flatters it by a half."""
    return float(f"{(support - 0.5) / mined:.3g}") if support and mined else None


def clearly_stronger(support: int, rival_support: int) -> bool:
    """Whether one side of a conflict may supersede the other without a person's review."""
    return support >= 3 * max(rival_support, 1)
