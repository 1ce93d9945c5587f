"""Turn what an owner said, over all their runs, into the rules that are in force now."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass, field
from typing import Any

from memdose_distill.miners.people import meaning
from memdose_distill.miners.people.changes import (
    Claim,
    Effect,
    claim_of,
    effect_of_rule,
    named_words,
    names_rule,
)
from memdose_distill.miners.people.habits import RunUses, Use, find_habits, uses_of
from memdose_distill.miners.people.limits import MAX_COMPARED, MIN_HABIT_TASKS, MIN_TASKS
from memdose_distill.miners.people.recurring import Said, add_habits, join_by_meaning, key_of
from memdose_distill.miners.people.statements import Intent, Statement, statements_of
from memdose_distill.miners.people.turns import turns_of
from memdose_distill.miners.projects import project_of
from memdose_distill.miners.protocol import Corpus, Findings
from memdose_distill.progress import Progress
from memdose_distill.records import Citation, Lesson, Run
from memdose_dosing.retrieval.embedder import load_embedder
from memdose_dosing.storage import digest

ORIGIN = "people"
NOTES = f"{ORIGIN} 6"
"""Raise the number whenever `_take_note` changes, so that stored runs are read again."""


class PeopleMiner:
    """Keeps an owner's own words, for the projects in which they were said. Calls no model."""

    def mine(self, corpus: Corpus, progress: Progress) -> Findings:
        """Return one lesson for each rule, however often it was said."""
        by_project = defaultdict(list)
        corpus.save_notes(NOTES, ((r.id, _take_note(r)) for r in corpus.runs_without_notes(NOTES)))
        for id, note in corpus.saved_notes(NOTES):
            if note:
                by_project[note["project"]].append((id, note))
        by_words = defaultdict(list)
        for project in sorted(by_project):
            for key, rule in _replay(project, _history(by_project[project])).items():
                by_words[key].append(rule)
        return Findings([lesson for key in by_words for lesson in _lesson(key, by_words[key])])


def _take_note(run: Run) -> Any:
    turns = list(turns_of(run))
    statements = [statement for turn in turns for statement in statements_of(turn)]
    embedder = load_embedder() if statements else None
    return turns and {
        "project": project_of(run),
        "time": run.time,
        "scenario": digest(run.scenario_key),
        "task": digest(run.task),
        "statements": [astuple(statement) for statement in statements],
        "vectors": meaning.embed([statement.text for statement in statements], embedder),
        "uses": list(uses_of(run, turns)),
    }


def _history(notes: list[tuple[str, Any]]) -> list[Said]:
    """List statements by the time of their runs, or in order of arrival if a run has no time."""
    if all(note["time"] for _, note in notes):
        notes = sorted(notes, key=lambda item: item[1]["time"])
    tasks: dict[str, str] = {}
    task_of_scenario: dict[str, str] = {}
    history, uses = [], []
    for id, note in notes:
        task = tasks[id] = task_of_scenario.setdefault(note["scenario"], note["task"])
        uses.append(RunUses(id, task, [Use(*fields) for fields in note["uses"]]))
        for fields, vector in zip(note["statements"], note["vectors"], strict=True):
            statement = Statement(*fields)
            is_rule = statement.verdict not in ("withdraws", "permits")
            history.append(Said(id, task, statement, key_of(statement.text), vector * is_rule))
    return join_by_meaning(add_habits(history, find_habits(uses), tasks))


