"""Rank the moments in an owner's conversations that may hold a lesson, for a model to word.

The miner quotes only sentences that stand alone, and most real corrections do not. A reader who
sees what came before and after can write the guideline that was meant.
"""

import json
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from memdose_distill.miners.people import meaning, sentences
from memdose_distill.miners.people.habits import uses_of
from memdose_distill.miners.people.limits import (
    CALLS_SHOWN,
    MAX_CONTEXT,
    MAX_MESSAGE,
    MAX_QUOTE,
    MAX_REPEATS,
    MIN_OWN_SCORE,
    MIN_SCORE,
    MIN_TASKS,
    MIN_WORDS,
    NEARBY_STEPS,
    SAME,
)
from memdose_distill.miners.people.turns import Turn, target, turns_of, written
from memdose_distill.miners.projects import project_of
from memdose_distill.records import Run, Step
from memdose_distill.tool_calls.error_text import error_template
from memdose_distill.tool_calls.parse import calls_of
from memdose_dosing.checks import is_warning
from memdose_dosing.retrieval.embedder import Embedder
from memdose_dosing.text import clip, clip_middle, identifiers

_CONCEDES = re.compile(
    r"(?i)you(?:'re| are) (?:\w+ )?right|good (?:catch|point|call)|sorry|apolog|my (?:bad|mistake)"
    r"|i should have"
)

WEIGHTS = {
    "worded as a rule": 2.0,
    "reminds": 2.0,
    "forbids": 1.5,
    "prefers": 1.5,
    "general": 1.0,
    "follows up": 1.0,
    "interrupts": 1.0,
    "the agent concedes": 0.5,
    "follows a failure": 0.5,
    "names an argument": 1.0,
    "recurs": 0.5,
    "fails again and again": 1.0,
    "only asks": -1.0,
    "names its task": -0.5,
    "is long": -1.0,
    "says little": -2.0,
}
"""What each sign adds to a moment's rank. "recurs" counts once for each other conversation."""


@dataclass(frozen=True, slots=True)
class Repeat:
    """A place in another conversation where much the same was said, or failed."""

    run: str
    step: int
    text: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Moment:
    """A step that may hold a lesson, with enough around it to word that lesson."""

    run: str
    step: int
    """Its position in `Run.steps`, from 0."""
    text: str
    """The owner's message, or a failed call with its error."""
    by_owner: bool
    rejected: bool = False
    """The message is the owner's reason for rejecting the call in `before`."""
    before: str
    """What the agent had last said or tried."""
    after: tuple[str, ...]
    """What the agent said and did next."""
    project: str
    time: str
    signs: tuple[str, ...]
    """Why it is ranked where it is: keys of `WEIGHTS`."""
    conversations: int = 1
    repeats: tuple[Repeat, ...] = ()
    """Some of the other conversations."""

    @property
    def places(self) -> list[tuple[str, int]]:
        """The run and the step of the moment, and of each repeat that it shows."""
        return [(self.run, self.step), *((other.run, other.step) for other in self.repeats)]

    @property
    def score(self) -> float:
        recurs = WEIGHTS["recurs"] * min(self.conversations - 1, MAX_REPEATS)
        return sum(WEIGHTS[sign] for sign in self.signs) + recurs


def find_moments(
    runs: Iterable[Run], embedder: Embedder | None, cited: Container[tuple[str, int]] = ()
) -> list[Moment]:
    """Return the moments of the owner's runs, the most promising first.

    Args:
        runs: The runs to read. Those of the public have no moments.
        embedder: Joins the messages that mean much the same. Without one, none are joined.
        cited: The run and step of each moment that a guideline already rests on. These are left
            out, and so are their repeats.
    """
    said: list[tuple[Moment, str]] = []
    failed = defaultdict(list)
    for run in runs:
        turns = list(turns_of(run))
        named = {use.step for use in uses_of(run, turns) if use.asked}
        said += [found for turn in turns if (found := _said(turn, turn.position in named))]
        for kind, moment in _failures(run) if run.from_owner else ():
            failed[moment.project, kind].append(moment)
    said.sort(key=lambda item: -item[0].score)  # so that the best moment leads its group
    vectors = meaning.embed([gist for _, gist in said], embedder)
    by_project = defaultdict(list)
    for (moment, _), vector in zip(said, vectors, strict=True):
        by_project[moment.project].append((moment, vector))
    groups = [group for found in by_project.values() for group in _groups(found)]
    groups += [same for same in failed.values() if len({m.run for m in same}) >= MIN_TASKS]
    moments = [_join(g) for g in groups if (g[0].run, g[0].step) not in cited]
    kept = (moment for moment in moments if moment.score >= MIN_SCORE)
    return sorted(kept, key=lambda m: (-m.score, m.run, m.step))


def _groups(found: Sequence[tuple[Moment, str]]) -> Iterator[list[Moment]]:
    """Group moments by their vectors. Likeness alone does not hide a promising moment."""
    for positions in meaning.group([vector for _, vector in found]):
        (first, leader), *others = (found[position] for position in positions)
        group = [first]
        for moment, vector in others:
            if moment.score >= MIN_OWN_SCORE and meaning.cosine(vector, leader) < SAME:
                yield [moment]
            else:
                group.append(moment)
        yield group


