"""The dose study. For each model: learn on train, calibrate on dev, and run each dose on test.

Every episode is saved as it finishes, so the same command resumes. See
docs/guides/benchmarks.md.
"""

import csv
import json
import re
import shlex
import sys
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Annotated

import typer

from memdose.cli import options
from memdose.cli.console import ConsoleProgress, estimate_line, say, warn
from memdose.cli.options import SettingsFor, environment_options, model_options, option_groups
from memdose_distill.library.packing import pack_library
from memdose_distill.library.store import Store, dry_run_copy
from memdose_distill.llm.budget import Budget
from memdose_dosing.calibration.settings import CalibrationSettings
from memdose_dosing.dose import Dose
from memdose_dosing.errors import MemdoseError
from memdose_dosing.pack_file import write_pack
from memdose_eval.environments.registry import load_tasks, open_runner, sample_scenarios, test_split
from memdose_eval.episodes.jobs import make_jobs
from memdose_eval.episodes.metrics import score
from memdose_eval.episodes.protocol import EnvironmentOptions
from memdose_eval.episodes.runner import raise_for_errors
from memdose_eval.experiments.ablate import POLICIES, compare_policies, recall_jobs
from memdose_eval.experiments.calibrate import calibrate_model
from memdose_eval.experiments.learn import learn
from memdose_eval.experiments.plan import Plan


def run_dose(pack, runner, tasks, dose):
    """An episode that showed the very same text under another dose is not run again."""
    jobs = make_jobs(pack, runner.model, dose if pack.guidelines else "none", tasks)
    episodes = runner.run(jobs, any_dose=True, label=f"{runner.model}, {tasks[0].split}, {dose}")
    raise_for_errors(episodes)
    return episodes


def episode_rows(dose, episodes):
    return [
        {"split": e.split, "dose": dose, "task_id": e.task_id, "scenario": e.scenario}
        | {"difficulty": e.difficulty, "success": int(e.success), "guidelines": len(e.delivered)}
        | {"input_tokens": e.usage.input, "output_tokens": e.usage.output}
        for e in episodes
    ]


