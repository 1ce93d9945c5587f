"""The BFCL study: baseline, learn, dev and test, each saved as it ends. See docs/study.md."""

import csv
import gzip
import json
import re
import shlex
import sys
from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Literal

import typer

from memdose.cli import options
from memdose.cli.console import ConsoleProgress, warn
from memdose.cli.groups import option_groups
from memdose.cli.models import Reach, model_options
from memdose_distill.actions.pack import pack_library
from memdose_distill.episode import Episode
from memdose_distill.library.codec import decode, encode
from memdose_distill.library.store import Store
from memdose_distill.llm.budget import Budget
from memdose_distill.run import Run
from memdose_dosing.atomic import write_atomically
from memdose_dosing.calibration.comparison import compare_arms
from memdose_dosing.calibration.settings import CalibrationSettings
from memdose_dosing.errors import InputError, MemdoseError
from memdose_dosing.packs.file import load_pack, write_pack
from memdose_eval.environments.registry import (
    is_deterministic,
    load_tasks,
    open_runner,
    sample_scenarios,
)
from memdose_eval.episodes.jobs import control_job, make_jobs
from memdose_eval.episodes.metrics import score
from memdose_eval.episodes.protocol import EnvironmentOptions
from memdose_eval.episodes.runner import Runner, raise_for_errors
from memdose_eval.experiments.calibrate import calibrate_model
from memdose_eval.experiments.learn import learn
from memdose_eval.experiments.plan import Plan, dose_names

STAGES = ("save", "baseline", "learn", "dev", "test")
EPISODES = "{}-episodes.jsonl.gz"


@dataclass
class Study:
    runner: Runner
    tasks: dict
    dose: str
    folder: Path
    model_args: dict

    def restore(self, split):
        """Published episodes count as run, for as long as the agent is unchanged.

        Of train only the baseline does, as a later episode would be mined before its round.
        """
        file, store = self.folder / EPISODES.format(split), self.runner.store
        for line in gzip.decompress(file.read_bytes()).splitlines() if file.exists() else ():
            episode, run = json.loads(line)
            episode = decode(Episode, episode)
            if (episode.dose == "none" or split == "test") and not store.episode(episode.key):
                store.save_episode(episode, decode(Run, run))

    def save(self, split):
        file, store = self.folder / EPISODES.format(split), self.runner.store
        lines = [
            json.dumps([encode(episode), encode(run)])
            for episode in store.episodes()
            if episode.split == split and not episode.error and (run := store.run(episode.key))
        ]
        write_atomically(file, gzip.compress("\n".join(lines).encode(), mtime=0))
        warn(f"Saved {len(lines)} {split} episodes in {file}")

    def baseline(self):
        self.arms("train", {"none": self.jobs("train", "none")})

    def learn(self, rounds, deterministic):
        """Learning again on resuming would change the guidelines under saved episodes."""
        store = self.runner.store
        if not (done := store.paid("study rounds")):
            played = learn(self.runner, self.tasks["train"], self.dose, rounds, None, deterministic)
            store.save_paid("study rounds", done := list(map(asdict, played)), ["study"])
        self.record("learn", {"rounds": done})
        write_pack(pack_library(store), self.folder / "pack.json")

    def dev(self, full):
        doses, store = ("none", self.dose, *["full"] * full), self.runner.store
        # A dose at a time, and not in calibration's rounds, so that a long prefix is read once.
        self.arms("dev", {dose: self.jobs("dev", dose) for dose in doses})
        plan = Plan(CalibrationSettings(doses=doses, grid=True), model_args=self.model_args)
        result = calibrate_model(self.runner, store, pack_library(store), self.tasks["dev"], plan)
        if result.incomplete:
            raise MemdoseError(result.incomplete)
        write_pack(pack_library(store), self.folder / "pack.json")
        self.record("prescription", {"dose": result.verdict.dose})

    def test(self):
        """With the published pack and dose, so that it can go on in any library."""
        pack, begun = load_pack(self.folder / "pack.json"), self.folder / "test-begun.json"
        dose = json.loads((self.folder / "prescription.json").read_text())["dose"]
        if begun.exists() and json.loads(begun.read_text())["pack"] != pack.fingerprint:
            raise self.second_test()
        self.record("test-begun", {"pack": pack.fingerprint})
        arms = {name: self.jobs("test", name, pack) for name in ("none", dose)}
        if dose != "none":
            arms["control"] = [control_job(job) for job in arms[dose]]
        self.restore("test")
        try:
            self.arms("test", arms | {"full": self.jobs("test", "full", pack)})
        finally:
            self.save("test")

    def second_test(self):
        return InputError(
            f"{self.folder}: the test split has been run with this folder's pack, and is run only "
            "once. Give another --output, and say that the split has been used before."
        )

    def jobs(self, split, dose, pack=None):
        pack = pack or pack_library(self.runner.store)
        return make_jobs(pack, self.runner.model, dose, self.tasks[split])

    def arms(self, split, jobs):
        tasks, played = self.tasks[split], {}
        for name, own in jobs.items():
            played[name] = self.runner.run(own, any_dose=True, label=f"{split}, {name}")
            raise_for_errors(played[name])
            self.write_scores(split, played)
            self.record(split, {"arms": {arm: self.summary(tasks, played, arm) for arm in played}})

    def summary(self, tasks, played, arm):
        outcomes = {name: {e.task_id: [e.outcome()] for e in own} for name, own in played.items()}
        against = {
            base: asdict(compare_arms(tasks, outcomes[base], outcomes[arm]))
            for base in ("none", "control")
            if base in played and base != arm
        }
        failed = (self.runner.store.run(e.key) for e in played[arm] if not e.success)
        causes = Counter(map(cause, failed))
        return asdict(score(played[arm], tasks)) | {"against": against, "failures": causes}

    def write_scores(self, split, played):
        with (self.folder / f"{split}.csv").open("w", newline="") as file:
            table = csv.writer(file, lineterminator="\n")
            table.writerow(["dose", "task_id", "scenario", "success", "tokens", "guidelines"])
            table.writerows(
                [name, e.task_id, e.scenario, int(e.success), e.usage.tokens, " ".join(e.delivered)]
                for name, own in played.items()
                for e in own
            )

    def record(self, name, facts):
        command = shlex.join(["python", "scripts/study/bfcl.py", *sys.argv[1:]])
        command = re.sub(r" --(library|output)[ =]('[^']*'|\S+)", "", command)  # one machine's own
        head = {"command": command, "model": self.runner.model, "label": self.runner.label}
        (self.folder / f"{name}.json").write_text(json.dumps(head | facts, indent=1) + "\n")


