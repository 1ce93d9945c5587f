"""Learn in rounds: run, mine, and run again with the guidelines, to meet the next error."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from memdose_distill.actions.mine import mine
from memdose_distill.actions.pack import pack_library
from memdose_distill.llm.client import LLMClient
from memdose_distill.run import is_held_out
from memdose_dosing.errors import InputError, MemdoseError
from memdose_dosing.guideline import Scope
from memdose_dosing.packs.pack import Pack
from memdose_dosing.task import Task
from memdose_eval.episodes.jobs import Job, make_jobs
from memdose_eval.episodes.runner import Runner
from memdose_eval.studies.trials import FOLLOW_UPS, Announce, Trial, Trials


@dataclass(frozen=True, slots=True, kw_only=True)
class Round:
    number: int
    episodes: int
    solved: int
    """Tasks passed in this round or an earlier one. They were mined, so this proves no gain."""
    guidelines: int
    learned: int
    """Guidelines that are new or reworded."""
    trial: Trial


def learn(
    runner: Runner,
    tasks: Sequence[Task],
    dose: str,
    rounds: int,
    teacher: LLMClient | None = None,
    deterministic: bool = False,
    announce: Announce = lambda *_: None,
) -> Iterator[Round]:
    """The first round has no guidelines. Later ones give the model its self-mined set, on the tasks
    that it has not passed yet. Each round ends by trying what it taught, and those episodes serve
    as the next round's. It ends when a round teaches nothing or every task has passed."""
    check_minable(tasks)
    store, scope = runner.store, Scope(models=(runner.model,))
    pack, unsolved = pack_library(store, scope), list(tasks)
    trials = Trials(runner, tasks, dose, deterministic, announce)
    for number in range(1, rounds + 1):
        jobs = make_jobs(pack, runner.model, "none" if number == 1 else dose, unsolved)
        if number > 1:
            jobs = _not_yet_passed(runner, jobs)
        episodes = trials.play(jobs, f"round {number}, episodes")
        before = _advice(pack)
        # On resuming, mining here would take in half of a later round and change its guidelines.
        unmined = store.minable().keys() - store.book().sources.keys()
        later = any(map(store.episode, unmined)) and unmined.isdisjoint(e.key for e in episodes)
        if not (number == 1 and before and later):
            mined = mine(store, gateway=teacher, progress=runner.progress)
            if mined.failed:
                raise MemdoseError(
                    f"The teacher failed on {len(mined.failed)} tasks. Finished work is saved: "
                    "run the same command again."
                )
            pack = pack_library(store, scope)
        trial = trials.screen(pack, f"round {number}, trial")
        if trial.withheld:
            pack = pack_library(store, scope)
        unsolved = [job.task for job, e in zip(jobs, episodes, strict=True) if not e.success]
        learned = len(_advice(pack) - before)
        last = Round(
            number=number,
            episodes=len(episodes),
            solved=len(tasks) - len(unsolved),
            guidelines=len(pack.guidelines),
            learned=learned,
            trial=trial,
        )
        yield last
        if ending(last, len(tasks)) != "rounds":
            return


def ending(last: Round, tasks: int) -> Literal["solved", "nothing_new", "rounds"]:
    """Why learning ends after this round. `rounds` means that only the limit would end it."""
    if last.solved == tasks:
        return "solved"
    return "rounds" if last.guidelines and (last.learned or last.number == 1) else "nothing_new"


def most_trial_episodes(tasks: int, rounds: int) -> int:
    """Each task with and without the new guidelines, and the follow-ups."""
    return rounds * tasks * (2 + FOLLOW_UPS)


def check_minable(tasks: Sequence[Task]) -> None:
    if held_out := next((task for task in tasks if is_held_out(task.split)), None):
        raise InputError(f"The split {held_out.split} is for measuring, and is never mined.")


def _not_yet_passed(runner: Runner, jobs: Sequence[Job]) -> list[Job]:
    """A task that an earlier command passed is not paid for again under newer guidelines."""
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


def _advice(pack: Pack) -> set[str]:
    return {guideline.text for guideline in pack.guidelines}