def write_csv(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def write_json(path, value):
    command = shlex.join(["python", "scripts/study/run.py", *sys.argv[1:]])
    path.write_text(json.dumps({"command": command} | value, indent=1) + "\n")


def write_guidelines(path, pack):
    """An ablation lists its own, as they may come from another library than the study's pack."""
    listed = [{"text": g.text, "when": g.when, "tools": g.tools} for g in pack.guidelines]
    path.write_text(json.dumps(listed, indent=1) + "\n")


def learn_once(runner, train, curated, rounds, library):
    """Learning again on resuming would change the guidelines under the episodes that have run."""
    done = library / "rounds.json"
    if not done.exists():
        done.write_text(json.dumps([asdict(r) for r in learn(runner, train, curated, rounds)]))
    return json.loads(done.read_text())


@dataclass(frozen=True)
class Folders:
    """Where results go. What a benchmark's licence protects stays where git ignores it."""

    totals: Path
    by_task: Path
    guidelines: Path

    @classmethod
    def make(cls, environment, output, private):
        output.mkdir(parents=True, exist_ok=True)
        if not environment.protected:
            return cls(output, output, output)
        private.mkdir(exist_ok=True)
        (private / ".gitignore").write_text("*\n")
        warn(f"The licence of --env {environment.name} protects what is written to {private}.")
        return cls(output, private if environment.sealed else output, private)


def study(runner, dev, test, curated, learned, folders, model_args):
    store, doses = runner.store, ("none", curated, "full")
    record, pack = folders.totals / "study.json", pack_library(store)
    # A dose at a time, and not in calibration's rounds, so that a long prefix is read only once.
    rows = [row for dose in doses for row in episode_rows(dose, run_dose(pack, runner, dev, dose))]
    plan = Plan(
        CalibrationSettings(doses=doses, grid=True), allow_empty=True, model_args=model_args
    )
    calibration = calibrate_model(runner, store, pack, dev, plan)
    if calibration.incomplete:
        raise MemdoseError(calibration.incomplete)
    facts = {"model": runner.model, "env": runner.environment.name, "rounds": learned}
    facts |= {"guidelines": len(pack.guidelines), "dose": calibration.verdict.dose}
    facts |= {"pattern": calibration.verdict.pattern, "conclusive": calibration.verdict.conclusive}
    write_json(record, facts)
    write_pack(pack_library(store), folders.guidelines / "pack.json")
    tested = {dose: run_dose(pack, runner, test, dose) for dose in reversed(doses)}
    rows += [row for dose in doses for row in episode_rows(dose, tested[dose])]
    write_csv(folders.by_task / "episodes.csv", rows)
    ever = sum(episode.split == test[0].split for episode in store.episodes())
    totals = {dose: asdict(score(episodes, test)) for dose, episodes in tested.items()}
    facts |= {"test": totals, "test_episodes_ever_run": ever}
    for folder in (folders.totals, folders.by_task):
        write_json(folder / "study.json", facts)


def ablate(runner, dev, recall, learned, folders):
    pack = pack_library(runner.store)
    jobs = recall_jobs(pack, runner.model, Dose.parse(recall), dev, (), seed=0)
    played = runner.run([job for own in jobs.values() for job in own], any_dose=True)
    results = {name: asdict(r) for name, r in compare_policies(pack, jobs, played).items()}
    rows = [{"policy": name} | task for name, r in results.items() for task in r.pop("tasks")]
    write_csv(folders.by_task / "recall.csv", rows)
    for folder in (folders.totals, folders.by_task):
        write_json(folder / "recall.json", {"rounds": learned, "policies": results})
    write_guidelines(folders.guidelines / "recall-guidelines.json", pack)


def estimate(runner, splits, curated, recall, rounds, learned):
    """The most episodes that are left, and their usage. `recall` is None with no ablation."""
    pack = pack_library(runner.store)
    train, dev, scored = splits
    if learned:
        doses = ("none", curated, "full") if pack.guidelines else ("none",)
        jobs = [job for dose in doses for job in make_jobs(pack, runner.model, dose, scored)]
        if recall:
            policies = recall_jobs(pack, runner.model, Dose.parse(recall), dev, (), seed=0)
            jobs += [job for own in policies.values() for job in own]
    else:  # with no guidelines yet, trials of `none` stand in for the rounds, doses and policies
        repeats = (train, rounds), (scored, 3), (dev if recall else [], len(POLICIES))
        first, jobs = 0, []
        for tasks, times in repeats:
            own = make_jobs(pack, runner.model, "none", tasks, times)
            jobs += [replace(job, trial=first + job.trial) for job in own]
            first += times
    runner.check(jobs)
    return len(runner.waiting(jobs, any_dose=True)), runner.estimate(jobs, any_dose=True)


@option_groups(setup=environment_options, settings_for=model_options)
def main(
    *,
    models: Annotated[list[str] | None, typer.Option("--model", help="Repeat for more.")] = None,
    ablated: Annotated[
        list[str] | None, typer.Option("--ablate", help="A model for the ablation on dev.")
    ] = None,
    curated: Annotated[str, typer.Option(help="The curated dose, with its sizes.")] = "curated",
    recall: Annotated[str, typer.Option(help="The ablation's limits.")] = "curated",
    rounds: Annotated[int, typer.Option(min=1, help="The most rounds of learning.")] = 3,
    limit: Annotated[int | None, typer.Option(min=1, help="Scenarios from each split.")] = None,
    work: Annotated[Path, typer.Option(help="For the libraries.")] = Path(".memdose/study"),
    output: Annotated[Path, typer.Option(help="For the scores.")] = Path("eval/results"),
    setup: EnvironmentOptions,
    settings_for: SettingsFor,
    budget: options.BudgetUsd = None,
    dry_run: options.DryRun = False,
):
    names = "train", "dev", test_split(setup)
    train, dev, test = [sample_scenarios(load_tasks(setup, name), limit) for name in names]
    curated, cap = Dose.parse(curated).name, Budget(budget)
    models, ablated = models or [], ablated or []
    if not models + ablated:
        raise typer.BadParameter("Give --model, --ablate or both.")
    for model in dict.fromkeys(models + ablated):
        name = re.sub(r"[^\w.-]+", "-", model.removeprefix("local/"))
        library, folder = work / setup.env / name, output / setup.env / name
        with (
            (dry_run_copy if dry_run else Store.open)(library, create=True) as store,  # its own
            open_runner(setup, settings_for(model), store, cap, ConsoleProgress(60)) as runner,
        ):
            if dry_run:
                splits = train, dev, dev + test if model in models else []
                policy, done = recall if model in ablated else None, library / "rounds.json"
                left = estimate(runner, splits, curated, policy, rounds, done.exists())
                say(f"{model}: {estimate_line(*left)}")
                if not done.exists():
                    say("  That allows for every round. The guidelines' own tokens come on top.")
                continue
            learned = learn_once(runner, train, curated, rounds, library)
            # Not before the first episode, or they could pass for an agent's own folders.
            folders = Folders.make(runner.environment, folder, library / "results")
            if model in models:
                study(runner, dev, test, curated, learned, folders, settings_for(model).args)
            if model in ablated:
                ablate(runner, dev, recall, learned, folders)
        warn(f"Wrote {folder}")


if __name__ == "__main__":
    try:
        typer.run(main)
    except MemdoseError as failure:
        warn(str(failure))
        sys.exit(failure.exit_code)
