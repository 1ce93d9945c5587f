"""The records that every stage passes on: runs, lessons, token usage and episodes.

The library stores them as JSON under their field names. So a new field needs a default, and
renaming a field needs a migration.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, Protocol

from memdose_dosing.checks import Check
from memdose_dosing.records import Kind, Outcome

_HELD_OUT_WORDS = frozenset(
    {"dev", "development", "val", "valid", "validation", "eval", "evaluation"}
    | {"test", "testing", "holdout", "heldout", "held"}
)

NO_RESULT = "[The log does not say how this call ended.]"
"""The text of a call in a log that gives other calls their results, but not this one."""


@dataclass(frozen=True, slots=True)
class Step:
    """A turn of the user or the agent, or one tool call together with its result.

    An action written as code is a call too: `tool="python"` with the argument `code`, or
    `tool="bash"` with the argument `command`.
    """

    kind: Literal["user", "agent", "call"]
    text: str = ""
    """What was said or, for a call, its result."""
    tool: str = ""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    error: bool = False
    rejected: bool = False
    """A person refused the call, so it never ran. `text` is their reason, and `error` is set."""
    harness: bool = False
    """A user step that the person did not type, such as a reminder or a sub-agent's prompt."""

    @property
    def answered(self) -> bool:
        """False for a call that may have worked, failed or never run."""
        return self.text != NO_RESULT


@dataclass(frozen=True, slots=True, kw_only=True)
class Run:
    """One recorded attempt at a task (a trajectory), in the form that every reader produces."""

    id: str
    """Stays the same when the log is read again or has grown. Two trials have two ids."""
    task_id: str
    scenario: str
    """Shared by the variants of one task, which count once as evidence."""
    task: str
    """What the agent was asked. Never an instruction or an answer that was hidden from it."""
    steps: tuple[Step, ...]
    instructions: str = ""
    """The agent's system prompt."""
    success: bool | None = None
    score: float | None = None
    split: str = ""
    model: str = ""
    agent: str = ""
    environment: str = ""
    tokens: int | None = None
    source: str = ""
    """Where it was read, for messages: a file and a place in it."""
    expected: str | tuple[Step, ...] | None = None
    """The expected answer or calls, which the agent never saw. `()` means no call was expected."""
    feedback: str = ""
    """Why a checker or a person failed the run. The agent never saw this either."""
    dose: str = ""
    pack: str = ""
    """The fingerprint of the pack that assigned the dose."""
    project: str = ""
    """The working directory or the repository."""
    time: str = ""
    """When the run began, as `2026-01-31T09:00:00Z`."""
    tools: Mapping[str, Any] = field(default_factory=dict)
    """The tools that the agent had, if the log says: a JSON schema or a description, by name."""
    from_owner: bool = False
    """The user steps that are not `harness` are the words of the person whose agent it is.

    The source of the log decides, or `--trust-users`. Otherwise they are the public's words.
    """
    estimate: bool | None = None
    """What `judge` takes `success` to be. It is dropped when the outcome is known or the run grows.

    Only the runs that miners and replays are given have it copied into `success`.
    """

    def __post_init__(self) -> None:
        stored: Any = self.expected
        if isinstance(stored, list):  # JSON does not say which side of the union it holds
            calls = tuple(Step(**call) if isinstance(call, dict) else call for call in stored)
            object.__setattr__(self, "expected", calls)

    @property
    def scenario_key(self) -> tuple[str, str]:
        """The unit of evidence. Two environments can both have a scenario named `0`."""
        return self.environment, self.scenario

    @property
    def held_out(self) -> bool:
        return is_held_out(self.split)


def is_held_out(split: str) -> bool:
    """Say whether a split is kept for measuring, so that its runs must never be mined."""
    words = "".join(c if c.isalpha() else " " for c in split.lower()).split()
    stems = (word.removesuffix("set").removesuffix("s") for word in words)
    return not _HELD_OUT_WORDS.isdisjoint(stems)


@dataclass(frozen=True, slots=True, order=True)
class Citation:
    """The steps of one run that show a lesson."""

    run: str
    steps: tuple[int, ...] = ()
    """Positions in `Run.steps`, from 0."""


