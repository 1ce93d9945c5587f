"""Learn in rounds: run tasks, mine the runs, and run again with the new guidelines."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from memdose_distill.library.mining import mine
from memdose_distill.library.packing import pack_library
from memdose_distill.llm.client import LLMClient
from memdose_distill.records import is_held_out
from memdose_dosing.checks import Check
from memdose_dosing.dose import Dose
from memdose_dosing.errors import InputError, MemdoseError
from memdose_dosing.pack import Pack
from memdose_dosing.records import Scope, Task
from memdose_eval.episodes.jobs import Job, make_jobs
from memdose_eval.episodes.runner import Runner
from memdose_eval.experiments import thresholds
from memdose_eval.experiments.plan import EXAMPLE_DOSES, agent_runs_checks
from memdose_eval.experiments.trials import Announce, Trial, Trials


@dataclass(frozen=True, slots=True, kw_only=True)
class Round:
    """The result of one round of learning."""

    number: int
    episodes: int
    solved: int
    """Tasks passed in this round or an earlier one. They were mined, so this proves no gain."""
    guidelines: int
    learned: int
    """Guidelines that are new or reworded."""
    trial: Trial
    examples: Trial = field(default_factory=Trial)
    """The trial of the worked examples, which only the last round has."""


def learn(
    runner: Runner,
    tasks: Sequence[Task],
    dose: str,
    rounds: int,
    teacher: LLMClient | None = None,
    deterministic: bool = False,
    announce: Announce = lambda *_: None,
) -> Iterator[Round]:
    """Learn guidelines for the runner's model, and yield each round as it ends.

    The first round shows no guidelines. Later ones show those mined from this model's runs, on the
    tasks that it has not passed yet, so that it meets its next error. Each round ends with a trial
    of what it taught. Learning ends when a round teaches nothing or every task has passed.

    Args:
        runner: Runs the episodes.
        tasks: The tasks to learn from.
        dose: The dose after the first round. Unless it says `checks=off`, checks are tried too,
            and unless it says `examples=0`, so are worked examples, once at the end.
        rounds: The most rounds.
        teacher: A model that mines too.
        deterministic: The same prompts always give the same episode, so none is repeated.
        announce: Is told the cost of each trial before it starts.
    """
    check_minable(tasks)
    store, scope = runner.store, Scope(models=(runner.model,))
    pack, unsolved = pack_library(store, scope), list(tasks)
    trials = Trials(runner, tasks, dose, deterministic, announce)
    for number in range(1, rounds + 1):
        jobs = make_jobs(pack, runner.model, "none" if number == 1 else trials.dose, unsolved)
        if number > 1:
            jobs = _not_yet_passed(runner, jobs)
        episodes = trials.run(jobs, f"round {number}, episodes")
        before = _guideline_texts(pack)
        # On resuming, mining here would take in half of a later round and change its guidelines.
        unmined = store.minable().keys() - store.snapshot().sources.keys()
        later = any(map(store.episode, unmined)) and unmined.isdisjoint(e.key for e in episodes)
        if not (number == 1 and before and later):
            mined = mine(store, teacher=teacher, progress=runner.progress)
            if mined.failed:
                raise MemdoseError(
                    f"The teacher failed on {len(mined.failed)} tasks. Finished work is saved: "
                    "run the same command again."
                )
            pack = pack_library(store, scope)
        trials.dose = _dose_to_try(runner, pack, tasks, dose)
        trial = trials.screen(pack, f"round {number}, trial")
        if trial.withheld:
            pack = pack_library(store, scope)
        unsolved = [job.task for job, e in zip(jobs, episodes, strict=True) if not e.success]
        learned = len(_guideline_texts(pack) - before)
        last = Round(
            number=number,
            episodes=len(episodes),
            solved=len(tasks) - len(unsolved),
            guidelines=len(pack.guidelines),
            learned=learned,
            trial=trial,
        )
        if number == rounds or ending(last, len(tasks)) != "rounds":
            yield replace(last, examples=_try_examples(trials, pack))
            return
        yield last


def _try_examples(trials: Trials, pack: Pack) -> Trial:
    """Try worked examples on top of the dose, unless it says `examples=0`."""
    given = Dose.parse(trials.dose)
    if given.examples is None:
        trials.dose = replace(given, examples=Dose.parse(EXAMPLE_DOSES[0]).examples).name
    return Trial() if given.examples == 0 else trials.screen(pack, "examples, trial", examples=True)


def ending(last: Round, tasks: int) -> Literal["solved", "nothing_new", "rounds"]:
    """Say why learning ends after this round. `rounds` means that only the limit would end it."""
    if last.solved == tasks:
        return "solved"
    return "rounds" if last.guidelines and (last.learned or last.number == 1) else "nothing_new"


def most_trial_episodes(tasks: int, rounds: int) -> int:
    """Count the most episodes that trials take: each task with and without, and follow-ups.

    Each round has a trial, and so have the worked examples.
    """
    return (rounds + 1) * tasks * (2 + thresholds.FOLLOW_UPS_PER_TASK)


def check_minable(tasks: Sequence[Task]) -> None:
    """Raise `InputError` if any of the tasks is held out."""
    if held_out := next((task for task in tasks if is_held_out(task.split)), None):
        raise InputError(f"The split {held_out.split} is for measuring, and is never mined.")


def _dose_to_try(runner: Runner, pack: Pack, tasks: Sequence[Task], dose: str) -> str:
    """Turn checks on where the dose leaves that open, so that none is kept without a trial."""
    given = Dose.parse(dose)
    checked = replace(given, checks=True).name
    if given.checks is not None or not pack.resolve(runner.model, checked).checked:
        return dose
    if agent_runs_checks(runner, pack, tasks):
        return checked
    runner.progress.note(
        f"Checks were not tried, since {runner.environment.agent} was not seen to run them."
    )
    return dose


def _not_yet_passed(runner: Runner, jobs: Sequence[Job]) -> list[Job]:
    """Leave out the tasks that an earlier command passed, so that they are not paid for again."""
    passed = {
        (episode.task_id, episode.fingerprint)
        for episode in runner.store.episodes()
        if episode.success and episode.model == runner.model and episode.delivered
    }
    return [
        job
        for job in jobs
        if (job.task.id, runner.environment.fingerprint(job.task)) not in passed
        or runner.saved(job, any_dose=True)
    ]


def _guideline_texts(pack: Pack) -> set[tuple[str, Check | None]]:
    return {(guideline.text, guideline.check) for guideline in pack.guidelines}
