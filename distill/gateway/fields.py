"""Fields of a model's reply that both DSPy programs have, read forgivingly."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

LONGEST_TEXT = 320
LONGEST_WHEN = 140


def _numbers(value: Any) -> Any:
    """Models also write line numbers as `"[3]"`, `"3, 4"` or one bare number."""
    items = value if isinstance(value, list) else [value]
    return [
        number
        for item in items
        for number in (re.findall(r"\d{1,9}", item) if isinstance(item, str) else [item])
    ]


def bounded(**limit: Any) -> Any:
    """A limit for the schema alone: a model that ignores it has not made its reply unreadable."""
    return Field(json_schema_extra=limit)


Numbers = Annotated[list[int], BeforeValidator(_numbers)]
When = Annotated[str, BeforeValidator(lambda value: value or ""), bounded(maxLength=LONGEST_WHEN)]
