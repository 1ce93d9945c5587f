"""What a calibration could cost, without running it."""

from collections.abc import Sequence
from dataclasses import dataclass

from memdose_distill.library.store import Store
from memdose_dosing.packs.pack import Pack
from memdose_dosing.task import Task
from memdose_eval.calibration.guards import clear
from memdose_eval.calibration.plan import Plan
from memdose_eval.episodes.jobs import Job
from memdose_eval.episodes.runner import Runner


@dataclass(frozen=True, slots=True)
class Spend:
    """Of episodes that are not saved yet. `None` where the environment cannot tell."""

    episodes: int
    tokens: int | None
    cost: float | None


@dataclass(frozen=True, slots=True)
class Estimate:
    at_least: Spend
    """The first round; with `grid`, all of it."""
    at_most: Spend
    """Every dose on every task, and a confirmation of the largest."""


def estimate_calibration(
    runner: Runner, store: Store, pack: Pack, tasks: Sequence[Task], plan: Plan
) -> Estimate:
    dosing = clear(runner, store, pack, tasks, plan).dosing
    rounds = dosing.rounds(tasks, plan.rule)
    looks = rounds.schedule.looks
    one_trial = len(rounds.schedule.rows)  # repeats end early where they come out identical
    least, most = (
        [dosing.job(request) for request in rounds.scoreboard.needed(rounds.doses, reach)]
        for reach in (one_trial if plan.rule.grid else looks[0], looks[-1])
    )
    most += dosing.jobs(plan.confirm_on, ["none", rounds.doses[-1]])
    return Estimate(_spend(runner, least, dosing.share), _spend(runner, most, dosing.share))


def _spend(runner: Runner, jobs: Sequence[Job], share: bool) -> Spend:
    new = runner.waiting(jobs, share)
    usage = runner.estimate(jobs, share)
    return Spend(len(new), usage.tokens, usage.cost) if usage else Spend(len(new), None, None)
