"""The BFCL study: learn on train, choose a form of memory on dev, and measure it once on test.

    pip install '.[local]'
    python scripts/study/bfcl.py --output bfcl-study

Every episode is run by a `memdose` command, which is printed first. The same command resumes, also
on another machine, from the scores in `episodes.jsonl`. The arms and the analysis are fixed in this
file, so commit any change to it before the test stage.
"""

import argparse
import csv
import json
import shlex
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import memdose
from memdose_distill.library.schema import decode, encode
from memdose_distill.library.store import Store
from memdose_distill.records import Episode
from memdose_dosing.checks import is_warning

MODEL = "local/HuggingFaceTB/SmolLM3-3B"
STAGES = ("learn", "dev", "test")
BY_TURN, WHOLE = "bfcl-turns", "bfcl"
FORMS = {
    "none": "none",
    "prose": "curated:core=0,recall=turn,checks=off",
    "checks": "none:checks=on",
    "both": "curated:core=0,recall=turn,checks=on",
}
"""The doses that dev compares. Learning uses `both`, so it tries each form before keeping it."""
NEVER_USED = {
    f"multi_turn_base_{number}"
    for number in (
        *(4, 13, 17, 23, 24, 35, 38, 49, 53, 57, 60, 62, 63, 66, 78),
        *(82, 84, 106, 110, 113, 120, 142, 144, 146, 157, 166, 167, 173, 186, 199),
    )
}
"""The 30 test tasks that no published study has run. They are also scored on their own."""


class Study:
    """One model's study. Its library and all its results are in `options.output`."""

    def __init__(self, options, passed_on):
        self.options, self.folder = options, options.output
        self.library = self.folder / "library"
        self.model = ["--model", options.model, *passed_on]
        if options.limit:
            self.model += ["--limit", options.limit]

    def memdose(self, *arguments, library=True):
        """Run a command, and return its JSON. If it fails, exit as it did."""
        words = [*map(str, arguments), *(["--library", str(self.library)] * library), "--json"]
        print(f"$ memdose {shlex.join(words)}", file=sys.stderr, flush=True)
        done = subprocess.run([sys.executable, "-m", "memdose", *words], stdout=subprocess.PIPE)
        if done.returncode:
            sys.exit(done.returncode)
        return json.loads(done.stdout)

    def saved(self, name):
        file = self.folder / f"{name}.json"
        return json.loads(file.read_text()) if file.exists() else None

    def save(self, name, value):
        unfinished = self.folder / f"{name}.part"
        unfinished.write_text(json.dumps(value, indent=1) + "\n")
        unfinished.replace(self.folder / f"{name}.json")

    def check_settings(self):
        """Refuse to mix the stages of two different studies in one folder."""
        settings = {"options": self.model, "rounds": self.options.rounds, "forms": FORMS}
        settings["teacher"] = self.options.teacher
        settings["train_runs"] = self.options.train_runs and self.options.train_runs.name
        if (earlier := self.saved("settings")) not in (None, settings):
            sys.exit(f"{self.folder} holds a study with {earlier}. Use those, or a new --output.")
        self.save("settings", settings)

    def learn(self):
        if (self.library / "learned").exists():  # again, it would change the guidelines under dev
            return
        teacher = self.options.teacher
        if self.options.train_runs:
            self.memdose("mine", self.options.train_runs, *(["--model", teacher] * bool(teacher)))
        else:
            how = ["--dose", FORMS["both"], "--rounds", self.options.rounds]
            how += ["--teacher", teacher] * bool(teacher)
            self.save("learn", self.memdose("learn", "--env", BY_TURN, *self.model, *how))
        (self.library / "learned").touch()

    def dev(self):
        if self.saved("test-begun") is None:
            doses = [word for dose in FORMS.values() for word in ("--dose", dose)]
            limit = ["--limit", self.options.dev_limit] * bool(self.options.dev_limit)
            how = "--env", BY_TURN, *self.model, *limit, *doses, "--grid"
            self.save("dev", self.memdose("calibrate", *how)[self.options.model])
            self.memdose("export", "--output", self.folder / "pack.json")

    def test(self):
        dose = self.saved("dev")["dose"]
        frozen = {"dose": dose, "pack": memdose.Library(self.library).pack().fingerprint}
        if self.saved("test-begun") not in (None, frozen):
            sys.exit(
                f"The guidelines in {self.library} have changed since the test stage began, and "
                "test is run only once. Use a new --output, and say that test was used before."
            )
        self.save("test-begun", frozen)
        arms = list(dict.fromkeys(["none", dose]))
        control = [f"control:{dose}"] * (dose != "none")
        for env, own in ((BY_TURN, arms + control), (WHOLE, arms)):
            doses = [word for arm in own for word in ("--dose", arm)]
            self.memdose("run", "--env", env, "--split", "test", *self.model, *doses)
        self.analyse(dose)

    def analyse(self, dose):
        table = self.folder / "episodes.csv"
        self.memdose("report", "--output", self.folder / "report.html", "--csv", table)
        names = {dose: "prescribed", "none": "none", f"control:{dose}": "control"}
        with table.open(newline="") as file:
            rows = [
                row | {"dose": names[row["dose"]]}
                for row in csv.DictReader(file)
                if row["split"] == "test" and row["dose"] in names and not row["error"]
            ]
        results = {}
        for env in (BY_TURN, WHOLE):
            own = [row for row in rows if row["environment"] == env]
            fresh = [row for row in own if row["scenario"] in NEVER_USED]
            for tasks, part in (("all", own), ("never-used", fresh)):
                results[f"{env}-{tasks}"] = self.compare(f"test-{env}-{tasks}", part)
        failed = {
            row["key"]: row["dose"]
            for row in rows
            if row["environment"] == BY_TURN and row["success"] == "False"
        }
        causes = {arm: Counter() for arm in failed.values()}
        for key, row in save_episodes(self.folder).items():
            if key in failed:
                causes[failed[key]][row["cause"]] += 1
        self.save("test", {"dose": dose, "comparisons": results, "failed_turns": causes})
        print(summary(dose, results))

    def compare(self, name, rows):
        """Compare each arm with `none`, and the prescribed dose with the control."""
        arms = {row["dose"] for row in rows}
        if "prescribed" not in arms:
            return {}
        file = self.folder / f"{name}.csv"
        with file.open("w", newline="") as output:
            columns = ["dose", "task_id", "scenario", "success", "tokens"]
            writer = csv.DictWriter(output, columns, extrasaction="ignore", lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)
        pairs = [("prescribed", "none")]
        pairs += [("prescribed", "control"), ("control", "none")] if "control" in arms else []
        return {
            f"{arm} against {base}": self.memdose(
                "compare", f"{base}={file}", f"{arm}={file}", library=False
            )[arm]
            for arm, base in pairs
        }


