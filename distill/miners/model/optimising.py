"""What a DSPy optimiser needs to improve the teacher's program: examples, and a metric."""

from collections.abc import Iterable, Sequence
from typing import Any

import dspy

from distill.grounding.toolbox import Toolboxes, place_of
from distill.miners.model.draw import UNKNOWN_ROOM, prompts_for, resolved
from distill.miners.model.lessons import lessons_from
from distill.miners.model.programs import Proposal
from distill.run import Run


class Exercises:
    def __init__(self, tasks: Iterable[Sequence[Run]], toolboxes: Toolboxes) -> None:
        self.examples: list[Any] = []
        """Each task's prompt as a `dspy.Example`, with inputs and no label."""
        self._behind = {}
        for runs in (runs for runs in tasks if any(run.steps for run in runs)):
            toolbox = toolboxes[place_of(runs[0])]
            for inputs, transcript in prompts_for(runs, toolbox, UNKNOWN_ROOM):
                self.examples.append(dspy.Example(**inputs).with_inputs(*inputs))
                self._behind[transcript.text] = runs, toolbox, transcript.steps

    def grounded(self, example: Any, prediction: Any, *_: Any, **__: Any) -> float:
        """A DSPy metric: the share of the lessons that would be delivered, or 0 with none."""
        runs, toolbox, steps = self._behind[example.runs]
        proposals = [resolved(p, steps) for p in prediction.lessons if isinstance(p, Proposal)]
        lessons = lessons_from(proposals, runs, toolbox, "")
        return sum(not (x.refused or x.doubt) for x in lessons) / max(1, len(prediction.lessons))
