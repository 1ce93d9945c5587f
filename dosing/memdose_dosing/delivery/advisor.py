"""Advice at the moment that it applies: with a user's request, and after a tool's error."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from memdose_dosing.delivery.query import own_words
from memdose_dosing.delivery.regimen import Regimen
from memdose_dosing.guideline import REPEATED, Guideline
from memdose_dosing.projects import as_shown_in
from memdose_dosing.render import MENDING_HEADING, REQUEST_HEADING, render_part
from memdose_dosing.retrieval.ranking import Retriever
from memdose_dosing.retrieval.tuning import TURN_TUNING
from memdose_dosing.tokens import estimate_tokens
from memdose_dosing.tool_errors import looks_failed
from memdose_dosing.tools import subjects, was_called

_TELLING_WORDS = 3
"""A template needs this many to be recognised where the tool is unknown."""
_KEPT_FOR_ERRORS = 1 / 3
"""The share of the budget that later requests leave, since advice after an error is the surer."""


@dataclass(frozen=True, slots=True)
class Advice:
    ids: tuple[str, ...] = ()
    text: str = ""
    """Empty where nothing applies."""


class Advisor:
    """Follows one conversation, so that nothing is said twice and the budget holds for all of it.

    `shown` and `spent` are all that has to be saved to go on in another process.
    """

    def __init__(
        self, guidelines: Sequence[Guideline], regimen: Regimen, retriever: Callable[[], Retriever]
    ) -> None:
        self.dose, self.core = regimen.dose, regimen.fixed
        self.shown = set(regimen.fixed.core)
        self.spent = 0
        self._guidelines, self._regimen, self._retriever = guidelines, regimen, retriever
        self._in_view: list[str] = []
        self._answered: set[tuple[str, str, str]] = set()

    def notice(self, text: str) -> None:
        """Text that the model has in view, such as a rule file. What it holds is not repeated."""
        self._in_view.append(text)

    def for_request(self, text: str) -> Advice:
        """Its text goes after the user's words, where a small model heeds it more."""
        if text.strip():  # Anthropic's results come in user messages that say nothing else
            self._answered.clear()
        kept = int(self.dose.budget * _KEPT_FOR_ERRORS) if self.spent else 0
        words = own_words(text)
        if not words.strip() or not self._has_room(kept):
            return Advice()
        retriever, allowed = self._retriever(), self._regimen.allowed
        pasted = [i for i in retriever.errors.matches(words, True, _TELLING_WORDS) if allowed[i]]
        scores = retriever.scores(words, tuning=TURN_TUNING)
        like = retriever.on_target(scores, allowed & ~retriever.only_mends, TURN_TUNING)
        return self._give(REQUEST_HEADING, [*pasted, *self._without_parts(like)], kept)

    def after_result(
        self, text: str, tool: str = "", arguments: Any = None, failed: bool = False
    ) -> Advice:
        """The known fix for an error, or else what is known of that tool. Its text goes after it.

        A result is an error if it is flagged as `failed`, says so, or fits a guideline's template.
        So is going in circles: a call that this turn has made before, and with the same result.
        """
        if not text.strip() or not self._has_room():
            return Advice()
        retriever, allowed = self._retriever(), self._regimen.allowed
        failed = failed or looks_failed(text)
        call = str(arguments or "").replace("\\n", " ")
        unknown = not tool and not call

        def concerns(position: int) -> bool:
            names = subjects(self._guidelines[position])
            return not names or any(was_called(n, tool, text if unknown else call) for n in names)

        matches = retriever.errors.matches(text, failed, _TELLING_WORDS if unknown else 1)
        found = [i for i in matches if allowed[i] and (unknown or concerns(i))]
        if not (failed or unknown) and (tool, call, text) in self._answered:
            found += [
                i for i in retriever.errors.matches(REPEATED, True) if allowed[i] and concerns(i)
            ]
        self._answered.add((tool, call, text))
        if failed and not found:
            found = self._searched(text, lambda position: unknown or concerns(position))
        if failed and not found:
            described = (i for i, g in enumerate(self._guidelines) if g.about_arguments and g.tools)
            found = [i for i in described if allowed[i] and concerns(i)]
        return self._give(MENDING_HEADING, found)

    def _without_parts(self, positions: Sequence[int]) -> list[int]:
        """A rule about some of a procedure's steps adds nothing to it, and is kept for an error."""
        steps = [set(g.tools) for i in positions if (g := self._guidelines[i]).is_procedure]

        def is_part(guideline: Guideline) -> bool:
            tools = set(guideline.tools)
            if guideline.is_procedure:
                return any(tools < whole for whole in steps)
            return len(tools) > 1 and any(tools <= whole for whole in steps)

        return [i for i in positions if not is_part(self._guidelines[i])]

    def _searched(self, error: str, concerns: Callable[[int], bool]) -> list[int]:
        """Among guidelines without a template, such as a person's or a teacher's."""
        open_to = self._regimen.allowed & np.array(
            [
                not (g.errors or g.by_request or g.about_arguments) and concerns(position)
                for position, g in enumerate(self._guidelines)
            ]
        )
        if not open_to.any():
            return []
        scores = self._retriever().scores("", error, TURN_TUNING)
        return self._retriever().on_target(scores, open_to, TURN_TUNING)

    def _has_room(self, kept: int = 0) -> bool:
        retrievable = self.dose.retrieves and self._regimen.retrievable
        return retrievable and self.spent + kept < self.dose.budget

    def _give(self, heading: str, candidates: Iterable[int], kept: int = 0) -> Advice:
        def text(positions: Sequence[int]) -> str:
            project = self._regimen.project
            return render_part(
                heading, [as_shown_in(self._guidelines[i], project) for i in positions]
            )

        def cost(positions: Sequence[int]) -> int:
            return estimate_tokens(f"{text(positions)}\n\n")

        new = [i for i in candidates if not self._stands_in_view(self._guidelines[i])]
        seen = [i for i, g in enumerate(self._guidelines) if g.id in self.shown] if new else []
        room = self.dose.budget - self.spent - kept
        chosen = self._retriever().take(new, seen, self.dose.top, lambda some: cost(some) <= room)
        if not chosen:
            return Advice()
        advice = Advice(tuple(self._guidelines[i].id for i in chosen), text(chosen))
        self.shown.update(advice.ids)
        self.spent += cost(chosen)
        return advice

    def _stands_in_view(self, guideline: Guideline) -> bool:
        return any(guideline.text in text for text in self._in_view)
