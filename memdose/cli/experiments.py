"""The commands that run episodes to learn or to explain, and those that install benchmarks."""

import textwrap
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from memdose.cli import options
from memdose.cli.calibration import SCORES_KEY
from memdose.cli.console import (
    ConsoleProgress,
    counted,
    dollars,
    estimate_fields,
    estimate_line,
    points,
    print_json,
    say,
    table,
    warn,
    whole_number,
)
from memdose.cli.options import (
    DEFAULT_LIBRARY,
    AsJson,
    LibraryDir,
    Limit,
    Model,
    SettingsFor,
    environment_options,
    model_options,
    option_groups,
    scope_options,
)
from memdose_dosing.errors import InputError, MemdoseError

if TYPE_CHECKING:
    from memdose_distill.records import Usage
    from memdose_dosing.records import Guideline, Scope, Task
    from memdose_eval.episodes.jobs import Job
    from memdose_eval.episodes.metrics import Scores
    from memdose_eval.episodes.protocol import EnvironmentOptions
    from memdose_eval.episodes.runner import Runner
    from memdose_eval.experiments.ablate import PolicyResult
    from memdose_eval.experiments.credit import Effect
    from memdose_eval.experiments.trials import Trial

app = typer.Typer()

appworld = typer.Typer(help="Install the AppWorld benchmark.", no_args_is_help=True)
bfcl = typer.Typer(help="Install the BFCL benchmark.", no_args_is_help=True)
app.add_typer(appworld, name="appworld")
app.add_typer(bfcl, name="bfcl")


@app.command()
@option_groups(setup=environment_options, settings_for=model_options, scope=scope_options)
def run(
    *,
    model: Model,
    split: Annotated[str, Option("--split", help="Which tasks: train, dev or a test split.")],
    doses: Annotated[
        list[str],
        Option(
            "--dose",
            help="none, full, curated, or curated:core=N,top=N. Repeat it to run "
            "several together. control:DOSE is that dose with --control.",
        ),
    ] = ["none"],  # noqa: B006
    trials: Annotated[int, Option("--trials", min=1, help="Episodes for each task.")] = 1,
    control: Annotated[
        bool, Option("--control", help='Show "Try again." wherever the dose would show advice.')
    ] = False,
    experiment: Annotated[
        str | None,
        Option("--experiment", metavar="NAME", help="Keep what `appworld evaluate` needs."),
    ] = None,
    limit: Limit = None,
    seed: options.Seed = 0,
    setup: "EnvironmentOptions",
    settings_for: SettingsFor,
    scope: "Scope",
    budget: options.BudgetUsd = None,
    dry_run: options.DryRun = False,
    library: LibraryDir = DEFAULT_LIBRARY,
    as_json: AsJson = False,
) -> None:
    """Run a model on tasks with a dose, and show its scores.

    Each attempt at a task is an episode. Episodes are saved, so the same command resumes.
    """
    from memdose_distill.library.packing import pack_library
    from memdose_distill.library.store import Store
    from memdose_distill.llm.budget import Budget
    from memdose_distill.llm.errors import JobStopped
    from memdose_dosing.dose import Dose
    from memdose_eval.environments.registry import (
        load_tasks,
        open_runner,
        sample_scenarios,
    )
    from memdose_eval.episodes.jobs import make_jobs
    from memdose_eval.episodes.metrics import score
    from memdose_eval.episodes.runner import raise_for_errors
    from memdose_eval.experiments.guards import mined_among

    arms = [
        (Dose.parse(dose.removeprefix("control:")), control or dose.startswith("control:"))
        for dose in doses
    ]
    if any(is_control and dose.is_empty for dose, is_control in arms):
        raise InputError("--control replaces the advice of a dose, so give one with --dose.")
    if experiment and len(arms) > 1:
        raise InputError("--experiment keeps the outputs of one dose. Give only one --dose.")
    needs_guidelines = not all(dose.is_empty for dose, _ in arms)
    setup = replace(setup, experiment=experiment)
    tasks = sample_scenarios(load_tasks(setup, split), limit, seed)
    settings = settings_for(model)
    with (
        Store.open(library, create=not needs_guidelines) as store,
        open_runner(setup, settings, store, Budget(budget), ConsoleProgress()) as runner,
    ):
        pack = pack_library(store, scope)
        by_arm = [make_jobs(pack, model, d.name, tasks, trials, hidden) for d, hidden in arms]
        jobs = [job for own in by_arm for job in own]
        if dry_run:
            _print_estimate(runner, jobs, as_json)
            return
        if needs_guidelines and mined_among(store, setup.env, tasks):
            warn("The guidelines were mined from some of these scenarios: a gain proves nothing.")
        saved, stop = [len(own) - len(runner.waiting(own)) for own in by_arm], None
        try:
            runner.run(jobs)
        except JobStopped as stopped:
            stop = stopped
        ran = [list(filter(None, map(runner.recorded, own))) for own in by_arm]
    results = []
    for own, episodes, resumed in zip(by_arm, ran, saved, strict=True):
        scores, name = score(episodes, tasks), own[0].selection.dose
        head = {"model": model, "env": setup.env, "split": split, "dose": name}
        work = {"planned": len(own), "resumed": resumed, "stopped": str(stop) if stop else None}
        results.append(head | asdict(scores) | work)
        if scores.episodes and not as_json:
            gap = "\n" * (own is not by_arm[0])
            say(f"{gap}{model} on {setup.env} {split}, with the dose {name}\n")
            _print_scores(scores)
            if scores.episodes < len(own):
                say(f"\nThese scores cover only {scores.episodes:,} of the {len(own):,} episodes.")
            elif resumed:
                say(f"\n{resumed} episodes were saved already. For fresh ones, raise --trials.")
        if scores.episodes and scores.incomplete_scenarios:
            warn(f"SGC leaves out incomplete scenarios: {', '.join(scores.incomplete_scenarios)}.")
    if as_json:
        print_json(results if len(results) > 1 else results[0])
    if runner.label and any(result["episodes"] for result in results):
        warn(runner.label)
    if stop:
        raise stop
    raise_for_errors([episode for episodes in ran for episode in episodes])


