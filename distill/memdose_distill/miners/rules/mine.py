"""The evidence miner: rules are proposed from the log, checked against it, and only then worded."""

import gc
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from weakref import WeakKeyDictionary

from memdose_distill.grounding.checks import screen_quoted
from memdose_distill.lesson import Lesson
from memdose_distill.miners.protocol import Findings, NotedCorpus
from memdose_distill.miners.rules.errors.finding import Finding
from memdose_distill.miners.rules.errors.learn import from_errors
from memdose_distill.miners.rules.learned import Learned, lesson_of
from memdose_distill.miners.rules.log.faults import leaf
from memdose_distill.miners.rules.log.log import Log, logs_of
from memdose_distill.miners.rules.log.noting import NOTES, note_on
from memdose_distill.miners.rules.log.records import Use, recurs
from memdose_distill.miners.rules.outcomes.aiming import with_cues
from memdose_distill.miners.rules.outcomes.learn import from_outcomes
from memdose_distill.progress import Progress

_LOGS: WeakKeyDictionary[NotedCorpus, dict[str, Log]] = WeakKeyDictionary()


class EvidenceMiner:
    def mine(self, corpus: NotedCorpus, progress: Progress) -> Findings:
        progress.start("Checking rules against the runs")
        with _without_collecting():
            return Findings(lessons_of(logs_in(corpus)))


def logs_in(corpus: NotedCorpus) -> dict[str, Log]:
    """Kept as long as the corpus is, since the causes of failures are read from them too."""
    if corpus not in _LOGS:
        with _without_collecting():
            _LOGS[corpus] = logs_of(corpus.notes(NOTES, note_on))
    return _LOGS[corpus]


def learn(log: Log) -> list[Learned]:
    """Find the rules that a log bears out, and that have earned their delivery."""
    errors = [rule for rule in from_errors(log) if _earned(rule)]
    outcomes = from_outcomes(log, errors)
    sourced = {learned.key[1] for learned in outcomes if learned.key[0] == "source"}
    # The form of a value that has to be looked up, such as "digits only", invites making one up.
    looked_up = {
        ("argument", learned.key[1], path)
        for learned in outcomes
        if learned.key[0] == "translated"
        for path in learned.key[2:]
    }
    errors = [x for x in errors if x.advice.stated or x.key not in looked_up]
    errors = [learned for learned in errors if not _only_sourced(learned, sourced)]
    return list(with_cues([*errors, *outcomes], log))


def _earned(learned: Learned) -> bool:
    """Whether an error is more than one slip. Rules from outcomes have tests of their own."""
    broken = learned.record.broke_failed
    if recurs(broken) or learned.superseded:
        return bool(broken)
    if not (broken and (learned.advice.stated or learned.key[0] in ("instead", "by_position"))):
        return False
    if any(at.trace.success is False for at in broken):
        return True
    # One slip that cost nothing is worth a rule only where the error gives a form or a step.
    kinds = {r.trait.kind for r in learned.rules if isinstance(r, Finding) and r.trait}
    return bool(kinds - {"required", "said"})


def _only_sourced(learned: Learned, kinds: Collection[str]) -> bool:
    """It says only where a value comes from, as another rule does for every tool."""
    return all(
        isinstance(rule, Finding)
        and rule.trait
        and rule.trait.kind == "source"
        and leaf(rule.path) in kinds
        for rule in learned.rules
    )


def lessons_of(logs: dict[str, Log]) -> list[Lesson]:
    lessons = (lesson for name, log in logs.items() for lesson in _placed(name, log))
    return list(map(screen_quoted, _once_each(lessons)))


def _placed(environment: str, log: Log) -> Iterator[Lesson]:
    """What the projects show together, then what holds in one of them alone."""
    own: dict[tuple[str, ...], dict[str, Learned]] = defaultdict(dict)
    for project in sorted(log.projects - {""}) if len(log.projects) > 1 else ():
        for learned in learn(Log([trace for trace in log.traces if trace.project == project])):
            if recurs(learned.record.broke_failed):  # the whole log judges a single failure
                own[learned.key][project] = learned
    for learned in learn(log):
        rivals = {each.advice.text.partition(" (error")[0] for each in own[learned.key].values()}
        if len(rivals) < 2 or learned.key[0] not in ("argument", "cure", "convention"):
            projects = _where_it_holds(learned, log)
            for project in projects or log.projects:
                own[learned.key].pop(project, None)
            yield lesson_of(learned, [environment, *projects][: 1 + (len(projects) == 1)], projects)
    for found in own.values():
        yield from (lesson_of(x, [environment, project], [project]) for project, x in found.items())


def _where_it_holds(learned: Learned, log: Log) -> list[str]:
    """The projects that show it, or none if it seems to hold anywhere."""
    shown = {at.trace.project for at in learned.record.broke_failed}
    if "" in shown:
        return []
    if len(shown) == 1 or any(at.trace.project not in shown for at in learned.record.broke_worked):
        return sorted(shown)
    # An agent's own tools are the same everywhere. A command usually belongs to its repository.
    broken = learned.record.broke_failed
    commands = {at.name for at in broken if isinstance(at, Use) and at.form == "shell"}
    users = {use.trace.project for use in log.calls(*commands)}
    return sorted(shown) if commands and len(shown) < max(4, 0.8 * len(users)) else []


def _once_each(lessons: Iterable[Lesson]) -> list[Lesson]:
    """Where two environments or two findings come to the same words, they are one lesson."""
    by_text: dict[tuple[str, str, str], Lesson] = {}
    for lesson in sorted(lessons, key=lambda lesson: lesson.rule):
        key = lesson.text, lesson.when, lesson.superseded
        if first := by_text.get(key):
            anywhere = not (first.projects and lesson.projects)
            lesson = replace(
                first,
                citations=tuple(sorted({*first.citations, *lesson.citations})),
                against=tuple(sorted({*first.against, *lesson.against})),
                projects=() if anywhere else tuple(sorted({*first.projects, *lesson.projects})),
                checked=first.checked and lesson.checked and first.checked + lesson.checked,
            )
        by_text[key] = lesson
    return list(by_text.values())


@contextmanager
def _without_collecting() -> Iterator[None]:
    """A log is many small objects that all stay alive, and looking for garbage doubles the time."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():
            gc.freeze()  # and back: that files them as old, which spares a collection now
            gc.unfreeze()
        if collecting:
            gc.enable()
