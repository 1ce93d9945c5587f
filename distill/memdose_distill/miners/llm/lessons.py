"""Turns the teacher's proposals into lessons, with their tools and citations, and checks them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, NotRequired, TypedDict

from memdose_distill.grounding.ground import ground
from memdose_distill.grounding.toolbox import Toolbox
from memdose_distill.miners.llm import settings
from memdose_distill.records import Citation, Lesson, Run
from memdose_distill.tool_calls.parse import calls_of
from memdose_dosing.checks import Check
from memdose_dosing.records import Kind
from memdose_dosing.text import content_words, split_sentences

_STANDING_ORDER = re.compile(
    r"\b(?:always|never|from now on|going forward|in (?:the )?future|whenever|every time"
    r"|new (?:rule|policy)|(?:all|every|any) (?:customer|user|caller)s?)\b",
    re.IGNORECASE,
)


class SavedProposal(TypedDict):
    """A proposal as libraries store it, so the keys must not change."""

    text: str
    when: str
    kind: Kind
    steps: Sequence[tuple[str, int]]
    """The cited steps, each as a run's id and a position in that run."""
    refused: str
    """Why it cannot be used, or empty."""
    check: NotRequired[dict[str, Any]]


DiagnosisVerdict = Literal["lesson", "covered", "nothing", "expected_wrong"]
"""A new lesson; an existing guideline; nothing to learn; or a wrong expected answer."""


class Diagnosis(TypedDict):
    """The teacher's opinion of what went wrong in one run. Nothing has tested it."""

    run: str
    step: int
    cause: str
    right_action: str
    verdict: DiagnosisVerdict
    covered_by: str
    """The `digest` of the covering guideline's text, or empty. The text may later be forgotten."""


class SavedAnswer(TypedDict):
    """All that the teacher said about one task, as libraries store it."""

    diagnoses: list[Diagnosis]
    lessons: list[SavedProposal]


def lessons_from(
    proposals: Sequence[SavedProposal], runs: Sequence[Run], toolbox: Toolbox, teacher: str
) -> list[Lesson]:
    """Make a lesson of each proposal. One that fails a check is kept, with the reason."""
    runs_by_id = {run.id: run for run in runs}
    calls = {run.id: [(call.tool, call.step) for call in calls_of(run)] for run in runs}
    lessons = []
    for proposal in proposals:
        cited: dict[str, set[int]] = {}
        for run, position in proposal["steps"]:
            cited.setdefault(run, set()).add(position)
        tools = _cite_named_tools(f"{proposal['text']} {proposal['when']}", cited, calls, toolbox)
        check = Check.from_json(proposal["check"]) if "check" in proposal else None
        if (
            check
        ):  # The guideline is about the call that it holds, even if its words do not name it.
            tools = tuple(sorted({*tools, *toolbox.tools.intersection(check.before)}))
        lesson = Lesson(
            check=check,
            text=proposal["text"],
            when=proposal["when"],
            kind=proposal["kind"],
            origin=f"model:{teacher}",
            tools=tools,
            citations=tuple(Citation(run, tuple(sorted(cited[run]))) for run in sorted(cited)),
            refused=proposal["refused"],
        )
        lesson = ground(lesson, runs_by_id, toolbox)
        if not lesson.doubt and _repeats_the_public(lesson, runs):
            doubt = "repeats what a user who is not the owner told the agent"
            lesson = replace(lesson, doubt=doubt)
        lessons.append(lesson)
    return lessons


def _cite_named_tools(
    text: str,
    cited: dict[str, set[int]],
    calls: Mapping[str, Sequence[tuple[str, int]]],
    toolbox: Toolbox,
) -> tuple[str, ...]:
    """Return the tools that `text` names, and add the nearest call of each to `cited`."""
    words = set(re.findall(r"\w+(?:-\w+)*", text))
    made = [(tool, run, step) for run in sorted(cited) for tool, step in calls[run]]
    tools = []
    for tool in sorted({tool for tool, _, _ in made} | toolbox.tools):
        name = tool.rpartition(".")[2]
        if name not in words:
            continue
        by_distance = sorted(
            (min(abs(step - other) for other in cited[run]), run, step)
            for called, run, step in made
            if called == tool
        )
        # `find` or `think` may be just a word, unless a call of it is cited or is one step away.
        if (by_distance and by_distance[0][0] <= 1) or not name.isalpha() or f"`{name}`" in text:
            tools.append(tool)
            for _, run, step in by_distance[:1]:
                cited[run].add(step)
    return tuple(tools)


def _repeats_the_public(lesson: Lesson, runs: Sequence[Run]) -> bool:
    """Whether a lesson rests on the public's words alone, or repeats a standing order of theirs."""
    public = {
        (run.id, position): step.text
        for run in runs
        if not run.from_owner
        for position, step in enumerate(run.steps)
        if step.rejected or (step.kind == "user" and not step.harness)
    }
    cited = {(citation.run, step) for citation in lesson.citations for step in citation.steps}
    if cited and cited <= public.keys():
        return True
    words = content_words(lesson.text)
    sentences = (
        s
        for text in set(public.values())
        for line in text.splitlines()
        for s in split_sentences(line)
    )
    orders = (content_words(sentence) for sentence in sentences if _STANDING_ORDER.search(sentence))
    return any(
        len(words & order)
        >= max(settings.MIN_SHARED_WORDS, settings.MIN_SHARED_SHARE * min(len(words), len(order)))
        for order in orders
    )
