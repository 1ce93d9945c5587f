"""What one model is shown for one task."""

from dataclasses import dataclass

from memdose_dosing.tokens import estimate_tokens


@dataclass(frozen=True, slots=True, kw_only=True)
class Selection:
    dose: str
    calibrated: bool = False
    """This dose of these very guidelines was measured for the model."""
    stale: bool = False
    """The dose is the model's prescription, but that was measured on other guidelines."""
    core: tuple[str, ...] = ()
    """Ids of the guidelines in the fixed part. For the dose `full`, that is all of them."""
    retrieved: tuple[str, ...] = ()
    core_text: str = ""
    """Byte-identical for every task, so that a provider can cache it."""
    retrieved_text: str = ""

    @property
    def text(self) -> str:
        return "\n\n".join(part for part in (self.core_text, self.retrieved_text) if part)

    @property
    def tokens(self) -> int:
        return estimate_tokens(self.text)
