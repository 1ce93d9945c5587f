"""Draws docs/images/report.png: the report of the study's models, from their measured episodes.

python scripts/study/picture.py [FOLDER]    # FOLDER keeps the page, and a phone's view of it

No model runs: each episode's result is read back from eval/results. It needs Chromium.
"""

import csv
import shutil
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from memdose_distill.library.packing import pack_library
from memdose_distill.library.store import Store
from memdose_distill.llm.settings import ModelSettings
from memdose_dosing.calibration.settings import CalibrationSettings
from memdose_dosing.records import Task
from memdose_eval.environments.own_agent.environment import FunctionEnvironment
from memdose_eval.episodes.runner import Runner
from memdose_eval.experiments.calibrate import calibrate_model
from memdose_eval.experiments.plan import Plan
from memdose_eval.report.page import write_report

ROOT = Path(__file__).resolve().parents[2]


def replay(store, file):
    rows = {(r["task_id"], r["dose"]): r for r in csv.DictReader(file.read_text().splitlines())}
    tasks = [
        Task(id, r["scenario"], split=r["split"]) for (id, d), r in rows.items() if d == "none"
    ]
    dev, test = ([task for task in tasks if task.split == split] for split in ("dev", "test"))

    def measured(request):
        row = rows[request["task"]["id"], request["dose"]]
        tokens = int(row["input_tokens"]) + int(row["output_tokens"])
        return {"success": row["success"] == "1", "tokens": tokens}

    model = file.parent.name.partition("-")[2]
    environment = FunctionEnvironment(measured, ModelSettings(model, concurrency=1, context=10**6))
    environment.name = "practice"
    plan = Plan(
        CalibrationSettings(grid=True), confirm_on=test, allow_empty=True, share_episodes=False
    )
    calibrate_model(Runner(environment, model, store), store, pack_library(store), dev, plan)


def main(folder):
    with Store.open(folder / "library", create=True) as store:
        for file in sorted(ROOT.glob("eval/results/practice/*/episodes.csv")):
            replay(store, file)
        write_report(store, folder / "report.html")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1100, "height": 900})
        page.goto((folder / "report.html").as_uri())
        page.locator("#models").screenshot(path=ROOT / "docs/images/report.png")
        page.set_viewport_size({"width": 360, "height": 1900})
        page.screenshot(path=folder / "narrow.png")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch).resolve())