def _print_estimate(
    runner: "Runner", jobs: "list[Job]", as_json: bool, any_dose: bool = False
) -> None:
    runner.check(jobs)
    waiting = len(runner.waiting(jobs, any_dose))
    usage = runner.estimate(jobs, any_dose)
    if as_json:
        print_json({"dry_run": True} | estimate_fields(waiting, usage))
    else:
        say(estimate_line(waiting, usage))


def _print_scores(scores: "Scores") -> None:
    groups = {"all": scores} | {f"difficulty {n}": s for n, s in scores.by_difficulty.items()}
    rows = [
        (
            *(name, s.tasks, s.episodes, points(s.tgc), points(s.sgc)),
            *(whole_number(s.tokens_per_task), dollars(s.cost_per_task)),
        )
        for name, s in groups.items()
    ]
    say(table(("", "tasks", "episodes", "TGC", "SGC", "tokens/task", "cost/task"), rows))
    say(f"\n{SCORES_KEY}")


@app.command()
@option_groups(setup=environment_options, settings_for=model_options)
def learn(
    *,
    model: Model,
    split: Annotated[str, Option("--split", help="The tasks to learn from.")] = "train",
    dose: Annotated[str, Option("--dose", help="The dose after the first round.")] = "curated",
    rounds: Annotated[int, Option("--rounds", min=1, help="The most rounds to run.")] = 4,
    teacher: Annotated[
        str | None,
        Option("--teacher", help="An LLM that also reads the runs and proposes lessons."),
    ] = None,
    limit: Limit = None,
    seed: options.Seed = 0,
    setup: "EnvironmentOptions",
    settings_for: SettingsFor,
    budget: options.BudgetUsd = None,
    dry_run: options.DryRun = False,
    library: LibraryDir = DEFAULT_LIBRARY,
    as_json: AsJson = False,
) -> None:
    """Run and mine in rounds, testing each new guideline.

    A guideline or check that breaks more tasks than it fixes is withheld from the model.
    """
    from memdose_distill.library.store import Store
    from memdose_distill.llm.budget import Budget
    from memdose_distill.llm.client import LLMClient
    from memdose_dosing.dose import Dose
    from memdose_eval.environments.registry import (
        is_deterministic,
        load_tasks,
        open_runner,
        sample_scenarios,
    )
    from memdose_eval.experiments import learn as learning

    Dose.parse(dose)
    tasks = sample_scenarios(load_tasks(setup, split), limit, seed)
    learning.check_minable(tasks)
    progress, cap, done, stop = ConsoleProgress(), Budget(budget), [], None
    with ExitStack() as stack:
        store = stack.enter_context(Store.open(library, create=True))
        runner = stack.enter_context(open_runner(setup, settings_for(model), store, cap, progress))
        miner = (
            stack.enter_context(LLMClient(settings_for(teacher), cap, progress))
            if teacher
            else None
        )
        if dry_run:
            _print_learning_estimate(runner, tasks, rounds, teacher, as_json)
            return
        if miner:
            miner.check_connection()  # find a wrong --teacher before paying for episodes
        steady = is_deterministic(setup, settings_for(model))
        try:
            for last in learning.learn(runner, tasks, dose, rounds, miner, steady, _announce):
                done.append(last)
                (warn if as_json else say)(
                    f"Round {last.number}: {counted(last.episodes, 'episode')}, {last.solved} of "
                    f"{len(tasks)} tasks passed so far; {counted(last.guidelines, 'guideline')}, "
                    f"{last.learned} new or reworded."
                    + _trial_text("Tried", last.trial, model)
                    + _trial_text("Worked examples tried", last.examples, model)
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
            f"{counted(len(tasks) - done[-1].solved, 'task')} not passed in the last round. Raise "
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
        say(f"No guideline was found in these runs.{hint}")


def _announce(guidelines: int, tasks: int, episodes: int, usage: "Usage | None") -> None:
    warn(
        f"Trying {counted(guidelines, 'new guideline')} on {counted(tasks, 'task')}. "
        f"{estimate_line(episodes, usage)} A new failure takes a few more."
    )


def _trial_text(what: str, trial: "Trial", model: str) -> str:
    if not trial.reached:
        return ""
    tasks = counted(trial.reached, "task")
    text = f"\n  {what} on {tasks}: {trial.fixed} fixed, {trial.broken} broken."
    if trial.withheld:
        text += f" Withheld from {model}: {', '.join(trial.withheld)}."
    if trial.unexplained:
        text += " Some failures are still unexplained: run the command again to go on."
    return text


def _print_learning_estimate(
    runner: "Runner", tasks: "list[Task]", rounds: int, teacher: str | None, as_json: bool
) -> None:
    """Only the first round can be priced: the others depend on what it teaches."""
    from memdose_dosing.pack import build_pack
    from memdose_eval.episodes.jobs import make_jobs
    from memdose_eval.experiments.learn import most_trial_episodes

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
                f"Later rounds add at most {counted(later, 'episode')}: the tasks that still fail, "
                "with guidelines in their prompts."
            )
        say(
            f"Trying new guidelines adds about {counted(len(tasks), 'episode')} a round if they "
            f"reach every task, and at most {trials:,} in all. Each trial is priced as it starts."
        )
    if teacher:
        warn(f"The calls to {teacher} come on top. --budget caps both models.")


