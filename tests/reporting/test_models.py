"""The figures across models, and those from production. The agents are scripted."""

import csv

from memdose_dosing.calibration.settings import CalibrationSettings
from memdose_eval.report.table import verdicts_frame
from tests.support.measured import calibrate, tasks
from tests.support.traffic import traffic


def test_the_page_the_frame_and_the_csv_give_the_verdicts_figures(mined, show, cli, tmp_path):
    on = tasks(scenarios=3)
    repeated = calibrate(mined, "a", on, rule=CalibrationSettings(grid=True, trials=2)).verdict
    confirmed = calibrate(mined, "b", on, confirm_on=tasks("test", 3)).confirmation
    calibrate(mined, "c", on, agent=lambda request: {"success": True})
    mined.add_runs(traffic(40, 0.5, 0.5, holdout=0))
    frame = verdicts_frame(mined).set_index("model")
    versus = repeated.doses[repeated.dose].versus
    assert list(frame.tgc_gain[:2]) == [versus.gain, confirmed.versus.gain]
    assert (frame.token_change["a"], frame.k["a"]) == (versus.token_change, 2)
    assert frame.cost_change["a"] == versus.cost_change != versus.token_change
    assert list(frame.split) == ["dev", "test", "dev"]

    cli("report", "--library", mined.folder, "--verdicts-csv", tmp_path / "verdicts.csv")
    rows = list(csv.DictReader((tmp_path / "verdicts.csv").read_text().splitlines()))
    assert (float(rows[0]["tgc_gain_low"]), rows[2]["tgc_gain"]) == (versus.interval[0], "")

    page = show()
    assert page.get_attribute("main > section", "id") == "models"
    assert f"{versus.gain:+.1f}" in page.inner_text("#models tbody tr")
    assert page.locator("#models .plot .hollow").count() == 2
    assert "the cost is unknown: c" in page.inner_text("#models .axis")
    assert "no run was held out" in page.inner_text("#live")
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
