"""Choosing guidelines to look at."""

import re
from dataclasses import dataclass

from memdose_dosing.guideline import Guideline, Scope
from memdose_dosing.scope import in_scope


@dataclass(frozen=True, slots=True, kw_only=True)
class Filter:
    """A guideline has to pass each field that is set."""

    everything: bool = False
    """Undeliverable ones too. Naming a status has the same effect."""
    statuses: tuple[str, ...] = ()
    kinds: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    scope: Scope = Scope()
    min_confidence: float = 0.0
    words: tuple[str, ...] = ()
    stale: bool = False

    def allows(self, guideline: Guideline) -> bool:
        text = f"{guideline.when} {guideline.text}".casefold()
        return (
            (guideline.status in self.statuses if self.statuses else self._shown(guideline))
            and (not self.kinds or guideline.kind in self.kinds)
            and (not self.tools or any(_about(guideline, tool, text) for tool in self.tools))
            and in_scope(guideline, self.scope)
            and guideline.confidence >= self.min_confidence
            and all(word in text for words in self.words for word in words.casefold().split())
            and (not self.stale or bool(guideline.stale))
        )

    def _shown(self, guideline: Guideline) -> bool:
        held = self.stale and guideline.status == "candidate"
        return self.everything or guideline.deliverable or held


def _about(guideline: Guideline, tool: str, text: str) -> bool:
    """`send` finds `apis.mail.send`. An import names its tools only in its text."""
    if not guideline.tools:
        return re.search(rf"(?<!\w){re.escape(tool.casefold())}(?!\w)", text) is not None
    return any(f".{tool}.".casefold() in f".{name}.".casefold() for name in guideline.tools)