@app.command()
@option_groups(setup=environment_options, settings_for=model_options, scope=scope_options)
def ablate(
    *,
    model: Model,
    split: Annotated[str, Option("--split", help="The held-out tasks to measure on.")] = "dev",
    dose: Annotated[
        str, Option("--dose", help="The dose whose limits and guidelines are tested.")
    ] = "curated",
    policies: Annotated[
        list[str] | None, Option("--policy", help="A way of selecting guidelines. [default: all]")
    ] = None,
    guidelines: Annotated[
        bool, Option("--guidelines", help="Estimate each guideline's own effect instead.")
    ] = False,
    trials: Annotated[
        int, Option("--trials", min=2, help="With --guidelines: episodes for each task.")
    ] = 2,
    limit: Limit = None,
    seed: options.Seed = 0,
    setup: "EnvironmentOptions",
    settings_for: SettingsFor,
    scope: "Scope",
    budget: options.BudgetUsd = None,
    dry_run: options.DryRun = False,
    library: LibraryDir = DEFAULT_LIBRARY,
    as_json: AsJson = False,
) -> None:
    """Find out why a dose helps, or what each guideline does.

    It compares several ways of selecting guidelines. With --guidelines, it hides a random half of
    the guidelines in each episode, and estimates the effect of each one.
    """
    from memdose_distill.library.packing import pack_library
    from memdose_distill.library.store import Store
    from memdose_distill.llm.budget import Budget
    from memdose_dosing.dose import Dose
    from memdose_eval.environments.registry import (
        load_tasks,
        open_runner,
        sample_scenarios,
    )
    from memdose_eval.experiments.ablate import compare_policies, recall_jobs
    from memdose_eval.experiments.credit import credit, masked_jobs
    from memdose_eval.experiments.guards import check_guidelines, check_tunable, mined_among

    if guidelines and policies:
        raise InputError("--policy and --guidelines are different experiments. Give one.")
    if (parsed := Dose.parse(dose)).by_turn or parsed.checks or parsed.examples:
        raise InputError(
            "An ablation varies the guidelines at the start of a task, so leave out recall=turn, "
            "checks=on and examples. `memdose learn` tries each guideline under such a dose."
        )
    tasks = sample_scenarios(load_tasks(setup, split), limit, seed)
    head = {"model": model, "env": setup.env, "split": split}
    with (
        Store.open(library) as store,
        open_runner(setup, settings_for(model), store, Budget(budget), ConsoleProgress()) as runner,
    ):
        check_tunable(runner.environment, tasks)
        pack = pack_library(store, scope)
        check_guidelines(pack, scope)
        if mined := mined_among(store, setup.env, tasks):
            raise InputError(
                f"The guidelines were mined from {len(mined)} of these scenarios, such as "
                f"{mined[0]}, which would bias the result. Choose held-out tasks with --split."
            )
        if guidelines:
            masked = masked_jobs(pack, model, dose, tasks, trials, seed)
            jobs = [job for _, job in masked]
        else:
            by_policy = recall_jobs(pack, model, Dose.parse(dose), tasks, policies or (), seed)
            jobs = [job for own in by_policy.values() for job in own]
        if dry_run:
            _print_estimate(runner, jobs, as_json, any_dose=True)
            return
        episodes = runner.run(jobs, any_dose=True)
        if guidelines:
            effects, fdr = credit(store, model, [mask for mask, _ in masked], episodes)
            if as_json:
                found = {"fdr": fdr, "guidelines": list(map(asdict, effects))}
                print_json(head | {"episodes": len(jobs)} | found)
            else:
                _print_effects(effects, pack.guidelines, model, fdr)
        else:
            results = compare_policies(pack, by_policy, episodes)
            if as_json:
                print_json(head | {"policies": {name: asdict(r) for name, r in results.items()}})
            else:
                _print_policies(results)
    if runner.label:
        warn(runner.label)


