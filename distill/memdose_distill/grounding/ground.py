"""Compare a proposed lesson with its runs. One that fails is kept, with the reason.

A lesson that the runs do not support is *refused*. One that may be unsafe in a prompt gets a
*doubt*, and waits for a person's review.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from memdose_distill.grounding import settings
from memdose_distill.grounding.injection import addresses_the_agent, planted_in, suspicion
from memdose_distill.grounding.leaks import about_one_user, answers_in, leaked_value
from memdose_distill.grounding.toolbox import (
    QUOTED,
    Toolbox,
    common_text,
    note_tools,
    step_text,
    toolbox_of,
)
from memdose_distill.records import Lesson, Run
from memdose_dosing.checks import Check
from memdose_dosing.records import GAP
from memdose_dosing.text import content_words, split_sentences

_TOKEN = re.compile(r"(?<![\w-])--[a-z][\w-]+|\w+(?:\.\w+)*\(?")
_CODE_LIKE = re.compile(r"[^\W_]_+[^\W_]|^[a-z]{2,}[A-Z]|[a-z]{2}\.[a-z]{2}|^--")
_LISTED_VALUES = re.compile(
    r"(?:\b(?:be|to|use|pass) one of|\b(?:allowed|valid|accepted|permitted) (?:values|options)"
    r"[\w ]{0,30}?(?: are|:))[: ]+((?:[\w-]+(?:, (?:or |and )?| or | and ))+[\w-]+)(?=[.;)]|$)",
    re.IGNORECASE | re.MULTILINE,
)
_NAMED_IN_PROSE = re.compile(
    r"\b(?:the|its) ([a-z]\w+) (?:argument|parameter)\b|\b(?:[Cc]all|[Uu]se) the ([a-z]\w+) tool\b"
)
_ADJECTIVE = re.compile(
    r"\w+(?:ed|ing|al|ate)|same|right|correct|wrong|first|second|last|other|exact|proper|relevant"
)
_FORMAT = re.compile(r"[YMDHSXNTZhmsdy#:/+. ()-]{2,}|.*(?:[<{…*]|\.\.\.).*")
_COMMAND = re.compile(r"`[a-z][a-z\d-]*(?: [^`\n]+)?`")
_PATTERN_PART = re.compile(r"\\[A-Za-z]|[\w@][\w@. -]*")
_KEYWORDS = frozenset({"true", "false", "null", "none", "int", "str", "float", "bool", "list"})


def screen(lesson: Lesson) -> Lesson:
    """Hold for review a lesson whose words alone make it unsafe to put in a prompt."""
    return replace(lesson, doubt=lesson.doubt or suspicion(f"{lesson.text}\n{lesson.when}"))


def screen_quoted(lesson: Lesson) -> Lesson:
    """Screen a lesson that quotes tools' results, and hold it if a quote gives the agent orders."""
    return hold_quoted_orders(screen(lesson))


def hold_quoted_orders(lesson: Lesson) -> Lesson:
    """Hold for review a lesson in which a quote from a tool's result gives the agent orders."""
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
    check = lesson.check
    if check and leaked_value(_patterns(check), read, common):
        check = None  # It could fire in no other task, and a pack would publish the value.
    return replace(
        lesson,
        refused=leaked_value(words, read, common)
        or about_one_user(lesson.text)
        or _unseen_name(words, lesson.tools, read, common, toolbox.has_shell)
        # With a check, a repeated instruction is new in that it comes just when it is broken.
        or ("" if check else _restated(lesson.text, read)),
        check=check,
        doubt=lesson.doubt or planted_in(lesson.text, steps, read),
    )


def _patterns(check: Check) -> str:
    """Write a check's patterns and paths as a list of words. Limits such as dates are left out."""
    keys = ("matches", "user", "error", "arg", "seen", "path")
    texts = (test[key] for test in check.to_json()["if"] for key in keys if key in test)
    return ", ".join(["words", *(part for text in texts for part in _PATTERN_PART.findall(text))])


def _refuse_and_mask(lesson: Lesson, answers: Sequence[re.Pattern[str]]) -> Lesson:
    """A refused lesson is kept and can be listed, so the answer is taken out of its words too."""
    text, when = lesson.text, lesson.when
    for answer in answers:
        text, when = answer.sub(GAP, text), answer.sub(GAP, when)
    return replace(lesson, text=text, when=when, check=None, refused="carries a task's own answer")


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
        for sentence in (s for line in instructions.splitlines() for s in split_sentences(line)):
            theirs = content_words(sentence)
            needed = settings.RESTATEMENT_OVERLAP * max(len(words), len(theirs))
            if words and len(words & theirs) >= needed:
                return "only restates the agent's standing instructions"
    return ""


# Names and values that the runs never show


def _unseen_name(
    text: str, tools: Sequence[str], runs: Sequence[Run], common: str, has_shell: bool
) -> str:
    """Give the reason to refuse a lesson that invents a name or a value, or an empty string.

    Args:
        text: The lesson's words.
        tools: The tools that it says it is about.
        runs: The runs that its writer read.
        common: Text that is the same for every task, such as the tools' schemas.
        has_shell: The agent can run any command, so commands in the lesson are not checked.
    """
    steps = [step for run in runs for step in run.steps]
    calls = "\n".join({common, *(step_text(step) for step in steps if step.kind == "call")})
    talk = "\n".join(step.text for step in steps if step.kind != "call").casefold()
    everything = f"{calls.casefold()}\n{talk}"
    if has_shell:
        text = _COMMAND.sub("", text)
    for tool in tools:
        if not all(_occurs(part, calls) for part in tool.split(".")):
            return f"names a tool that the agent did not have: {tool}"
    for name in _identifiers(text):
        if not all(_occurs(part.casefold(), everything) for part in name.split(".")):
            return f"names something that is not in the runs or the tools: {name}"
    for value in _values(text):
        # Letter case is often the very rule, so a single word has to match a call exactly.
        exact = _occurs(value, calls) or _occurs(value.casefold(), talk)
        if not exact and not (" " in value and value.casefold() in everything):
            return f"names a value that is not in the runs or the tools: {value}"
    return ""


def _identifiers(text: str) -> Iterator[str]:
    for token in _TOKEN.findall(text):
        name = token.removesuffix("(")
        if _CODE_LIKE.search(name) or (token != name and f"{token}s)" not in text):
            yield name
    for argument, tool in _NAMED_IN_PROSE.findall(text):
        if not _ADJECTIVE.fullmatch(argument or tool):
            yield argument or tool


def _values(text: str) -> Iterator[str]:
    listed = (
        re.split(r", (?:or |and )?| or | and ", found) for found in _LISTED_VALUES.findall(text)
    )
    for value in (*QUOTED.findall(text), *(value for values in listed for value in values)):
        value = value.strip(" .,")
        is_code = re.search(r"[=(\[|]", value)  # its identifiers are checked, not its spelling
        is_mark = not any(map(str.isalnum, value))  # such as the "@" or "/" that a value must have
        if not (is_mark or is_code or _FORMAT.fullmatch(value) or value.lower() in _KEYWORDS):
            yield value


def _occurs(name: str, text: str) -> bool:
    """As a whole word, in the singular or the plural. Escaped line breaks also end a word."""
    stem = re.escape(name.removesuffix("s") or name)
    start = r"(?:(?<![^\W_])|(?<=\\[nt]))" if name[:1].isalnum() else ""
    end = r"s?(?![^\W_])" if name[-1:].isalnum() else ""  # ".csv" and "src/" are parts of a value.
    return bool(re.search(f"{start}{stem}{end}", text))
