"""The engine: kinds propose rules, the log tests them, and those that hold become lessons."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from memdose_distill.grounding.ground import hold_quoted_orders
from memdose_distill.miners.protocol import Corpus, Findings
from memdose_distill.miners.rules import limits
from memdose_distill.miners.rules.causes import find_causes
from memdose_distill.miners.rules.claims import ErrorAnalysis
from memdose_distill.miners.rules.evidence import Evidence
from memdose_distill.miners.rules.examples import ExampleSet, examples_of
from memdose_distill.miners.rules.index import (
    IndexedCall,
    Location,
    RunIndex,
    Turn,
    count_scenarios,
)
from memdose_distill.miners.rules.kinds import KINDS
from memdose_distill.miners.rules.notes import load_indexes
from memdose_distill.miners.rules.rule import Key, Rule
from memdose_distill.miners.rules.saved_work import Firings, SavedWork
from memdose_distill.miners.rules.subtasks import worked_examples
from memdose_distill.progress import Progress
from memdose_distill.records import Citation, Lesson
from memdose_dosing.checks import Check
from memdose_dosing.storage import digest
from memdose_dosing.text import content_words


@dataclass(frozen=True, slots=True)
class _Accepted:
    rule: Rule
    evidence: Evidence
    lesson: Lesson


class RuleMiner:
    """Mines rules about tool use from errors, outcomes and expected calls, with no model.

    Args:
        kinds: The kinds of rule to look for. Where two advise on one topic, the earlier one wins.
    """

    def __init__(self, kinds: Sequence[type[Rule]] = KINDS) -> None:
        self._kinds = kinds

    def mine(self, corpus: Corpus, progress: Progress) -> Findings:
        progress.start("Testing rules against the runs")
        indexes, work = load_indexes(corpus), SavedWork(corpus)
        lessons = [
            lesson
            for environment, index in indexes.items()
            for lesson in self._mine_environment(environment, index, corpus, work)
        ]
        work.save()
        lessons += (x for name, index in indexes.items() for x in worked_examples(name, index))
        screened = list(map(hold_quoted_orders, _join_repeats(lessons)))
        return Findings(screened, causes=find_causes(indexes.values()))

    def _mine_environment(
        self, environment: str, index: RunIndex, corpus: Corpus, work: SavedWork
    ) -> Iterator[Lesson]:
        """Yield what the projects show together, and then what holds in one of them alone."""
        by_project: dict[Key, dict[str, _Accepted]] = defaultdict(dict)
        for project, runs in _split_by_project(index):
            for found in self._accept(runs, corpus, work):
                if found.evidence.harm_recurs():  # a single failure is left to the whole log
                    by_project[found.rule.key][project] = found
        for found in self._accept(index, corpus, work):
            own = by_project[found.rule.key]
            if len({each.rule.demand for each in own.values()}) < 2:
                projects = _where_it_holds(found.evidence, index)
                for project in projects or index.projects:
                    own.pop(project, None)
                place = [environment, *projects] if len(projects) == 1 else [environment]
                yield _with_evidence(found, place, projects)
        for own in by_project.values():
            for project, found in own.items():
                yield _with_evidence(found, [environment, project], [project])

    def _accept(self, index: RunIndex, corpus: Corpus, work: SavedWork) -> Iterator[_Accepted]:
        """Yield the rules that these runs support."""
        errors = ErrorAnalysis(index, work)
        rules = [rule for kind in self._kinds for rule in kind.propose(index, errors)]
        firings = Firings((check for rule in rules for check in rule.checks), index, corpus, work)
        examples = ExampleSet(examples_of(index)[0] if rules else [])
        covered: set[Key] = set()
        for rule in rules:
            if rule.topics and rule.topics <= covered:
                continue
            evidence = Evidence(rule.test(index, firings))
            if not rule.is_supported(evidence) or not (lesson := rule.describe(evidence, index)):
                continue
            check = _check_to_ship(rule, lesson, index, firings)
            if check or not rule.needs_check:
                covered |= rule.covers
                cues = lesson.cues or _cues(evidence, examples)
                yield _Accepted(rule, evidence, replace(lesson, check=check, cues=cues))


def _check_to_ship(rule: Rule, lesson: Lesson, index: RunIndex, firings: Firings) -> Check | None:
    """Choose the check that fires in most runs, of those that their replay supports.

    A warning is obeyed more readily than a guideline, so it may call for nothing but look-ups.
    A check on a shell is exempt: it only names another command for the job that was being done.
    """
    changing = {name for name in lesson.tools if not index.is_look_up(name)}
    allowed = (
        check
        for check in (() if lesson.superseded else rule.checks)
        if changing <= set(check.before) or index.shells.issuperset(check.before)
    )
    supported = list(filter(None, map(firings.shippable, allowed)))
    return max(supported, key=lambda found: found[1])[0] if supported else None


def _cues(evidence: Evidence, examples: ExampleSet) -> tuple[str, ...]:
    """Tie a rule about one tool to the words of the requests that need that tool."""
    tools = {call.name for call in evidence.breaking_calls}
    if len(tools) != 1 or count_scenarios(examples.needing(tools)) < limits.MIN_SCENARIOS_FOR_CUES:
        return ()
    return examples.cues(tools)


def _split_by_project(index: RunIndex) -> list[tuple[str, RunIndex]]:
    by_project = defaultdict(list)
    for run in index.runs if len(index.projects) > 1 else ():
        by_project[run.project].append(run)
    return [(project, RunIndex(by_project[project])) for project in sorted(by_project) if project]


def _where_it_holds(evidence: Evidence, index: RunIndex) -> list[str]:
    """Return the projects that show a rule, or none if it seems to hold anywhere."""
    projects = {at.run.project for at in evidence.broke_failed}
    if "" in projects:
        return []
    if len(projects) == 1 or any(at.run.project not in projects for at in evidence.broke_worked):
        return sorted(projects)
    # An agent's own tools are the same everywhere. A command usually belongs to its repository.
    commands = {call.name for call in evidence.breaking_calls if call.form == "shell"}
    using = {call.run.project for call in index.calls(*commands)}
    needed = max(limits.MIN_PROJECTS_FOR_COMMANDS, limits.MIN_AGREEMENT * len(using))
    return sorted(projects) if commands and len(projects) < needed else []


def _with_evidence(found: _Accepted, place: Sequence[str], projects: Sequence[str]) -> Lesson:
    """Complete a lesson. `place` is its environment, and its project if it is one project's own."""
    rule, evidence = found.rule, found.evidence

    def rule_id(key: Key) -> str:
        return f"{key[0]}:{digest(*place, *key, length=12)}" if key else ""

    fixes = [call.fix for call in evidence.breaking_calls if call.fix]
    # Where few runs broke the rule, those that kept it show which other requests it is for.
    requests = [*_requests(evidence.broke_failed), *_requests(evidence.kept_worked)]
    return replace(
        found.lesson,
        rule=rule_id(rule.key),
        replaces=rule_id(rule.replaces),
        citations=_cite([*evidence.broke_failed, *fixes]),
        against=_cite(evidence.broke_worked),
        projects=tuple(projects),
        requests=tuple(dict.fromkeys(requests))[: limits.MAX_REQUESTS],
        checked=replace(evidence.counts, stated=rule.is_stated),
    )