def _print_policies(results: "Mapping[str, PolicyResult]") -> None:
    from memdose_eval.experiments.sentences import with_interval

    rows = [
        (
            *(name, points(r.tgc), with_interval(r.gain, r.interval), f"{r.fixed}/{r.broken}"),
            *(points(r.right_delivered), points(r.passed_when_right), points(r.off_target)),
            *(points(r.steps), whole_number(r.tokens_per_task)),
        )
        for name, r in results.items()
    ]
    header = "policy", "TGC", "gain", "fixed/broken", "right %", "then passed %", "off-target %"
    say(table((*header, "steps", "tokens/task"), rows))
    say("\nright: of the tasks that have a relevant guideline, those that were shown one.")
    if not results["nothing"].failures:
        say("No task lists its `tools` or `guidelines`, so relevance is unknown.")
    elif ours := results.get("ranked"):
        say(
            f"With our ranking, {counted(sum(ours.failures.values()), 'task')} failed, of those "
            "that list their `tools` or `guidelines`:\n"
            f"  {ours.failures['mining']:3} had no relevant guideline (mining)\n"
            f"  {ours.failures['retrieval']:3} had one that was not delivered (retrieval)\n"
            f"  {ours.failures['use']:3} were shown one, which was ignored or was not enough"
        )


