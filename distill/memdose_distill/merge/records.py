"""One version of the library in memory, where a change is worked out before it is written.

Libraries store these records as JSON, so renaming a field needs a migration.
"""

from dataclasses import dataclass, field

from memdose_distill.records import Citation, Lesson
from memdose_distill.replay import Replay, ReplayVerdict
from memdose_dosing.checks import Check
from memdose_dosing.records import Guideline
from memdose_dosing.storage import digest


@dataclass(frozen=True, slots=True)
class Wording:
    """A guideline's advice, and the situation in which it applies."""

    text: str
    when: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Decision:
    """What people and measurements have decided about a guideline. Mining never changes it."""

    edit: Wording | None = None
    pinned: bool = False
    retired: bool = False
    private: bool = False
    approved: tuple[str, ...] = ()
    """The `doubt_id` of each lesson that a person has read and accepted."""
    tolerates: tuple[str, ...] = ()
    """Conflicting guidelines that a person found compatible with this one."""
    lost_to: str = ""
    """The conflicting guideline that a person preferred."""
    validated_for: tuple[str, ...] = ()
    withheld_from: tuple[str, ...] = ()
    check: Check | None = None
    """A person's check. It is delivered whatever its replay shows."""
    citations: tuple[Citation, ...] = ()
    """The runs that a person gave as evidence."""
    projects: tuple[str, ...] = ()
    """The projects of those runs, where it holds. Forgetting the runs does not widen that."""


@dataclass(frozen=True, slots=True)
class CheckResult:
    """What the mined runs say about one check."""

    check: Check
    replay: Replay
    verdict: ReplayVerdict
    version: int
    """It covers the runs that were mined up to this version."""

    @property
    def confirming(self) -> list[Citation]:
        """The steps at which it fires, where the call or the run then failed."""
        firings = self.replay.firings
        return [Citation(f.run, (f.step,)) for f in firings if f.success is False or f.call_failed]

    @property
    def contradicting(self) -> list[Citation]:
        """The steps at which it fires, though the call worked and the run passed."""
        firings = self.replay.firings
        return [Citation(f.run, (f.step,)) for f in firings if f.success and not f.call_failed]


@dataclass(frozen=True, slots=True, kw_only=True)
class GuidelineRecord:
    """All that a guideline is derived from: its lessons, its conflicts, and people's decisions."""

    id: str
    lessons: tuple[str, ...] = ()
    """Ids. New lessons are compared with the first, so that small differences cannot add up."""
    rule: str = ""
    """The `rule_id`, if one of the lessons is a rule that its miner keeps up to date."""
    withdrawn: bool = False
    """The miner no longer finds that rule."""
    wording: Wording | None = None
    """The judge's one wording for the lessons."""
    judged: bool = False
    """The judge has compared it with its neighbours."""
    resembles: str = ""
    """A retired or private guideline that it may be a rewording of."""
    rivals: tuple[str, ...] = ()
    """The guidelines that conflict with it."""
    merged_into: str = ""
    decision: Decision = Decision()
    replays: tuple[CheckResult, ...] = ()
    """One for each distinct check among its lessons and its decision."""
    guideline: Guideline | None = None
    """Derived from the other fields. `None` until that is first done."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Source:
    """What merging needs to know about a mined run."""

    digest: str
    task_id: str
    scenario: str
    environment: str = ""
    agent: str = ""
    model: str = ""
    task: str = ""
    tools: tuple[str, ...] = ()
    passed: bool = False
    project: str = ""
    since: int = 0
    """The version that first mined it. A run is *later* if a later version mined it."""
    replayed: bool = False
    """Checks have been replayed over it. Until then `success` is not set."""
    success: bool | None = None
    estimated: bool = False
    """Its outcome is an estimate."""
    failed_calls: tuple[int, ...] = ()
    """If so, the steps that failed. They are evidence whatever the outcome was."""

    @property
    def scenario_key(self) -> tuple[str, str]:
        """The unit of evidence, as in `Run`."""
        return self.environment, self.scenario

    @property
    def task_key(self) -> tuple[str, str, str, str]:
        """The same for runs that the teacher reads together."""
        return self.environment, self.agent, self.model, self.task_id


@dataclass(slots=True)
class LibrarySnapshot:
    """The guideline records, lessons and mined runs of one version, each by its id."""

    version: int = 0
    entries: dict[str, GuidelineRecord] = field(default_factory=dict)
    lessons: dict[str, Lesson] = field(default_factory=dict)
    sources: dict[str, Source] = field(default_factory=dict)

    def copy(self) -> "LibrarySnapshot":
        """Make a copy that later changes to this snapshot do not reach."""
        return LibrarySnapshot(
            self.version, dict(self.entries), dict(self.lessons), dict(self.sources)
        )

    def lessons_of(self, record: GuidelineRecord) -> list[Lesson]:
        """List all of a guideline's lessons, including refused ones."""
        return [self.lessons[id] for id in record.lessons]

    def is_example(self, record: GuidelineRecord) -> bool:
        """Whether it is a worked example, which is never merged with advice or counted as such."""
        return any(lesson.kind == "example" for lesson in self.lessons_of(record)[:1])

    def placed(self) -> set[str]:
        """Collect the ids of the lessons that belong to a guideline."""
        return {id for record in self.entries.values() for id in record.lessons}


_OPTIONAL_ID_FIELDS = (
    *("projects", "errors", "requests", "by_request", "cues", "about_arguments"),
    *("checked", "superseded", "replaces", "verbatim"),
)
"""They are part of an id only where they are set, so a lesson of an older release keeps its id."""


def lesson_id(lesson: Lesson) -> str:
    """Hash a lesson's content, so that the same lesson is never added twice."""
    cited = [
        sorted((citation.run, citation.steps) for citation in side)
        for side in (lesson.citations, lesson.against)
    ]
    words = (lesson.text, lesson.when, lesson.kind, lesson.refused, lesson.doubt)
    always = (words, lesson.origin, lesson.rule, lesson.tools, cited, dict(lesson.imported))
    optional = [(n, repr(value)) for n in _OPTIONAL_ID_FIELDS if (value := getattr(lesson, n))]
    return digest(*always, *optional, *([lesson.check.source] if lesson.check else []))


def rule_id(lesson: Lesson) -> str:
    """Hash the miner and the rule that a lesson states. The result is empty if it states none."""
    return digest(lesson.origin, lesson.rule) if lesson.rule else ""


def is_from_teacher(lesson: Lesson) -> bool:
    """Whether an LLM proposed a lesson, so that it counts only once the log agrees."""
    return lesson.origin.startswith("model:")


def doubt_id(lesson: Lesson) -> str:
    """Hash a lesson's words. An approval holds for these words, and ends when they change."""
    return digest(lesson.text, lesson.when, length=16)
