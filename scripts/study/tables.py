"""Make the studies' tables from their saved scores, and put them into docs/results.md.

`--results FOLDER` prints the tables of a study that `run.py` made instead.
"""

import argparse
import csv
import json
import re
from collections import Counter
from pathlib import Path

from bfcl import BY_TURN, NEVER_USED, WHOLE

from memdose_dosing.calibration.comparison import compare_arms, summarise
from memdose_dosing.records import Outcome, Task
from memdose_eval.experiments.sentences import with_interval

ROOT = Path(__file__).parents[2]
PRACTICE = ROOT / "eval/results/practice/SmolLM2-1.7B-test.csv"
BFCL = ROOT / "eval/results/bfcl/SmolLM3-3B"
PAGE = ROOT / "docs/results.md"
FORMS = "none", "prose", "checks", "both"
BASELINES = {BY_TURN: ("none", "control"), WHOLE: ("none",)}


def read_models(results):
    """Each model's facts, with a summary and a comparison for each split and dose."""
    models = []
    for path in sorted(results.glob("*/episodes.csv")):
        facts = json.loads(path.with_name("study.json").read_text())
        tasks, arms = {}, {}
        for row in csv.DictReader(path.read_text().splitlines()):
            split, tokens = row["split"][:4], int(row["input_tokens"]) + int(row["output_tokens"])
            tasks.setdefault(split, {})[row["task_id"]] = Task(row["task_id"], row["scenario"])
            outcome = Outcome(row["success"] == "1", tokens)
            arms.setdefault((split, row["dose"]), {})[row["task_id"]] = [outcome]
        for (split, dose), arm in arms.items():
            listed = list(tasks[split].values())
            versus = compare_arms(listed, arms[split, "none"], arm)
            facts.setdefault(split, {})[dose] = summarise(listed, arm), versus
        models.append(facts | {"name": facts["model"].split("/")[-1], "folder": path.parent})
    return sorted(models, key=lambda model: -max(s.tgc for s, _ in model["dev"].values()))


