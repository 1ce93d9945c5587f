"""Advice that comes during an episode, with `recall=turn`, and so is not known before it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from distill.run import Run
from dosing.delivery.advisor import Advice, Advisor
from dosing.packs.pack import Pack, contents
from dosing.selection import Selection

CONTROL = "Try again."
"""Stands where the advice would be, to tell what the advice says from the fact that it came."""


@dataclass(frozen=True, slots=True)
class Recall:
    pack: Pack
    model: str
    dose: str
    tools: Sequence[str] | None = None
    control: bool = False

    @property
    def key(self) -> tuple[str, str, bool]:
        """Equal for two jobs of a task only if they would say the same in any conversation."""
        return self.pack.fingerprint, self.dose, self.control

    def start(self) -> Advisor:
        """For one conversation."""
        advisor = contents(self.pack).advisor(self.model, self.dose, self.tools)
        return _Control(advisor) if self.control else advisor

    def replay(self, run: Run) -> list[Advice]:
        """What would have been said at each step of a run, had the run gone the same way."""
        advisor = self.start()
        asked = any(step.kind == "user" for step in run.steps)
        said = [] if asked else [advisor.for_request(run.task)]
        for step in run.steps:
            if step.kind == "user":
                said.append(advisor.for_request(step.text))
            elif step.kind == "call":
                said.append(advisor.after_result(step.text, step.tool, step.arguments, step.error))
        return said


def as_control_text(shown: Selection) -> Selection:
    core, retrieved = (text and CONTROL for text in (shown.core_text, shown.retrieved_text))
    return Selection(dose=f"control:{shown.dose}", core_text=core, retrieved_text=retrieved)


class _Control(Advisor):
    """Speaks when the real one would, and gives no guideline."""

    def __init__(self, real: Advisor) -> None:
        self._real, self.core, self.shown = real, as_control_text(real.core), set()

    def notice(self, text: str) -> None:
        self._real.notice(text)

    def for_request(self, text: str) -> Advice:
        return Advice(text=self._real.for_request(text).text and CONTROL)

    def after_result(
        self, text: str, tool: str = "", arguments: Any = None, failed: bool = False
    ) -> Advice:
        return Advice(text=self._real.after_result(text, tool, arguments, failed).text and CONTROL)
