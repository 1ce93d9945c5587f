"""Find out why a dose works or does not."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from textwrap import shorten
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from memdose.cli import options
from memdose.cli.console import ConsoleProgress, print_json, say, table, warn
from memdose.cli.environments import Limit, Model, environment_options, scope_options
from memdose.cli.episodes import print_estimate
from memdose.cli.figures import count, points, whole
from memdose.cli.groups import option_groups
from memdose.cli.models import Reach, model_options
from memdose_dosing.errors import InputError
from memdose_dosing.guideline import Guideline, Scope
from memdose_eval.environments.registry import load_tasks, open_runner, sample_scenarios
from memdose_eval.episodes.protocol import EnvironmentOptions

if TYPE_CHECKING:
    from memdose_eval.ablation.credit import Effect
    from memdose_eval.ablation.recall import PolicyResult

app = typer.Typer()


@app.command()
@option_groups(setup=environment_options, reach=model_options, scope=scope_options)
def ablate(
    *,
    model: Model,
    split: Annotated[str, Option("--split", help="The held-out tasks to measure on.")] = "dev",
    dose: Annotated[
        str, Option("--dose", help="The limits of recall or, with --guidelines, what is masked.")
    ] = "curated",
    policies: Annotated[
        list[str] | None, Option("--policy", help="A policy to compare; repeat it. [default: all]")
    ] = None,
    guidelines: Annotated[
        bool, Option("--guidelines", help="Estimate each guideline's own effect instead.")
    ] = False,
    trials: Annotated[
        int, Option("--trials", min=2, help="With --guidelines: episodes for each task.")
    ] = 2,
    limit: Limit = None,
    seed: options.Seed = 0,
    setup: EnvironmentOptions,
    reach: Reach,
    scope: Scope,
    budget: options.BudgetUsd = None,
    dry_run: options.DryRun = False,
    library: options.LibraryDir = options.DEFAULT_LIBRARY,
    as_json: options.AsJson = False,
) -> None:
    """Compare recall policies, or credit single guidelines."""
    from memdose_distill.actions.pack import pack_library
    from memdose_distill.library.store import Store
    from memdose_distill.llm.budget import Budget
    from memdose_dosing.dose import Dose
    from memdose_eval.ablation.masking import credit, masked_jobs
    from memdose_eval.ablation.recall import compare_policies, recall_jobs
    from memdose_eval.calibration.guards import check_guidelines, mined_among

    if guidelines and policies:
        raise InputError("--policy compares ways of recall, and --guidelines does not. Give one.")
    if Dose.parse(dose).by_turn:
        raise InputError(
            "An ablation varies what is shown at the start of a task, so leave out recall=turn. "
            "`memdose learn` tries each guideline under such a dose."
        )
    tasks = sample_scenarios(load_tasks(setup, split), limit, seed)
    head = {"model": model, "env": setup.env, "split": split}
    with (
        Store.open(library) as store,
        open_runner(setup, reach(model), store, Budget(budget), ConsoleProgress()) as runner,
    ):
        pack = pack_library(store, scope)
        check_guidelines(pack, scope)
        if mined := mined_among(store, setup.env, tasks):
            raise InputError(
                f"The guidelines were mined from {len(mined)} of these scenarios, such as "
                f"{mined[0]}, which would flatter them. Choose held-out tasks with --split."
            )
        if guidelines:
            masked = masked_jobs(pack, model, dose, tasks, trials, seed)
            jobs = [job for _, job in masked]
        else:
            by_policy = recall_jobs(pack, model, Dose.parse(dose), tasks, policies or (), seed)
            jobs = [job for own in by_policy.values() for job in own]
        if dry_run:
            print_estimate(runner, jobs, as_json, any_dose=True)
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
    from memdose_eval.calibration.wording import with_interval

    rows = [
        (
            *(name, points(r.tgc), with_interval(r.gain, r.interval), f"{r.fixed}/{r.broken}"),
            *(points(r.right_delivered), points(r.passed_when_right), points(r.off_target)),
            *(points(r.steps), whole(r.tokens_per_task)),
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
            f"With our ranking, {count(sum(ours.failures.values()), 'task')} failed, of those "
            "that list their `tools` or `guidelines`:\n"
            f"  {ours.failures['mining']:3} had no relevant guideline (mining)\n"
            f"  {ours.failures['retrieval']:3} had one that was not delivered (retrieval)\n"
            f"  {ours.failures['use']:3} were shown one, which was ignored or was not enough"
        )


def _print_effects(
    effects: "Sequence[Effect]", known: Sequence[Guideline], model: str, fdr: float
) -> None:
    from memdose_dosing.scope import withheld
    from memdose_eval.ablation.masking import FDR
    from memdose_eval.calibration.wording import with_interval

    texts = {guideline.id: guideline.text for guideline in known}
    rows = [
        (
            *(e.guideline, e.verdict, shorten(texts[e.guideline], 60, placeholder="...")),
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
    if fdr < FDR:
        say(
            f"Some were tested before, so this try allowed a false discovery rate of "
            f"{100 * fdr:.2g}%, not {FDR:.0%}. Undecided does not undo an earlier verdict."
        )
    if barred := sum(withheld(guideline, model) for guideline in known):
        say(f"Not tested, being withheld from {model} already: {barred}.")
    if untested := len(known) - len(effects) - barred:
        say(f"This dose gave {untested} more to no task. --dose full tests them all.")
