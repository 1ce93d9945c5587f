"""Make the study's tables and figure from its saved scores, and put them into docs/results.md.

`--results FOLDER` prints the tables of another study instead.
"""

import argparse
import csv
import json
import re
from html import escape
from pathlib import Path

from memdose_dosing.calibration.comparison import compare_arms, summarise
from memdose_dosing.records import Outcome, Task
from memdose_eval.experiments.sentences import with_interval

ROOT = Path(__file__).parents[2]
RESULTS = ROOT / "eval/results/practice"
BFCL = ROOT / "eval/results/bfcl-turns/HuggingFaceTB-SmolLM3-3B"
PAGE = ROOT / "docs/results.md"
FIGURE = ROOT / "docs/images/study.svg"
COLOURS = {"none": "#8b949e", "curated": "#0072b2", "full": "#e69f00"}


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


def bfcl_arms(split):
    arms = json.loads((BFCL / f"{split}.json").read_text())["arms"]
    return {name.partition(":")[0]: arm for name, arm in arms.items()}


def bfcl_table():
    rows = []
    for split in ("test", "dev"):
        for name, arm in bfcl_arms(split).items():
            versus, tokens = arm["against"].get("none"), f"{arm['tokens_per_task']:,.0f}"
            if versus:
                gain = with_interval(versus["gain"], versus["interval"])
                changes = f"{versus['fixed']} / {versus['broken']}"
                tokens += f" ({versus['token_change']:+.0f}%)"
                rows.append(["", name, arm["tgc"], gain, changes, arm["sgc"], tokens])
            else:
                size = f"{split}: {arm['scenarios']} tasks, {arm['tasks']} turns"
                rows.append([size, name, arm["tgc"], "", "", arm["sgc"], tokens])
    header = ["Split", "Dose", "Turns passed, %", "Gain (95%)", "Fixed / broken"]
    return markdown([*header, "Tasks with every turn passed, %", "Tokens a turn"], rows)


def failure_table():
    failures = {name: arm["failures"] for name, arm in bfcl_arms("test").items()}
    causes = sorted({cause for own in failures.values() for cause in own})
    rows = [[cause, *(own.get(cause, 0) for own in failures.values())] for cause in causes]
    total = ["all", *(sum(own.values()) for own in failures.values())]
    return markdown(["The failed turn", *failures], [*rows, total])


def figure(models):
    def text(x, y, words, anchor):
        return f'<text x="{x:.0f}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'

    def x(tgc):
        return 250 + 4.2 * tgc

    height = 60 + 84 * len(models)
    parts = [text(x(50), 18, "TGC on the test split, with 95% intervals", "middle")]
    for tick in range(0, 101, 20):
        parts.append(f'<path d="M{x(tick):.0f} 28V{height - 26}" stroke="#e4e7eb"/>')
        parts.append(text(x(tick), height - 10, str(tick), "middle"))
    for i, model in enumerate(models):
        parts.append(text(10, 74 + 84 * i, model["name"], "start"))
        for j, (dose, (own, _)) in enumerate(model["test"].items()):
            y, (low, high), kind = 48 + 84 * i + 22 * j, own.tgc_interval, dose.split(":")[0]
            parts += [
                text(x(0) - 10, y + 4, kind, "end"),
                f'<path d="M{x(low):.0f} {y}H{x(high):.0f}" stroke="{COLOURS[kind]}"/>',
                f'<circle cx="{x(own.tgc):.0f}" cy="{y}" r="5" fill="{COLOURS[kind]}"/>',
                text(x(high) + 8, y + 4, f"{own.tgc:.1f}", "start"),
            ]
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="720" height="{height}" '
        'font-family="sans-serif" font-size="13" fill="#1f2328" stroke-width="2">'
        '<rect width="100%" height="100%" fill="#fff"/>'
    )
    return "\n".join([opening, *parts, "</svg>\n"])


def tables(models):
    ablated = [model for model in models if (model["folder"] / "recall.json").exists()]
    return {"doses": dose_table(models), "recall": "\n\n".join(map(recall_table, ablated))}


def page(models):
    text = PAGE.read_text()
    blocks = tables(models) | {"bfcl": bfcl_table(), "failures": failure_table()}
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
        PAGE.write_text(page(read_models(RESULTS)))
        FIGURE.write_text(figure(read_models(RESULTS)))
