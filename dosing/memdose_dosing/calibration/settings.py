"""The settings of a calibration, and the checks on its input."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from memdose_dosing.calibration import thresholds
from memdose_dosing.calibration.results import Metric
from memdose_dosing.errors import InputError
from memdose_dosing.records import Task

DOSES = ("none", "curated", "full")


@dataclass(frozen=True, slots=True, kw_only=True)
class CalibrationSettings:
    """Which doses to compare, and when to stop."""

    doses: tuple[str, ...] = DOSES
    margin: float = thresholds.MARGIN
    """A cheaper dose wins if its score is within this fraction of the best."""
    confidence: float = thresholds.CONFIDENCE
    """A verdict is conclusive once its dose is at least this likely to be the right one."""
    metric: Metric = "tgc"
    trials: int = 1
    """At most this many of each task. Repeats start only when every scenario has had one."""
    grid: bool = False
    """Run every dose on every task, with no dropping and no early stop."""
    seed: int = 0

    def __post_init__(self) -> None:
        if not self.doses or not all(isinstance(dose, str) and dose for dose in self.doses):
            raise InputError("Name the doses to compare, as in ('none', 'curated', 'full').")
        if twice := _repeated(self.doses):
            raise InputError(f"The dose '{twice}' is listed twice. List each once.")
        if not 0 <= self.margin < 1:
            raise InputError(f"The margin is {self.margin}. Give a fraction: 0.03 for 3 points.")
        if not 0.5 <= self.confidence <= thresholds.MAX_CONFIDENCE:
            raise InputError(f"The confidence is {self.confidence}. Give one from 0.5 to 0.99.")
        if self.metric not in ("tgc", "sgc"):
            raise InputError(f"The metric is '{self.metric}'. Use tgc or sgc.")
        if self.trials < 1:
            raise InputError(f"{self.trials} trials would run nothing. Give 1 or more.")

    def by_size(self) -> list[str]:
        """Return the doses with `none` first, `full` last, and the others as they were listed."""
        return sorted(self.doses, key=lambda dose: (dose != "none", kind_of(dose) == "full"))


def kind_of(dose: str) -> str:
    """Return the name of a dose without its sizes: `curated` for `curated:top=3`."""
    return dose.partition(":")[0]


def check_tasks(tasks: Sequence[Task]) -> None:
    """Raise `InputError` if there is no task, or if two tasks share an id."""
    if not tasks:
        raise InputError("There are no tasks to calibrate on. Give some that were not mined.")
    if (twice := _repeated([task.id for task in tasks])) is not None:
        raise InputError(f"Two tasks have the id '{twice}'. Give each its own.")


def _repeated(names: Sequence[str]) -> str | None:
    return next((name for name, count in Counter(names).items() if count > 1), None)