@dataclass(frozen=True, slots=True)
class Checked:
    """How many scenarios kept or broke a rule, and whether the call then worked or failed.

    A lesson's id includes this record's `repr`, so its names must not change.
    """

    kept_worked: int
    broke_failed: int
    broke_worked: int
    kept_failed: int
    stated: bool = False
    """The tool's own error message states the rule too."""

    def __add__(self, other: "Checked") -> "Checked":
        return Checked(
            self.kept_worked + other.kept_worked,
            self.broke_failed + other.broke_failed,
            self.broke_worked + other.broke_worked,
            self.kept_failed + other.kept_failed,
            self.stated or other.stated,
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class Lesson:
    """One observation, with the runs and steps that show it. It is never edited."""

    text: str
    when: str = ""
    kind: Kind = "strategy"
    origin: str
    """The miner's name, such as `evidence` or `model:<teacher>`, or `import:<file name>`."""
    rule: str = ""
    """The miner's name for a rule that it keeps up to date. A judge may reword other lessons."""
    tools: tuple[str, ...] = ()
    citations: tuple[Citation, ...] = ()
    against: tuple[Citation, ...] = ()
    """Runs that contradict it."""
    refused: str = ""
    """Why it was refused. A refused lesson is kept, and never delivered."""
    doubt: str = ""
    """Why a person has to review it before it is delivered."""
    imported: Mapping[str, Any] = field(default_factory=dict)
    """Another tool's id, section and counters. They are recorded, and are not evidence."""
    projects: tuple[str, ...] = ()
    """Where it holds, if not everywhere."""
    errors: tuple[str, ...] = ()
    """Templates of the tool errors that it fixes."""
    requests: tuple[str, ...] = ()
    """The requests that it is for, where they differ from the tasks of the cited runs."""
    by_request: bool = False
    """It holds only for similar requests, so not every task should be given it."""
    cues: tuple[str, ...] = ()
    """Word stems that mark such a request when it has all of them."""
    about_arguments: bool = False
    """It says where its tools' arguments come from, which may fix an error of no known kind."""
    verbatim: bool = False
    """An owner's own words, which no model rewords and no count of runs overrules."""
    checked: Checked | None = None
    superseded: str = ""
    """Why it no longer holds."""
    replaces: str = ""
    """The rule that held until its tool changed."""
    check: Check | None = None
    """The same rule as data, which can be replayed over runs and tested on a live call."""

    @property
    def is_imported(self) -> bool:
        return self.origin.startswith("import:")


@dataclass(frozen=True, slots=True, kw_only=True)
class Usage:
    """Tokens and what they cost. An unknown price is `None`, never zero."""

    calls: int = 0
    input: int = 0
    """All prompt tokens, the cached ones included."""
    cached: int = 0
    output: int = 0
    cost: float | None = 0.0
    """US dollars, with cached tokens at their own price."""
    cost_uncached: float | None = 0.0
    """What the same tokens would cost with no prefix cache."""
    stored: int = 0
    """Of the prompt tokens, those written to a prefix cache that charges for it."""
    reported: int = 0
    """Of the calls, those whose cost is the provider's own figure."""

    @property
    def tokens(self) -> int:
        return self.input + self.output

    @property
    def known_tokens(self) -> int | None:
        """The tokens, or `None` for an agent that reported only its cost."""
        return None if self.cost and not self.tokens else self.tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            calls=self.calls + other.calls,
            input=self.input + other.input,
            cached=self.cached + other.cached,
            output=self.output + other.output,
            cost=_add_costs(self.cost, other.cost),
            cost_uncached=_add_costs(self.cost_uncached, other.cost_uncached),
            stored=self.stored + other.stored,
            reported=self.reported + other.reported,
        )

    def since(self, before: "Usage") -> "Usage":
        """Return what this running total has gained since it was `before`."""
        gained: dict[str, Any] = {
            name: None if now is None else now - (getattr(before, name) or 0)
            for name, now in asdict(self).items()
        }
        return Usage(**gained)


def _add_costs(a: float | None, b: float | None) -> float | None:
    return None if a is None or b is None else a + b


@dataclass(frozen=True, slots=True, kw_only=True)
class Episode:
    """A run that memdose launched, with the dose that it was given."""

    key: str
    """A hash of all its inputs. It is also the id of its run, if a transcript was kept."""
    input_key: str
    """The same hash without the dose's name: equal when two doses showed the same text."""
    environment: str
    agent: str = ""
    fingerprint: str = ""
    """A hash of the task and the agent's code and settings. Episodes that share it compare."""
    model: str
    task_id: str
    scenario: str
    split: str
    difficulty: int | None = None
    dose: str
    trial: int = 0
    delivered: tuple[str, ...] = ()
    """Ids of the guidelines that the model was shown."""
    dose_tokens: int = 0
    """The estimated size of their text."""
    library_version: int = 0
    success: bool | None = None
    """`None` exactly when there is an `error`."""
    score: float | None = None
    steps: int | None = None
    usage: Usage | None = None
    """`None` when the agent did not report its tokens."""
    error: str = ""
    """A failure of the provider or the worker. It is never scored, and is run again next time."""
    crash: str = ""
    """The last crash or time-out among its tries. A provider's failure is not a crash."""
    crashed_alone: bool = False
    """A try crashed just after another episode had worked, so there was no outage."""
    charged: bool = False
    """It counts as a failed task, because a calibration found that the dose caused the crash."""
    time_limit: float | None = None
    """The seconds that it was allowed, if it crashed."""

    def outcome(self) -> Outcome:
        """Return its result. Raises `ValueError` if it ended in an error."""
        if self.success is None:
            raise ValueError(f"The episode of {self.task_id} has no outcome: {self.error}")
        tokens, cost = (self.usage.known_tokens, self.usage.cost) if self.usage else (None, None)
        return Outcome(self.success, tokens, self.score, cost)


class PaidWork(Protocol):
    """A cache of results that cost money, so that running a command again resumes it.

    A key is a hash of all the work's inputs. Both methods may be called from any thread.
    """

    def paid(self, key: str) -> Any | None:
        """Return the JSON value saved under `key`, or `None`."""

    def save_paid(self, key: str, value: Any, runs: Sequence[str]) -> None:
        """Save a JSON value durably. Forgetting any of `runs` must delete it."""
