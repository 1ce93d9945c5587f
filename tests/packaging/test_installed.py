"""What a user who installs the package gets. scripts/check-install tries whole clean installs."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import memdose

ROOT = Path(__file__).parents[2]
SHIPPED = {"memdose": "memdose", "distill/memdose_distill": "memdose_distill"}
SHIPPED |= {"dosing/memdose_dosing": "memdose_dosing"}
SHIPPED |= {"eval/memdose_eval": "memdose_eval", "data": "memdose_data"}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    work = tmp_path_factory.mktemp("wheel")
    for folder in SHIPPED:
        shutil.copytree(ROOT / folder, work / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, work)
    build = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", work / "out", work]
    subprocess.run(build, check=True)
    [built] = (work / "out").iterdir()
    return zipfile.ZipFile(built)


def test_the_wheel_holds_every_file_and_no_stray_top_level_name(wheel):
    wanted = {
        f"{name}/{path.relative_to(ROOT / folder)}"
        for folder, name in SHIPPED.items()
        for path in (ROOT / folder).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert {name for name in wheel.namelist() if ".dist-info/" not in name} == wanted


def test_the_wheel_does_all_three_jobs_beside_a_users_own_modules(wheel, cli_process, tmp_path):
    wheel.extractall(tmp_path / "site")
    for name in ("distill", "dosing", "eval", "data"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('a module of the user')")
    shutil.copy(ROOT / "tests/release/inputs/agent.py", tmp_path)
    shutil.copy(ROOT / "examples/shop/tasks.jsonl", tmp_path)
    path = {"PYTHONPATH": str(tmp_path / "site")}
    where = [sys.executable, "-c", "import memdose_distill; print(memdose_distill.__file__)"]
    assert str(tmp_path) in subprocess.check_output(
        where, cwd=tmp_path, env=os.environ | path, text=True
    )

    mined = cli_process("mine", "site/memdose_data/sample-runs.jsonl", "--json", env=path).json
    agent = [
        "--env",
        "command",
        "--tasks",
        "tasks.jsonl",
        "--command",
        f"{sys.executable} agent.py",
    ]
    cli_process("calibrate", *agent, "--model", "scripted", env=path)
    cli_process("export", "--output", "pack.json", env=path)

    assert mined["runs"] == 24 and mined["guidelines"] >= 3
    assert memdose.load_pack(tmp_path / "pack.json").select("Hi", model="scripted").calibrated


def test_help_imports_nothing_heavy():
    code = "import sys, memdose.cli.main; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"litellm", "dspy", "pandas", "sklearn", "scipy", "numpy", "ray"}


def test_version_and_completion(cli_process):
    assert cli_process("--version").out.startswith("memdose 0.")
    asking = {"_MEMDOSE_COMPLETE": "complete_bash", "COMP_WORDS": "memdose cal", "COMP_CWORD": "1"}
    assert cli_process(env=asking).out.split() == ["calibrate"]
