"""Learn in rounds."""

from contextlib import ExitStack
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from memdose.cli import options
from memdose.cli.console import ConsoleProgress, print_json, say, warn
from memdose.cli.environments import Limit, Model, environment_options
from memdose.cli.figures import count, estimate_fields, estimate_line
from memdose.cli.groups import option_groups
from memdose.cli.models import Reach, model_options
from memdose_distill.usage import Usage
from memdose_dosing.errors import InputError, MemdoseError
from memdose_dosing.task import Task
from memdose_eval.environments.registry import (
    is_deterministic,
    load_tasks,
    open_runner,
    sample_scenarios,
)
from memdose_eval.episodes.protocol import EnvironmentOptions

if TYPE_CHECKING:
    from memdose_eval.episodes.runner import Runner
    from memdose_eval.studies.trials import Trial

app = typer.Typer()


@app.command()
@option_groups(setup=environment_options, reach=model_options)
def learn(
    *,
    model: Model,
    split: Annotated[str, Option("--split", help="The tasks to learn from.")] = "train",
    dose: Annotated[str, Option("--dose", help="The dose after the first round.")] = "curated",
    rounds: Annotated[int, Option("--rounds", min=1, help="The most rounds to run.")] = 4,
    teacher: Annotated[
        str | None, Option("--teacher", help="A model that mines beside the evidence miner.")
    ] = None,
    limit: Limit = None,
    seed: options.Seed = 0,
    setup: EnvironmentOptions,
    reach: Reach,
    budget: options.BudgetUsd = None,
    dry_run: options.DryRun = False,
    library: options.LibraryDir = options.DEFAULT_LIBRARY,
    as_json: options.AsJson = False,
) -> None:
    """Run and mine in rounds, trying each new guideline before it is kept for the model."""
    from memdose_distill.library.store import Store
    from memdose_distill.llm.budget import Budget
    from memdose_distill.llm.client import LLMClient
    from memdose_dosing.dose import Dose
    from memdose_eval.studies import learning

    Dose.parse(dose)
    tasks = sample_scenarios(load_tasks(setup, split), limit, seed)
    learning.check_minable(tasks)
    progress, cap, done, stop = ConsoleProgress(), Budget(budget), [], None
    with ExitStack() as stack:
        store = stack.enter_context(Store.open(library, create=True))
        runner = stack.enter_context(open_runner(setup, reach(model), store, cap, progress))
        miner = stack.enter_context(LLMClient(reach(teacher), cap, progress)) if teacher else None
        if dry_run:
            _print_estimate(runner, tasks, rounds, teacher, as_json)
            return
        if miner:
            miner.check()  # a wrong --teacher should be found before episodes are paid for
        steady = is_deterministic(setup, reach(model))
        try:
            for last in learning.learn(runner, tasks, dose, rounds, miner, steady, _announce):
                done.append(last)
                (warn if as_json else say)(
                    f"Round {last.number}: {count(last.episodes, 'episode')}, {last.solved} of "
                    f"{len(tasks)} tasks passed so far; {count(last.guidelines, 'guideline')}, "
                    f"{last.learned} new or reworded.{_trial_text(last.trial, model)}"
                )
        except InputError:
            raise
        except MemdoseError as failure:
            stop = failure
        had_runs = bool(store.minable())
    ended = "stopped" if stop else learning.ending(done[-1], len(tasks))
    guidelines = done[-1].guidelines if done else None
    if as_json:
        print_json({"rounds": [asdict(r) for r in done], "guidelines": guidelines, "ended": ended})
    if stop:
        raise stop
    if ended == "rounds":
        warn(
            f"Stopped at --rounds {rounds} while still learning, with "
            f"{count(len(tasks) - done[-1].solved, 'task')} not passed in the last round. Raise "
            "it to go on."
        )
    if not had_runs:
        warn(
            "There was no run to mine. An agent of your own must print its `messages`, and a "
            "task that first ran in a held-out split stays held out."
        )
    elif guidelines and not as_json:
        say("These tasks were mined, so passing them proves no gain. Next: memdose calibrate")
    elif not as_json:
        hint = "" if teacher else " A --teacher may find more."
        say(f"The runs taught nothing that the miners could state.{hint}")


def _announce(guidelines: int, tasks: int, episodes: int, usage: Usage | None) -> None:
    warn(
        f"Trying {count(guidelines, 'new guideline')} on the {count(tasks, 'task')} reached. "
        f"{estimate_line(episodes, usage)} A task that breaks takes a few more."
    )


def _trial_text(trial: "Trial", model: str) -> str:
    if not trial.reached:
        return ""
    text = (
        f"\n  Tried on {count(trial.reached, 'task')}: {trial.fixed} fixed, {trial.broken} broken."
    )
    if trial.withheld:
        text += f" Withheld from {model}: {', '.join(trial.withheld)}."
    if trial.unexplained:
        text += " Not every break was traced to a guideline: run the command again to go on."
    return text


def _print_estimate(
    runner: "Runner", tasks: list[Task], rounds: int, teacher: str | None, as_json: bool
) -> None:
    """Only the first round can be priced: the others depend on what it teaches."""
    from memdose_dosing.packs.pack import build_pack
    from memdose_eval.episodes.jobs import make_jobs
    from memdose_eval.studies.learning import most_trial_episodes

    jobs = make_jobs(build_pack(()), runner.model, "none", tasks)
    runner.check(jobs)
    waiting, usage = len(runner.waiting(jobs, any_dose=True)), runner.estimate(jobs, any_dose=True)
    failing = sum(not (e and e.success) for e in (runner.saved(j, any_dose=True) for j in jobs))
    later, trials = (rounds - 1) * failing, most_trial_episodes(len(tasks), rounds)
    if as_json:
        first = estimate_fields(waiting, usage)
        most = {"later_episodes_at_most": later, "trial_episodes_at_most": trials}
        print_json({"dry_run": True, "first_round": first} | most)
    else:
        say(f"Round 1: {estimate_line(waiting, usage) if waiting else 'saved already.'}")
        if later:
            say(
                f"Later rounds add at most {count(later, 'episode')}: the tasks that still fail, "
                "with guidelines in their prompts."
            )
        say(
            f"Trying new guidelines adds about {count(len(tasks), 'episode')} a round if they "
            f"reach every task, and at most {trials:,} in all. Each trial is priced as it starts."
        )
    if teacher:
        warn(f"The calls to {teacher} come on top. --budget caps both models.")
