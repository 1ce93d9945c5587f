import shutil
import time

import psutil
import pytest

from memdose_eval.environments.appworld import engine
from tests.support.engine import pool, practice, tasks  # noqa: F401

SCENARIOS = ("class-alarm", "party-volume", "move-alarm", "total-sent")


@pytest.fixture
def cache(practice, tmp_path, monkeypatch):  # noqa: F811
    """A cache of the test's own, with links to what is built. Its path is one to trip AppWorld."""
    folder = tmp_path / "agent memory" / "appworld"
    folder.mkdir(parents=True)
    for built in (engine.virtualenv().folder, practice.root):
        (folder / built.name).symlink_to(built)
    monkeypatch.setenv("MEMDOSE_CACHE", str(folder.parent))
    monkeypatch.delenv("APPWORLD_ROOT", raising=False)
    return folder


@pytest.fixture
def own_root(practice, tmp_path_factory, monkeypatch):  # noqa: F811
    """Twelve practice tasks, laid out and pointed at as a user's official data would be."""
    root = tmp_path_factory.mktemp("root")
    ids = [f"{scenario}_{number}" for scenario in SCENARIOS for number in (1, 2, 3)]
    for part in ("api_docs", "base_dbs", *(f"tasks/{task_id}" for task_id in ids)):
        shutil.copytree(practice.root / "data" / part, root / "data" / part)
    (root / "data" / "datasets").mkdir()
    for split in ("train", "dev", "test_normal", "test_challenge"):
        (root / "data" / "datasets" / f"{split}.txt").write_text("\n".join(ids))
    monkeypatch.setenv("APPWORLD_ROOT", str(root))
    return root


@pytest.fixture
def wait_until():
    def wait(condition):
        for _ in range(1200):
            if condition():
                return
            time.sleep(0.1)
        pytest.fail("The condition never held.")

    return wait


@pytest.fixture
def ended():
    def check(pid):
        try:
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return check
