"""Code that invented, overlooked or miscalled a function which its instructions list.

The advice repeats the signature, since the agent has shown that it loses it in a long list. It
names only the right function, because a small model copies any name that it sees. The optional
arguments are in the call too: listed apart, they are dropped even where the task gives them.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass
from functools import lru_cache
from math import log

from distill.calls.parse import calls_of, python_steps
from distill.calls.python_code import FORBIDDEN
from distill.calls.records import POSITIONAL
from distill.lesson import Citation, Lesson
from distill.miners.evidence.attempts import Use
from distill.miners.evidence.faults import words_of
from distill.run import Run
from dosing.retrieval.gist import gist

_SIGNATURE = re.compile(r"^[ \t*`-]*(?:def )?([A-Za-z_][\w.]*)\(([^()\n]*)\)", re.M)
_PARAMETER = re.compile(r"\s*(\w+)\s*(?::[^=]+)?(=.*)?")
_MEANINGS = {
    r"\b(?:os\.(?:rename|replace)|shutil\.move)\(": "move file",
    r"\b(?:mkdir|makedirs)\(": "create directory folder",
    r"\bopen\([^\n]*['\"][wa]['\"]|\.write_text\(": "create write file content",
    r"\bshutil\.copy\w*\(": "copy file",
}
"""What plain Python does, in the words that a tool for the same job would use."""
_READING = re.compile(r"(?:get|show|list|search|find|fetch|read|view|look|query|check|count)")
_MAKING = frozenset({"add", "create", "make", "new", "record", "send"})
"""Verbs that a task leaves unsaid: "text Bo" asks for send_text, "a file" not for delete_file."""
_NOT_ASKED = re.compile(r"(?:\b(?:not|never|without|no|avoid)\b|n't\b)[^.,;:!?]*", re.I)
_MARGIN = 1.25
"""How far the best function must lead the next."""
_TASK_MARGIN = 1.5
"""The same where only the task's words speak for it."""


@dataclass(frozen=True, slots=True)
class Signature:
    name: str
    required: tuple[str, ...]
    optional: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class _Stray:
    citation: Citation
    failed: bool
    purpose: str
    """The invented name as words, if there was one."""
    scenario: str
    right: Signature


@lru_cache(maxsize=64)
def signatures_in(instructions: str) -> Mapping[str, Signature]:
    found: dict[str, Signature] = {}
    for name, inside in _SIGNATURE.findall(instructions):
        parts = [_PARAMETER.fullmatch(p) for p in re.sub(r"\[.*?\]", "", inside).split(",") if p]
        if all(parts) and re.search("[._]", name):
            required = tuple(part[1] for part in parts if part and not part[2])
            optional = tuple(part[1] for part in parts if part and part[2])
            found.setdefault(name, Signature(name, required, optional))
    return found


class Strays:
    """Gathers, for one environment, the steps that should have called each listed function."""

    def __init__(self) -> None:
        self._by_tool: dict[str, list[_Stray]] = defaultdict(list)
        self.corrected: set[str] = set()
        """The invented names for which the right function was found."""
        self._passed_with: dict[str, set[frozenset[str]]] = defaultdict(set)

    def add(self, run: Run, attempts: Sequence[Use]) -> None:
        listed = signatures_in(run.instructions)
        if len(listed) < 2:
            return
        if run.success:
            self._passed_with[run.scenario].add(frozenset(a.name for a in attempts))
        found = [
            (step, invented, meant, right)
            for step, invented, meant in _strays(run, attempts)
            if (right := _best(listed, invented, meant, run.task))
        ]
        if not found and (missed := overlooked(run, attempts)):
            found = [(min(python_steps(run)), "", "", missed)]
        found = found or [(a.step, "", "", listed[a.name]) for a in _miscalled(run, attempts)]
        for step, invented, _, right in found:
            last = invented.rpartition(".")[2]
            purpose = "" if right.name.endswith(f".{last}") else " ".join(words_of(last))
            self.corrected.add(invented)
            self._by_tool[right.name].append(
                _Stray(
                    Citation(run.id, (step,)), run.success is False, purpose, run.scenario, right
                )
            )

    def lessons(self) -> Iterator[tuple[tuple[str, ...], Lesson]]:
        for name, every in sorted(self._by_tool.items()):
            # A scenario that was passed without the function shows that the guess was wrong.
            strays = [s for s in every if all(name in u for u in self._passed_with[s.scenario])]
            steps: dict[str, set[int]] = defaultdict(set)
            for stray in strays:
                steps[stray.citation.run].update(stray.citation.steps)
            if len(steps) < 2 and not any(stray.failed for stray in strays):
                continue
            purposes = Counter(sorted(stray.purpose for stray in strays if stray.purpose))
            job = " or ".join(purpose for purpose, _ in purposes.most_common(2))
            job = job or _job(name)
            right = max((stray.right for stray in strays), key=astuple)
            arguments = ", ".join(f"{each}=..." for each in right.required + right.optional)
            lesson = Lesson(
                text=f"To {job}, call {name}({arguments}).",
                when=f"you need to {job}",
                origin="evidence",
                tools=(name,),
                citations=tuple(Citation(r, tuple(sorted(s))) for r, s in sorted(steps.items())),
            )
            yield ("instead", name), lesson


