"""The evidence miner: survey the runs, find the rules, then count every run for and against."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from distill.calls.parse import calls_of
from distill.calls.records import Call
from distill.grounding.checks import screen_quoted
from distill.lesson import Citation, Lesson
from distill.miners.evidence.attempts import Use, attempts_of
from distill.miners.evidence.findings import Finding, findings_of
from distill.miners.evidence.habits import Habits
from distill.miners.evidence.operands import Operands, with_operand
from distill.miners.evidence.strays import Strays, overlooked
from distill.miners.evidence.survey import Case, Group, Survey
from distill.miners.evidence.waste import Waste
from distill.miners.evidence.wording import Advice, advice_of
from distill.miners.protocol import Corpus, Findings
from distill.progress import SILENT, Progress
from distill.run import Run
from dosing.digest import digest


@dataclass
class _Rule:
    key: tuple[str, ...]
    advice: Advice
    tools: set[str]
    citations: list[Citation] = field(default_factory=list)
    against: list[Citation] = field(default_factory=list)


class _Environment:
    """Two environments can give one tool different rules, so each is mined by itself."""

    def __init__(self, with_operands: frozenset[str] = frozenset()) -> None:
        self.operands, self._with_operands = Operands(), with_operands
        self.survey, self.habits, self.waste = Survey(), Habits(), Waste()
        self.strays = Strays()
        self.rules: dict[tuple[str, ...], _Rule] = {}
        self._by_group: dict[Group, list[Finding]] = defaultdict(list)
        self._by_tool: dict[str, list[Finding]] = defaultdict(list)

    def _calls(self, run: Run) -> list[Call]:
        return [with_operand(c) if c.tool in self._with_operands else c for c in calls_of(run)]

    def add(self, run: Run) -> None:
        calls = self._calls(run)
        self.operands.add(run, calls)
        attempts = attempts_of(run, calls)
        self.strays.add(run, attempts)
        if overlooked(run, attempts):
            return  # its errors come of using the wrong tools, and would tie them to its task
        self.survey.add(run, attempts)
        self.habits.add(run, attempts)
        self.waste.add(attempts)

    def find_rules(self) -> None:
        by_key: dict[tuple[str, ...], list[Finding]] = defaultdict(list)
        for finding in findings_of(self.survey):
            if finding.key[0] != "no_tool" or finding.key[1] not in self.strays.corrected:
                by_key[finding.key].append(finding)
        for key, findings in by_key.items():
            advice = advice_of(findings, self.survey)
            if not advice.text:
                continue
            tools = {name.split()[0] for name in advice.also}
            for finding in findings:
                if key[0] != "no_tool" or finding.cases[0].attempt.form != "python":
                    tools.add(finding.cases[0].attempt.tool)
                self._by_tool[finding.cases[0].attempt.name].append(finding)
                for group in {case.group for case in finding.cases}:
                    self._by_group[group].append(finding)
            self.rules[key] = _Rule(key, advice, set() if advice.general else tools)

    def count(self, run: Run) -> None:
        pro: dict[tuple[str, ...], set[int]] = defaultdict(set)
        con: dict[tuple[str, ...], set[int]] = defaultdict(set)
        attempts = attempts_of(run, self._calls(run))
        for attempt in () if overlooked(run, attempts) else attempts:
            for finding in self._by_tool.get(attempt.name, ()) if attempt.worked else ():
                if finding.kept_by(attempt) is False:
                    con[finding.key].add(attempt.step)
            for finding in self._shown_by(attempt):
                pro[finding.key].add(attempt.step)
                if attempt.fix and finding.kept_by(attempt.fix) is not False:
                    pro[finding.key].add(attempt.fix.step)
        for key, steps in pro.items():
            self.rules[key].citations.append(Citation(run.id, tuple(sorted(steps))))
        for key, steps in con.items():
            self.rules[key].against.append(Citation(run.id, tuple(sorted(steps))))

    def _shown_by(self, attempt: Use) -> Iterator[Finding]:
        for fault in () if attempt.passing else attempt.faults:
            for finding in self._by_group.get(Case(attempt, fault).group, ()):
                if not finding.kept_by(attempt):
                    yield finding

    def lessons(self) -> Iterator[tuple[Sequence[str], Lesson]]:
        told: set[str] = set()
        for key, rule in self.rules.items():
            if rule.advice.forbids_repeats:
                told |= rule.tools
            lesson = Lesson(
                text=rule.advice.text,
                when=rule.advice.when,
                kind=rule.advice.kind,
                origin="evidence",
                tools=tuple(sorted(rule.tools)),
                citations=tuple(sorted(rule.citations)),
                against=tuple(sorted(rule.against)),
            )
            yield key, lesson
        yield from self.habits.lessons(self.rules.keys())
        yield from self.strays.lessons()
        yield from self.waste.lessons(told)


class EvidenceMiner:
    def mine(self, corpus: Corpus, progress: Progress) -> Findings:
        return Findings(list(map(screen_quoted, mine_evidence(corpus.runs, progress))))


def mine_evidence(runs: Callable[[], Iterable[Run]], progress: Progress = SILENT) -> list[Lesson]:
    """All the lessons of these runs, the same for any order of them.

    `runs` is called up to four times, and must give the same runs each time.
    """
    environments: dict[str, _Environment] = defaultdict(_Environment)
    total = 0
    progress.start("Reading errors and outcomes")
    for run in runs():
        environments[run.environment].add(run)
        total += 1
        progress.advance()

    programs = {name: found.operands.programs() for name, found in environments.items()}
    if again := {name: _Environment(found) for name, found in programs.items() if found}:
        environments.update(again)
        for run in runs():
            if run.environment in again:
                again[run.environment].add(run)

    wanted = {name: found.survey.unseen_arguments() for name, found in environments.items()}
    if any(wanted.values()):
        for run in runs():
            if wanted[run.environment]:
                environments[run.environment].survey.add_results(run, wanted[run.environment])
    for environment in environments.values():
        environment.find_rules()

    if any(environment.rules for environment in environments.values()):
        progress.start("Counting the runs for and against each rule", total)
        for run in runs():
            if environments[run.environment].rules:
                environments[run.environment].count(run)
            progress.advance()
    return _once_each(
        replace(lesson, rule=f"{key[0]}:{digest(name, *key, length=12)}")
        for name, environment in sorted(environments.items())
        for key, lesson in environment.lessons()
    )


def _once_each(lessons: Iterable[Lesson]) -> list[Lesson]:
    """Where two environments or two findings come to the same words, they are one lesson."""
    by_text: dict[str, Lesson] = {}
    for lesson in lessons:
        if first := by_text.get(lesson.text):
            citations = tuple(sorted({*first.citations, *lesson.citations}))
            against = tuple(sorted({*first.against, *lesson.against}))
            tools = tuple(sorted({*first.tools, *lesson.tools}))
            lesson = replace(first, tools=tools, citations=citations, against=against)
        by_text[lesson.text] = lesson
    return sorted(by_text.values(), key=lambda lesson: lesson.rule)