def format_moment(moment: Moment) -> str:
    """Write a moment for a reader, under the `RUN:STEP` that cites it."""
    recurs = f", in {moment.conversations} conversations" if moment.conversations > 1 else ""
    lines = [f"{cite(moment.run, moment.step)} ({moment.time[:10] or 'no date'}{recurs})"]
    if moment.before:
        lines.append(f"  {'Rejected' if moment.rejected else 'Agent'}: {moment.before}")
    lines.append(f"  {'OWNER' if moment.by_owner else 'FAILED'}: {moment.text}")
    lines += [f"  Then: {line}" for line in moment.after]
    lines += [f"  Also {cite(other.run, other.step)}: {other.text}" for other in moment.repeats]
    return "\n".join(lines)


def cite(run: str, position: int) -> str:
    """Name a step as `show` and `add --cite` do."""
    return f"{run}:{position}"


def _join(group: Sequence[Moment]) -> Moment:
    first = group[0]
    others = {moment.run: moment for moment in reversed(group) if moment.run != first.run}
    shown = list(reversed(others.values()))[:MAX_REPEATS]
    repeats = tuple(Repeat(m.run, m.step, clip(m.text, MAX_CONTEXT)) for m in shown)
    return replace(first, conversations=len(others) + 1, repeats=repeats)


def _said(turn: Turn, names_argument: bool) -> tuple[Moment, str] | None:
    """Return a turn's moment, and the words by which it is compared with others."""
    typed = turn.sentences(past_reports=True) or [clip(turn.step.text, MAX_CONTEXT)]
    signs = {sentence: _signs(sentence) for sentence in typed}
    gist = max(typed, key=lambda sentence: sum(WEIGHTS[sign] for sign in signs[sentence]))
    reply = next((step.text for step in turn.later if step.kind == "agent" and step.text), "")
    tests = {
        "interrupts": turn.step.rejected or (turn.before and sentences.objects(turn.step.text)),
        "the agent concedes": _CONCEDES.search(reply[:MAX_CONTEXT]),
        "follows a failure": any(s.error and not s.rejected for s in turn.earlier[-NEARBY_STEPS:]),
        "names an argument": names_argument,
        "is long": len(turn.step.text) > MAX_MESSAGE,
    }
    if turn.question and sentences.assents(gist):
        return None
    last = [turn.step] if turn.step.rejected else [s for s in turn.earlier if s.kind != "user"][-1:]
    moment = Moment(
        run=turn.run.id,
        step=turn.position,
        text=clip_middle(turn.step.text, MAX_QUOTE),
        by_owner=True,
        rejected=turn.step.rejected,
        before=turn.question or "".join(_describe(step, turn.run) for step in last),
        after=(*filter(None, [clip(reply, MAX_CONTEXT)]), *_next_calls(turn.after, turn.run)),
        project=project_of(turn.run),
        time=turn.run.time,
        signs=(*signs[gist], *(sign for sign, holds in tests.items() if holds)),
    )
    return moment, f"{turn.question} {gist}".strip()


def _signs(sentence: str) -> list[str]:
    tests = {
        "worded as a rule": sentences.form_of(sentence) in ("rule", "wish", "withdrawal"),
        "only asks": "?" in sentence and not sentences.may_be_request(sentence),
        "names its task": identifiers(sentence) or re.search(r"\d", sentence),
        "says little": len(sentences.subject_words(sentence)) < MIN_WORDS,
    }
    cues = sorted(sentences.cues_of(sentence))
    return [*cues, *(sign for sign, holds in tests.items() if holds)]


def _failures(run: Run) -> Iterator[tuple[tuple[str, str], Moment]]:
    """Yield the first failure of each kind that the agent did not mend by editing its own code."""
    seen = set()
    for call in calls_of(run):
        if not call.failed or is_warning(call.text):
            continue
        # That some file is missing teaches nothing, unless it is always the same file.
        file = PurePosixPath(target(run.steps[call.step])).name if call.form == "json" else ""
        kind = f"{call.name} {file}", error_template(call.text)
        following = run.steps[call.step + 1 : call.step + 1 + NEARBY_STEPS]
        later = [step for step in following if step.kind == "call"]
        if kind not in seen and kind[1] and not any(map(written, later[:CALLS_SHOWN])):
            seen.add(kind)
            error = clip_middle(call.text, MAX_CONTEXT)
            yield (
                kind,
                Moment(
                    run=run.id,
                    step=call.step,
                    text=f"{_describe(run.steps[call.step], run)} gave: {error}",
                    by_owner=False,
                    before="",
                    after=_next_calls(later, run),
                    project=project_of(run),
                    time=run.time,
                    signs=("fails again and again",),
                ),
            )


def _next_calls(calls: Sequence[Step], run: Run) -> tuple[str, ...]:
    return tuple(
        _describe(call, run) + (" (failed)" if call.error else "") for call in calls[:CALLS_SHOWN]
    )


def _describe(step: Step, run: Run) -> str:
    """Say in one line what the agent did. Of a reply, the end is what the owner answers."""
    if step.kind != "call":
        text = " ".join(step.text.split())
        return text if len(text) <= MAX_CONTEXT else f"…{text[-MAX_CONTEXT:]}"
    # Short values come first: they are the settings, and the long ones are the task's own text.
    values = sorted(step.arguments.items(), key=lambda item: len(str(item[1])))
    kept = {name: value for name, value in values if name != "description" and value}
    text = json.dumps(kept, ensure_ascii=False, default=str)
    text = text.replace(f"{run.project}/", "") if run.project else text
    return f"{step.tool} {clip(text, MAX_CONTEXT)}"