def _job(name: str) -> str:
    verb, *things = words_of(name.rpartition(".")[2])
    lone = things and not things[-1].endswith("s") and not {"to", "by", "from"} & set(things)
    article = ["an" if things[0][0] in "aeiou" else "a"] if lone else []
    return " ".join([verb, *article, *things])


def overlooked(run: Run, attempts: Sequence[Use]) -> Signature | None:
    """The listed function that a failed run's task plainly asks for, if the run never called it."""
    listed = signatures_in(run.instructions)
    if run.success is not False or len(listed) < 2 or not python_steps(run):
        return None
    if any(not a.worked and a.name in listed and only_reads(a.name) for a in attempts[-1:]):
        return None  # it was stopped while still looking things up
    asked = _asked(run.task)
    names = {name: _stems(name) for name in listed}
    counts = Counter(word for words in names.values() for word in words)
    scores = {name: sum(1 / counts[w] for w in sorted(names[name] & asked)) for name in listed}
    best, rival = sorted(listed, key=lambda name: (-scores[name], name))[:2]
    called = {attempt.name for attempt in attempts}
    # A score of 1 is one word that no other function's name has.
    if scores[best] < max(1, _TASK_MARGIN * scores[rival]):
        return None
    last = best.rpartition(".")[2]
    # A call inside `try`, or of a name that was imported, is no attempt but shows that it knew.
    if any(call.name in (best, last) and call.status != "skipped" for call in calls_of(run)):
        return None
    verb = _stems(" ".join(words_of(last)[:1]))
    if not verb & (asked | _MAKING):
        return None
    only_a_verb = names[best] & asked <= verb  # "set an alarm" does not ask for set_volume
    return None if only_a_verb or any(scores.get(name) for name in called) else listed[best]


def _miscalled(run: Run, attempts: Sequence[Use]) -> Iterator[Use]:
    """A failed run's calls of the function that its task asks for, with other arguments than its
    signature's, or without an optional one that the task mentions."""
    listed, asked = signatures_in(run.instructions), _asked(run.task)
    for attempt in attempts if run.success is False else ():
        signature = listed.get(attempt.name)
        if not signature or attempt.form != "python" or attempt.fix:
            continue
        others = [a.name for a in attempts if a.name in listed]
        if len(_stems(attempt.name) & asked) < max(1, *(len(_stems(o) & asked) for o in others)):
            continue
        given = {re.split(r"[.\[]", path)[0] for path in attempt.values}
        if any(name.startswith((POSITIONAL, "**")) for name in given):
            continue  # which may well be right
        own = _stems(attempt.name)
        mentioned = {name for name in signature.optional if _stems(name) & (asked - own)}
        declared = {*signature.required, *signature.optional}
        if not {*signature.required, *mentioned} <= given <= declared:
            yield attempt


def _asked(task: str) -> set[str]:
    return _stems(_NOT_ASKED.sub(" ", gist(task)))


def _strays(run: Run, attempts: Sequence[Use]) -> Iterator[tuple[int, str, str]]:
    """Each step, the name that it invented if any, and other words for what it meant to do."""
    for attempt in attempts:
        if attempt.form == "python" and any(f.kind == "no_tool" for f in attempt.faults):
            yield attempt.step, attempt.name, " ".join(attempt.values)
    # Plain Python can run without an error and still not be what the task's tools do.
    in_vain = run.success is False and not attempts
    for index, code in python_steps(run).items():
        step = run.steps[index]
        if in_vain or (step.error and FORBIDDEN.search(step.text)):
            meant = [words for pattern, words in _MEANINGS.items() if re.search(pattern, code)]
            if meant:
                yield index, "", meant[0]


def only_reads(name: str) -> bool:
    """A function that changes things must never be offered to code that wished only to look."""
    return bool(_READING.match(name.rpartition(".")[2]))


def _stems(text: str) -> set[str]:
    return {word.removesuffix("s")[:6] for word in words_of(text) if len(word) > 2}


def _best(
    listed: Mapping[str, Signature], invented: str, meant: str, task: str
) -> Signature | None:
    """The function that shares most rare words with the step and the task, if one stands out."""
    if invented in listed:
        return None
    space, _, last = invented.rpartition(".")
    options = [s for s in listed.values() if s.name.rpartition(".")[0] == space]
    names = {s.name: _stems(s.name) for s in listed.values()}
    words = {
        s.name: names[s.name] | _stems(" ".join(s.required + s.optional)) for s in listed.values()
    }
    counts = Counter(word for found in words.values() for word in found)
    strong, weak = _stems(f"{last} {meant}"), _stems(task)

    def score(option: Signature) -> float:
        return sum(
            log(1 + len(listed) / counts[word])
            * (2 * (word in strong) + (word in weak))
            * (1.5 if word in names[option.name] else 1)
            for word in sorted(words[option.name])
        )

    ranked = sorted(options or listed.values(), key=lambda option: (-score(option), option.name))
    rival = score(ranked[1]) if len(ranked) > 1 else 0
    related = only_reads(last) == only_reads(ranked[0].name) and strong & words[ranked[0].name]
    return ranked[0] if related and score(ranked[0]) > _MARGIN * rival else None