def markdown(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def dose_table(models):
    rows = []
    for model in models:
        for dose, (own, versus) in model["test"].items():
            solved = f"{own.tokens_per_task * own.tasks / own.passes:,.0f}" if own.passes else "n/a"
            gain = "" if dose == "none" else with_interval(versus.gain, versus.interval)
            changes = "" if dose == "none" else f"{versus.fixed} / {versus.broken}"
            rows.append(
                [
                    f"{model['name']} ({model['guidelines']})" if dose == "none" else "",
                    f"**{dose}**" if dose == model["dose"] else dose,
                    *(f"{tgc:.1f}" for tgc in (model["dev"][dose][0].tgc, own.tgc, own.sgc)),
                    *(gain, changes, f"{own.tokens_per_task:,.0f}", solved),
                ]
            )
    header = ["Model (guidelines)", "Dose", "Dev TGC", "Test TGC", "Test SGC", "Test gain (95%)"]
    return markdown([*header, "Fixed / broken", "Tokens a task", "Tokens a solved task"], rows)


def recall_table(model):
    def shown(value):
        return "" if value is None else f"{value:.0f}"

    policies = json.loads((model["folder"] / "recall.json").read_text())["policies"]
    rows = [
        [
            *(name, f"{p['tgc']:.1f}", with_interval(p["gain"], p["interval"])),
            f"{p['fixed']} / {p['broken']}",
            *map(shown, (p["right_delivered"], p["passed_when_right"], p["off_target"])),
            " / ".join(map(str, p["failures"].values())),
            shown(p["tokens_per_task"]),
        ]
        for name, p in policies.items()
    ]
    header = ["Policy", "Dev TGC", "Gain", "Fixed / broken", "Right one shown, %", "Then passed, %"]
    more = ["Off target, %", "Failures: mining / retrieval / use", "Tokens a task"]
    return markdown(header + more, rows)


def bfcl_rows():
    for row in map(json.loads, (BFCL / "episodes.jsonl").read_text().splitlines()):
        episode = row["episode"]
        tokens = episode["usage"]["input"] + episode["usage"]["output"]
        yield episode | {"cause": row["cause"], "tokens": tokens}


def dev_arms():
    """The saved rows of each arm of the dev stage, with those of the probe of examples."""
    by_key = {row["key"]: row for row in bfcl_rows()}
    arms = json.loads((BFCL / "examples.json").read_text())["arms"]
    return {name: [by_key[key] for key in keys] for name, keys in arms.items()}


def final_arms(environment, scenarios=None):
    """The saved rows of each arm of the test stage, for the tasks that every arm has run."""
    dose = json.loads((BFCL / "test-begun.json").read_text())["dose"]
    doses = {"none": "none", "control": f"control:{dose}", "checks": dose}
    names = *BASELINES[environment], "checks"
    rows = [
        row
        for row in bfcl_rows()
        if (row["split"], row["environment"]) == ("test", environment)
        and (scenarios is None or row["scenario"] in scenarios)
    ]
    arms = {name: {r["task_id"]: r for r in rows if r["dose"] == doses[name]} for name in names}
    shared = sorted(set.intersection(*map(set, arms.values())))
    return {name: [arm[task] for task in shared] for name, arm in arms.items()}


def compare_rows(baseline, other):
    """Return the summaries of two arms, and the comparison of the second with the first."""
    tasks = [Task(row["task_id"], row["scenario"]) for row in baseline]
    arms = [
        {row["task_id"]: [Outcome(row["success"], row["tokens"])] for row in rows}
        for rows in (baseline, other)
    ]
    return *(summarise(tasks, arm) for arm in arms), compare_arms(tasks, *arms)


def gain_table(rows, unit):
    """Compare each arm's rows with those of the first."""
    baseline, lines = next(iter(rows)), []
    for name, arm in rows.items():
        base, own, versus = compare_rows(rows[baseline], arm)
        cells = [name, f"{own.passes:.0f} of {own.tasks}", "", "", f"{own.tokens_per_task:,.0f}"]
        if name != baseline:
            cells[2] = with_interval(versus.gain, versus.interval)
            cells[3] = f"{versus.fixed} / {versus.broken}"
            cells[4] += f" ({own.tokens_per_task / base.tokens_per_task - 1:+.0%})"
        lines.append(cells)
    header = ["Arm", f"{unit.title()}s passed", "Gain, in points", "Fixed / broken"]
    return markdown([*header, f"Tokens a {unit}"], lines)


def final_table():
    """Compare the prescribed dose with each baseline that has run."""
    lines = []
    for scored, environment in (("By turn", BY_TURN), ("Whole", WHOLE)):
        for part, scenarios in (("All", None), ("Never used", NEVER_USED)):
            arms = final_arms(environment, scenarios)
            for baseline in filter(arms.get, BASELINES[environment]):
                base, own, versus = compare_rows(arms[baseline], arms["checks"])
                passed = f"{base.passes:.0f} to {own.passes:.0f} of {own.tasks}"
                cells = [scored, f"{part} ({own.scenarios})", baseline, passed]
                cells += with_interval(versus.gain, versus.interval), versus.fixed, versus.broken
                lines.append([*cells, f"{own.tokens_per_task / base.tokens_per_task - 1:+z.0%}"])
    header = ["Scored", "Tasks", "Checks against", "Passed", "Gain, in points", "Fixed", "Broken"]
    return markdown([*header, "Tokens"], lines)


def failure_table():
    failures = {
        name: Counter(row["cause"] for row in rows if not row["success"])
        for name, rows in final_arms(BY_TURN).items()
    }
    causes = sorted({cause for own in failures.values() for cause in own})
    rows = [[cause, *(own[cause] for own in failures.values())] for cause in causes]
    total = ["all", *(own.total() for own in failures.values())]
    return markdown(["The failed turn", *failures], [*rows, total])


def tables(models):
    ablated = [model for model in models if (model["folder"] / "recall.json").exists()]
    return {"doses": dose_table(models), "recall": "\n\n".join(map(recall_table, ablated))}


def practice_table():
    rows = list(csv.DictReader(PRACTICE.read_text().splitlines()))
    for row in rows:
        row |= {"success": row["success"] == "1", "tokens": int(row["tokens"])}
    arms = {dose: [row for row in rows if row["dose"] == dose] for dose in ("none", "curated")}
    return gain_table(arms, "task")


def page():
    text, arms = PAGE.read_text(), dev_arms()
    blocks = {
        "bfcl": gain_table({name: arms[name] for name in FORMS}, "turn"),
        "examples": gain_table({name: arms[name] for name in ("both", "request", "error")}, "turn"),
        "test": final_table(),
        "failures": failure_table(),
        "practice": practice_table(),
    }
    for name, table in blocks.items():
        block = re.compile(rf"(<!-- {name} -->\n).*?(<!-- end -->)", re.S)
        text = block.sub(lambda found, table=table: f"{found[1]}{table}\n{found[2]}", text)
    return text


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path)
    if other := parser.parse_args().results:
        print("\n\n".join(tables(read_models(other)).values()))
    else:
        PAGE.write_text(page())
