"""Make the studies' tables from their saved scores, and put them into docs/results.md.

`--results FOLDER` prints the tables of a study that `run.py` made instead.
"""

import argparse
import csv
import json
import re
from collections import Counter
from pathlib import Path

from memdose_dosing.calibration.comparison import compare_arms, summarise
from memdose_dosing.records import Outcome, Task
from memdose_eval.experiments.sentences import with_interval

ROOT = Path(__file__).parents[2]
PRACTICE = ROOT / "eval/results/practice/SmolLM2-1.7B-test.csv"
BFCL = ROOT / "eval/results/bfcl/SmolLM3-3B"
PAGE = ROOT / "docs/results.md"
FORMS = "none", "prose", "checks", "both"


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


def bfcl_arms():
    """The saved rows of each arm of the dev stage, with those of the probe of examples."""
    by_key = {}
    for row in map(json.loads, (BFCL / "episodes.jsonl").read_text().splitlines()):
        episode = row["episode"]
        tokens = episode["usage"]["input"] + episode["usage"]["output"]
        by_key[episode["key"]] = episode | {"cause": row["cause"], "tokens": tokens}
    arms = json.loads((BFCL / "examples.json").read_text())["arms"]
    return {name: [by_key[key] for key in keys] for name, keys in arms.items()}


def gain_table(rows, unit):
    """Compare each arm's rows with those of the first."""
    baseline = next(iter(rows))
    tasks = [Task(row["task_id"], row["scenario"]) for row in rows[baseline]]
    arms = {
        name: {row["task_id"]: [Outcome(row["success"], row["tokens"])] for row in own}
        for name, own in rows.items()
    }
    lines, base = [], summarise(tasks, arms[baseline])
    for name, arm in arms.items():
        own, versus = summarise(tasks, arm), compare_arms(tasks, arms[baseline], arm)
        cells = [name, f"{own.passes:.0f} of {own.tasks}", "", "", f"{own.tokens_per_task:,.0f}"]
        if name != baseline:
            cells[2] = with_interval(versus.gain, versus.interval)
            cells[3] = f"{versus.fixed} / {versus.broken}"
            cells[4] += f" ({own.tokens_per_task / base.tokens_per_task - 1:+.0%})"
        lines.append(cells)
    header = ["Arm", f"{unit.title()}s passed", "Gain, in points", "Fixed / broken"]
    return markdown([*header, f"Tokens a {unit}"], lines)


def failure_table():
    arms = bfcl_arms()
    failures = {n: Counter(row["cause"] for row in arms[n] if not row["success"]) for n in FORMS}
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
    text, arms = PAGE.read_text(), bfcl_arms()
    blocks = {
        "bfcl": gain_table({name: arms[name] for name in FORMS}, "turn"),
        "examples": gain_table({name: arms[name] for name in ("both", "request", "error")}, "turn"),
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
