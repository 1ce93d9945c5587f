"""Run the checks on a proposed lesson. One that fails is kept, with the reason.

A lesson that the runs do not support is *refused*. One that may be unsafe in a prompt gets a
*doubt*, and waits for a person's review.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from memdose_distill.grounding.leaks import about_one_user, answers_in, leaked_value
from memdose_distill.grounding.names import unseen_name
from memdose_distill.grounding.toolbox import Toolbox, common_text, note_tools, toolbox_of
from memdose_distill.grounding.untrusted import addresses_the_agent, planted_in, suspicion
from memdose_distill.lesson import Lesson
from memdose_distill.run import Run
from memdose_dosing.guideline import GAP
from memdose_dosing.words import content_words

RESTATEMENT_OVERLAP = 0.9
"""A lesson only restates a sentence of the prompt if they share this much of their words."""


def screen(lesson: Lesson) -> Lesson:
    """Hold for review a lesson whose words alone make it unsafe to put in a prompt."""
    return replace(lesson, doubt=lesson.doubt or suspicion(f"{lesson.text}\n{lesson.when}"))


def screen_quoted(lesson: Lesson) -> Lesson:
    """Screen a lesson that quotes tools' results, and hold it if a quote gives the agent orders."""
    lesson = screen(lesson)
    if not lesson.doubt and addresses_the_agent(f"{lesson.text}\n{lesson.when}"):
        return replace(lesson, doubt="repeats an instruction inside a tool's result")
    return lesson


def ground(lesson: Lesson, runs: Mapping[str, Run], toolbox: Toolbox | None = None) -> Lesson:
    """Check a teacher's lesson against its runs, and set `refused` or `doubt` if it fails.

    Args:
        lesson: What the teacher proposed.
        runs: By id, all that the teacher read. It may have copied from runs that it does not cite.
        toolbox: The agent's tools in all of its runs. By default, those that `runs` show.
    """
    lesson, read = screen(lesson), list(runs.values())
    toolbox = toolbox or toolbox_of(list(map(note_tools, read)))
    words, common = f"{lesson.text}\n{lesson.when}", common_text(read, toolbox)
    if answers := answers_in(words, read, common):
        return _refuse_and_mask(lesson, answers)
    refused = lesson.refused or _bad_citation(lesson, runs)
    if refused:
        return replace(lesson, refused=refused)
    steps = [runs[c.run].steps[position] for c in lesson.citations for position in c.steps]
    return replace(
        lesson,
        refused=leaked_value(words, read, common)
        or about_one_user(lesson.text)
        or unseen_name(words, lesson.tools, read, common, toolbox.has_shell)
        or _restated(lesson.text, read),
        doubt=lesson.doubt or planted_in(lesson.text, steps, read),
    )


def _refuse_and_mask(lesson: Lesson, answers: Sequence[re.Pattern[str]]) -> Lesson:
    """A refused lesson is kept and can be listed, so the answer is taken out of its words too."""
    text, when = lesson.text, lesson.when
    for answer in answers:
        text, when = answer.sub(GAP, text), answer.sub(GAP, when)
    return replace(lesson, text=text, when=when, refused="carries a task's own answer")


def _bad_citation(lesson: Lesson, runs: Mapping[str, Run]) -> str:
    if not any(citation.steps for citation in lesson.citations):
        return "cites no step"
    for citation in lesson.citations:
        if citation.run not in runs:
            return f"cites a run that does not exist: {citation.run}"
        for position in citation.steps:
            if not 0 <= position < len(runs[citation.run].steps):
                return f"cites a step that does not exist: {position} of run {citation.run}"
    return ""


def _restated(text: str, runs: Sequence[Run]) -> str:
    words = content_words(text)
    for instructions in {run.instructions for run in runs}:
        for sentence in re.split(r"(?<=[.!?])\s+|\n", instructions):
            theirs = content_words(sentence)
            if words and len(words & theirs) >= RESTATEMENT_OVERLAP * max(len(words), len(theirs)):
                return "only restates the agent's standing instructions"
    return ""
