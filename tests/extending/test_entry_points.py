"""Another package adds a reader, a miner, an environment and an exporter."""

import json
import re
import shutil
import tomllib
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parent / "parcels"
ADVICE = "Weigh a parcel before you send it."


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """The files that an installer leaves, from which `importlib.metadata` reads entry points."""
    project = tomllib.loads((PACKAGE / "pyproject.toml").read_text())["project"]
    record = tmp_path / "site/memdose_parcels-1.0.dist-info"
    record.mkdir(parents=True)
    (record / "METADATA").write_text(f"Name: {project['name']}\nVersion: 1.0\n")
    (record / "entry_points.txt").write_text(
        "".join(
            f"[{group}]\n{name} = {target}\n"
            for group, points in project["entry-points"].items()
            for name, target in points.items()
        )
    )
    shutil.copy(PACKAGE / "parcels.py", record.parent)
    monkeypatch.syspath_prepend(record.parent)


def test_all_four_work_together_and_the_guideline_outlives_an_unrelated_run(
    installed, cli, tmp_path
):
    jobs = [{"order": f"Send crate {n}.", "actions": ["weigh", "send"]} for n in range(4)]
    jobs.append({"order": "Sweep the yard.", "actions": ["sweep"]})
    lines = [json.dumps({"depot_job": f"j{n}", "sent": True} | job) for n, job in enumerate(jobs)]
    (tmp_path / "depot.jsonl").write_text("\n".join(lines))

    def theirs():
        return [g for g in cli("list", "--json").json if g["origins"] != ["evidence"]]

    cli("mine", "depot.jsonl")
    [mined] = theirs()
    assert mined["text"] == ADVICE

    cli("forget", "--task", "j4", "--yes")
    assert [(g["id"], g["text"]) for g in theirs()] == [(mined["id"], ADVICE)]

    doses = "--dose", "none", "--dose", "full"
    calibrated = cli("calibrate", "--env", "depot", "--model", "sim", *doses, "--json").json["sim"]
    assert calibrated["dose"] == "full" and "is simulated" in " ".join(calibrated["notes"])

    cli("export", "--format", "checklist", "--model", "sim", "--output", "list.txt")
    assert (tmp_path / "list.txt").read_text().splitlines().count(f"[ ] {ADVICE}") == 1


def test_an_environment_is_also_named_by_its_import_path(installed, cli):
    done = cli("run", "--env", "parcels:Depot", "--split", "test", "--model", "sim", "--json")
    assert (done.json["episodes"], done.json["tgc"]) == (6, 0)
    assert "is simulated" in done.err


@pytest.mark.parametrize(
    ("env", "said"),
    [
        ("dpot", "command, depot or package.module:Name"),
        ("parcels:Dpot", "cannot be loaded"),
        ("parcels:DepotReader", "needs `tasks` and `attempt`"),
        ("depot", "no task in the split 'train'"),
    ],
)
def test_what_is_no_environment_is_refused(installed, cli, env, said):
    assert said in cli("run", "--env", env, "--split", "train", "--model", "sim", code=2).err


def test_the_guide_quotes_the_package_which_imports_only_the_public_module():
    source = (PACKAGE / "parcels.py").read_text()
    assert re.findall(r"^\s*(?:from|import) (\S+)", source, re.M) == ["memdose.extend"]
    page = (PACKAGE.parents[2] / "docs/reference/python.md").read_text()
    guide = page.split("\n## Extending\n")[1].split("\n## ")[0]
    blocks = re.findall(r"```(?:python|toml)\n(.*?)```", guide, re.S)
    assert blocks and all(b in source + (PACKAGE / "pyproject.toml").read_text() for b in blocks)
