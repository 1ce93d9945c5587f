"""The dose calibrated for one model, with its evidence."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from memdose_dosing.guideline import Scope


@dataclass(frozen=True, slots=True, kw_only=True)
class Prescription:
    model: str
    dose: str
    """A dose's name, with its sizes where they are not the defaults."""
    environment: str
    library_version: int
    guidelines_digest: str
    """`Pack.fingerprint` of what was measured. When it differs, the prescription is stale."""
    scope: Scope = Scope()
    """The guidelines were limited to this scope."""
    pattern: str = ""
    conclusive: bool = False
    gain_proven: bool = False
    contaminated: bool = False
    """Measured, by override, on scenarios that the guidelines were mined from."""
    stale: bool = False
    episodes: int = 0
    evidence: Mapping[str, Any] = field(default_factory=dict)
    """The verdict as JSON: totals and intervals for each dose, and no per-task results."""