def _cite(locations: Iterable[Location]) -> tuple[Citation, ...]:
    steps = defaultdict(set)
    for at in locations:
        steps[at.run.id].add(at.step)
    return tuple(Citation(run, tuple(sorted(found))) for run, found in sorted(steps.items()))


def _requests(locations: Iterable[Location]) -> list[str]:
    """Sample requests by run id, one from each scenario before a second from any."""
    seen: Counter[str] = Counter()
    ranked: list[tuple[int, int, Location]] = []
    for at in sorted(locations, key=lambda at: (at.run.id, at.step)):
        ranked.append((seen[at.run.scenario], len(ranked), at))
        seen[at.run.scenario] += 1
    turns = (_request_for(at) for *_, at in sorted(ranked)[: 3 * limits.MAX_REQUESTS])
    return [turn.text for turn in turns if turn.text.strip()]


def _request_for(at: Location) -> Turn:
    """Return the turn that asked for a call. In a chat, the one just before may only say "yes"."""
    if not isinstance(at, IndexedCall):
        return at if isinstance(at, Turn) else at.run.turns[0]
    if at.turn is at.run.turns[0] or len(content_words(at.turn.text)) > limits.MAX_WORDS_IN_ANSWER:
        return at.turn
    wanted = content_words(at.name)
    recent = [turn for turn in at.run.turns if turn.step <= at.turn.step][-limits.RECENT_TURNS :]
    return max(reversed(recent), key=lambda turn: len(wanted & content_words(turn.text)))


def _join_repeats(lessons: Iterable[Lesson]) -> list[Lesson]:
    """Where two environments or two rules come to the same words, make them one lesson."""
    by_text: dict[tuple[str, str, str], Lesson] = {}
    for lesson in sorted(lessons, key=lambda lesson: lesson.rule):
        key = lesson.text, lesson.when, lesson.superseded
        if first := by_text.get(key):
            anywhere = not (first.projects and lesson.projects)
            lesson = replace(
                first,
                citations=tuple(sorted({*first.citations, *lesson.citations})),
                requests=_joined_requests(first, lesson),
                against=tuple(sorted({*first.against, *lesson.against})),
                projects=() if anywhere else tuple(sorted({*first.projects, *lesson.projects})),
                checked=first.checked and lesson.checked and first.checked + lesson.checked,
                check=first.check if first.check == lesson.check else None,
            )
        by_text[key] = lesson
    return list(by_text.values())


def _joined_requests(first: Lesson, other: Lesson) -> tuple[str, ...]:
    """A worked example is retrieved by a vote among all of its requests."""
    if first.kind != "example":
        return first.requests
    return tuple(sorted({*first.requests, *other.requests}))