def _print_effects(
    effects: "Sequence[Effect]", known: "Sequence[Guideline]", model: str, fdr: float
) -> None:
    from memdose_dosing.scope import withheld
    from memdose_eval.experiments.sentences import with_interval
    from memdose_eval.experiments.thresholds import FALSE_DISCOVERY_RATE

    texts = {guideline.id: guideline.text for guideline in known}
    rows = [
        (
            *(e.guideline, e.verdict, textwrap.shorten(texts[e.guideline], 60, placeholder="...")),
            *(with_interval(e.effect, e.interval), e.scenarios),
        )
        for e in effects
    ]
    say(table(("id", "verdict", "guideline", "TGC effect (95%)", "scenarios"), rows, 3))
    verdicts = [effect.verdict for effect in effects]
    say(
        f"\n{verdicts.count('helpful')} validated, {verdicts.count('harmful')} withheld from "
        f"{model}, {verdicts.count('undecided')} undecided: not shown to help, nor to harm."
    )
    if fdr < FALSE_DISCOVERY_RATE:
        say(
            f"Some were tested before, so this try allowed a false discovery rate of "
            f"{100 * fdr:.2g}%, not {FALSE_DISCOVERY_RATE:.0%}. Undecided does not undo an "
            "earlier verdict."
        )
    if barred := sum(withheld(guideline, model) for guideline in known):
        say(f"Not tested, being withheld from {model} already: {barred}.")
    if untested := len(known) - len(effects) - barred:
        say(f"This dose gave {untested} more to no task. --dose full tests them all.")


@appworld.command("setup")
def set_up_appworld(
    official: Annotated[
        bool,
        Option(
            "--official",
            help="Also download the official tasks, unless APPWORLD_ROOT points at a copy.",
        ),
    ] = False,
    python: Annotated[
        str | None,
        Option("--python", metavar="PATH", help="The Python 3.11 to install AppWorld with."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Install AppWorld in an environment of its own, and build the practice set."""
    from memdose_eval.environments.appworld import install
    from memdose_eval.environments.appworld.dataset import open_dataset

    install.setup(official, ConsoleProgress(), python)
    ready = {}
    for name in ("practice", "appworld") if official else ("practice",):
        dataset = open_dataset(name)
        sizes = {split: len(dataset.tasks(split)) for split in dataset.splits}
        ready[name] = {"root": str(dataset.root), "tasks": sizes}
        if not as_json:
            listed = ", ".join(f"{size} {split}" for split, size in sizes.items())
            say(f"--env {name} is ready, with {listed} tasks, in {dataset.root}")
    if as_json:
        print_json(ready)


@bfcl.command("setup")
def set_up_bfcl(as_json: AsJson = False) -> None:
    """Install BFCL's tasks, services and checker in an environment of their own."""
    from memdose_eval.environments.bfcl import engine
    from memdose_eval.environments.bfcl.dataset import SPLITS, read_cases

    engine.setup(ConsoleProgress())
    sizes = {split: len(read_cases(split)) for split in SPLITS}
    if as_json:
        print_json({"bfcl": {"root": str(engine.home()), "tasks": sizes}})
    else:
        listed = ", ".join(f"{size} {split}" for split, size in sizes.items())
        say(f"--env bfcl is ready, with {listed} tasks, in {engine.home()}")
