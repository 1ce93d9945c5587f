"""Confidence, from counts of scenarios. No model's opinion enters it."""

_DOUBT = 2
"""Every guideline starts as if this many scenarios spoke against it."""
_HEARSAY = 0.4
"""What an import is worth, in scenarios, until runs of our own speak for it."""


def confidence(support: int, against: int, imported: bool = False) -> float:
    weight = support or (_HEARSAY if imported else 0)
    return round(weight / (support + against + _DOUBT), 4)


def show_working(support: int, against: int, imported: bool = False) -> str:
    """The sum, as a person would check it."""
    result = f"{confidence(support, against, imported):.2f}"
    if imported and not support:
        return (
            f"{_HEARSAY} / ({against} against + {_DOUBT}) = {result}: imported, and none of this "
            "library's runs speak for it"
        )
    return (
        f"{support} for / ({support} for + {against} against + {_DOUBT}) = {result}, "
        "counting distinct scenarios"
    )


def clearly_stronger(support: int, rival_support: int) -> bool:
    """Whether one side of a conflict may supersede the other without a person's review."""
    return support >= 3 * max(rival_support, 1)