def read_episodes(folder):
    file = folder / "episodes.jsonl"
    rows = map(json.loads, file.read_text().splitlines() if file.exists() else ())
    return {row["episode"]["key"]: row for row in rows}


def save_episodes(folder):
    """Add the library's finished episodes to `episodes.jsonl`, without the benchmark's text."""
    rows = read_episodes(folder)
    with Store.open(folder / "library", create=True) as store:
        for episode in store.episodes():
            if not episode.error and episode.key not in rows:
                cause = "" if episode.success else failure_cause(store.run(episode.key))
                rows[episode.key] = {"episode": json.loads(encode(episode)), "cause": cause}
    unfinished = folder / "episodes.part"
    unfinished.write_text("".join(json.dumps(row) + "\n" for row in rows.values()))
    unfinished.replace(folder / "episodes.jsonl")
    return rows


@contextmanager
def kept_episodes(folder):
    """Restore the dev and test episodes of another machine, and save the new ones at the end.

    A train episode is run again, since mining needs its text.
    """
    with Store.open(folder / "library", create=True) as store:
        for key, row in read_episodes(folder).items():
            if row["episode"]["split"] != "train" and store.episode(key) is None:
                store.save_episode(decode(Episode, json.dumps(row["episode"])))
    try:
        yield
    finally:
        save_episodes(folder)


def failure_cause(run):
    """Say how the last turn of a failed run went, as far as code can tell."""
    steps = [step for step in run.steps if not is_warning(step.text)]
    asked = max(place for place, step in enumerate(steps) if step.kind == "user")
    errors = [step.error for step in steps[asked:] if step.kind == "call"]
    if not errors:
        return "made no call"
    if errors[-1]:
        return "ended on an error"
    return "went on after an error" if any(errors) else "met no error"


def summary(dose, results):
    if dose == "none":
        return "Dev chose no guidelines, so test has nothing to compare. See episodes.csv."
    lines = [
        f"The prescribed dose is {dose}. Intervals are 95%, with BFCL's tasks as the clusters.\n",
        "| Tasks | Comparison | Episodes | Passed, % | Gain | Fixed / broken | Tokens |",
        "| --- " * 7 + "|",
    ]
    for part, comparisons in results.items():
        for name, c in comparisons.items():
            gain = "{:+.1f} ({:+.1f} to {:+.1f})".format(c["gain"], *c["interval"])
            tokens = "unknown" if c["token_change"] is None else f"{c['token_change']:+.0f}%"
            cells = part, name, c["tasks"], f"{c['baseline_tgc']:.1f} to {c['tgc']:.1f}", gain
            cells += f"{c['fixed']} / {c['broken']}", tokens
            lines.append(f"| {' | '.join(map(str, cells))} |")
    return "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="Other options, such as --api-base, go to each command that runs a model.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--output", type=Path, required=True, help="a folder for this study alone")
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--teacher", help="a model that also mines the train runs")
    parser.add_argument("--rounds", type=int, default=1, help="the most rounds of learning")
    parser.add_argument("--limit", help="use only this many tasks of each split")
    parser.add_argument("--dev-limit", help="the same for dev alone; it may grow until test begins")
    parser.add_argument("--train-runs", type=Path, help="mine this log, and run no train task")
    parser.add_argument("--through", choices=STAGES, default="test", help="the last stage to run")
    parser.add_argument("--budget", help="US dollars for each command; it may change on resuming")
    options, passed_on = parser.parse_known_args()
    options.output.mkdir(parents=True, exist_ok=True)
    study = Study(options, passed_on)
    study.check_settings()
    study.model += ["--budget", options.budget] if options.budget else []
    study.memdose("bfcl", "setup", library=False)
    with kept_episodes(options.output):
        for stage in STAGES[: STAGES.index(options.through) + 1]:
            getattr(study, stage)()


if __name__ == "__main__":
    try:
        main()
    except memdose.MemdoseError as failure:
        sys.exit(str(failure))
