"""Fixtures for tests that run the real AppWorld engine.

    from tests.support.engine import pool, practice, tasks  # noqa: F401

`SOLUTIONS[task.id]` has a task's `.reference` and `.wrong` code.
"""

import pytest

from memdose_eval.environments.appworld.dataset import open_dataset
from memdose_eval.environments.appworld.install import setup as set_up
from memdose_eval.environments.appworld.practice import read_practice_tasks
from memdose_eval.environments.appworld.workers import WorldPool

SOLUTIONS = {definition.id: definition for definition in read_practice_tasks()}


@pytest.fixture(scope="session")
def practice():
    """The practice set, from the user's cache. A new machine builds it first."""
    set_up()
    return open_dataset("practice")


@pytest.fixture(scope="session")
def tasks(practice):
    return {task.id: task for split in practice.splits for task in practice.tasks(split)}


@pytest.fixture(scope="session")
def pool(practice):
    with WorldPool(practice, 8) as shared:
        yield shared