@dataclass(slots=True)
class _Rule:
    """One rule in one project, with each time that it was said."""

    project: str
    claim: Claim
    said: list[Said] = field(default_factory=list)
    fate: Effect | None = None
    """What the owner's later words did to it."""
    _tasks: defaultdict[Intent, set[str]] = field(default_factory=lambda: defaultdict(set))
    _all_tasks: set[str] = field(default_factory=set)

    def add(self, said: Said) -> None:
        self.said.append(said)
        self._tasks[said.statement.verdict].add(said.task)
        self._all_tasks.add(said.task)

    @property
    def is_settled(self) -> bool:
        """It stood when it was said, or it recurs. One task that was run twice said it once."""
        if self._tasks["stands"] or len(self._tasks["corrected"]) >= MIN_TASKS:
            return True
        is_meant = bool(self._tasks["corrected"] or self._tasks["wished"])
        return is_meant and len(self._all_tasks) >= MIN_HABIT_TASKS

    @property
    def doubt(self) -> str:
        if not self.is_settled:
            return max(said.statement.doubt for said in self.said)
        return "the owner's later words may replace it" if self.fate == "may end" else ""


def _replay(project: str, history: Iterable[Said]) -> dict[str, _Rule]:
    """Go through a project's statements in order, and let each one act on the earlier rules."""
    rules: dict[str, _Rule] = {}
    with_word: defaultdict[str, deque[str]] = defaultdict(lambda: deque(maxlen=MAX_COMPARED))
    at_step: defaultdict[tuple[str, int], list[str]] = defaultdict(list)
    for said in history:
        statement = said.statement
        effects: dict[str, Effect | None]
        if statement.verdict in ("withdraws", "permits"):
            named = named_words(statement.text)
            others = {other for word in named for other in with_word[word]}
            keys = [key for key in others if names_rule(statement.text, rules[key].claim)]
            if statement.verdict == "permits":  # "You can edit vendor/ now" may lift a ban
                effects = {key: "may end" for key in keys if rules[key].claim.forbidden}
            else:
                just_said = (
                    at_step[said.run, statement.step] or at_step[said.run, statement.follows]
                )
                effects = dict.fromkeys(keys if named else just_said, "ends")
        else:
            key, claim = said.key, claim_of(statement.text, statement.instead_of)
            others = {other for word in claim.words for other in with_word[word]} - {key}
            effects = {other: effect_of_rule(claim, rules[other].claim) for other in others}
            if key not in rules:
                for word in claim.words:
                    with_word[word].append(key)
            if key not in rules or rules[key].fate == "ends":
                rules[key] = _Rule(project, claim)
            rules[key].add(said)
            rules[key].fate = None
            at_step[said.run, statement.step].append(key)
            if not statement.doubt and statement.verdict in ("wished", "mentioned"):
                effects = {}  # a passing request says nothing about the rules
            elif not rules[key].is_settled:
                effects = {other: "may end" for other, effect in effects.items() if effect}
        for key, effect in effects.items():
            if effect and rules[key].fate != "ends":
                rules[key].fate = effect
    return rules


def _lesson(key: str, rules: Sequence[_Rule]) -> Iterator[Lesson]:
    """Yield one lesson for a rule, for the projects where it is best placed, or yield none."""
    in_force = [rule for rule in rules if rule.fate != "ends"]
    delivered = [rule for rule in in_force if rule.is_settled and not rule.doubt]
    waiting = [rule for rule in in_force if rule.doubt]
    chosen = delivered or waiting or [rule for rule in rules if rule.is_settled]
    if not chosen:
        return
    said = [said for rule in chosen for said in rule.said]
    steps = defaultdict(set)
    for each in said:
        steps[each.run].add(each.statement.step)
    first = min((each.statement for each in said), key=lambda s: s.verdict != "stands")
    projects = tuple(rule.project for rule in chosen)
    habit = next((each.habit for each in said if each.habit), None)
    yield Lesson(
        text=first.text,
        when=habit.when if habit else first.instead_of and f"about to run `{first.instead_of}`",
        origin=ORIGIN,
        rule=digest(key),
        check=habit.check if habit else None,
        verbatim=True,
        citations=tuple(Citation(run, tuple(sorted(steps[run]))) for run in sorted(steps)),
        doubt=chosen[0].doubt,
        superseded="" if delivered or waiting else "the owner replaced it, or took it back",
        projects=projects if all(projects) else (),
    )