def cause(run):
    """How the last turn of a failed run went, as far as code can tell."""
    asked = max(place for place, step in enumerate(run.steps) if step.kind == "user")
    errors = [step.error for step in run.steps[asked:] if step.kind == "call"]
    if not errors:
        return "made no call"
    if errors[-1]:
        return "ended on an error"
    return "went on after an error" if any(errors) else "met no error"


@option_groups(reach=model_options)
def main(
    *,
    through: Annotated[Literal[STAGES], typer.Option(help="The last stage to run.")] = "dev",
    model: str = "local/HuggingFaceTB/SmolLM3-3B",
    env: Literal["bfcl-turns", "bfcl"] = "bfcl-turns",
    dose: Annotated[str, typer.Option(help="The curated dose.")] = "curated:core=0,recall=turn",
    rounds: Annotated[int, typer.Option(min=1, help="The most rounds of learning.")] = 2,
    dev_full: Annotated[bool, typer.Option(help="Whether dev tries `full` too.")] = True,
    limit: Annotated[int | None, typer.Option(min=1, help="BFCL tasks from each split.")] = None,
    test_limit: Annotated[int | None, typer.Option(min=1, help="From test alone.")] = None,
    library: Annotated[Path, typer.Option(help="One for each model.")] = Path(".memdose/bfcl"),
    output: Annotated[Path, typer.Option(help="For the results.")] = Path("eval/results"),
    reach: Reach,
    budget: options.BudgetUsd = None,
):
    setup, settings, stages = (
        EnvironmentOptions(env),
        reach(model),
        STAGES[: STAGES.index(through) + 1],
    )
    tasks = {s: sample_scenarios(load_tasks(setup, s), limit) for s in ("train", "dev", "test")}
    tasks["test"] = sample_scenarios(tasks["test"], test_limit)
    folder = output / env / re.sub(r"[^\w.-]+", "-", model.removeprefix("local/"))
    folder.mkdir(parents=True, exist_ok=True)
    with (
        Store.open(library, create=True) as store,
        open_runner(setup, settings, store, Budget(budget), ConsoleProgress(60)) as runner,
    ):
        study = Study(runner, tasks, dose_names([dose])[-1], folder, dict(settings.args))
        if not (folder / "test-begun.json").exists():
            study.restore("train")
            try:
                if "baseline" in stages:
                    study.baseline()
                    study.save("train")
                if "learn" in stages:
                    study.learn(rounds, is_deterministic(setup, settings))
            finally:
                study.save("train")
            if "dev" in stages:
                study.dev(dev_full)
        elif "test" not in stages:
            raise study.second_test()
        if "test" in stages:
            study.test()


if __name__ == "__main__":
    try:
        typer.run(main)
    except MemdoseError as failure:
        warn(str(failure))
        sys.exit(failure.exit_code)
