"""The books kept for each guideline: its lessons, its rivals, and what a person decided."""

from dataclasses import dataclass

from memdose_dosing.guideline import Guideline


@dataclass(frozen=True, slots=True)
class Wording:
    text: str
    when: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Decision:
    """What people and measurements have settled. Mining never changes it."""

    edit: Wording | None = None
    pinned: bool = False
    retired: bool = False
    private: bool = False
    approved: tuple[str, ...] = ()
    """Hashes of the doubts that a person has read and dismissed."""
    tolerates: tuple[str, ...] = ()
    """Rivals that a person found compatible with it."""
    lost_to: str = ""
    """The rival that a person preferred."""
    validated_for: tuple[str, ...] = ()
    withheld_from: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Entry:
    id: str
    lessons: tuple[str, ...] = ()
    """Ids. The first is the anchor: newcomers are compared with it alone, so nothing chains."""
    rule: str = ""
    """A hash of the rule, if one of the lessons is a rule that its miner keeps up to date."""
    withdrawn: bool = False
    """Its miner no longer finds that rule."""
    wording: Wording | None = None
    """A model's one wording for the lessons."""
    judged: bool = False
    """A model has compared it with its neighbours."""
    resembles: str = ""
    """A retired or private guideline that it may be a rewording of."""
    rivals: tuple[str, ...] = ()
    merged_into: str = ""
    decision: Decision = Decision()
    guideline: Guideline | None = None
    """Derived from all the rest. `None` until it is first derived."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Source:
    """What consolidation knows of a run that has been mined."""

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
    """The version that first mined it: the library's only notion of "later"."""

    @property
    def scenario_key(self) -> tuple[str, str]:
        return self.environment, self.scenario

    @property
    def task_key(self) -> tuple[str, str, str, str]:
        """Runs that the model miner reads together."""
        return self.environment, self.agent, self.model, self.task_id
