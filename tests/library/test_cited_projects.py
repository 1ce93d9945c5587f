"""An added guideline holds in the projects of the runs that it cites."""

import pytest

from memdose_distill.library import decisions
from memdose_distill.library.explain import review_queue
from memdose_distill.library.mining import mine
from memdose_distill.library.store import Store
from tests.people.conversations import run

ADVICE = "Sign each commit."
PROJECTS = {"shop": "/srv/shop", "tree": "/srv/shop/.worktrees/x", "blog": "/srv/blog", "none": ""}


@pytest.fixture
def store(tmp_path):
    with Store.open(tmp_path / ".memdose", create=True) as opened:
        mine(opened, [run(id=id, project=project) for id, project in PROJECTS.items()])
        yield opened


@pytest.mark.parametrize(
    ("additions", "projects"),
    [
        ([["shop", "tree"]], ("/srv/shop",)),
        ([["shop"], ["blog"]], ("/srv/blog", "/srv/shop")),
        ([["shop"], []], ("/srv/shop",)),
        ([["shop", "none"]], ()),
        ([[], ["shop"]], ()),
    ],
)
def test_it_holds_where_the_cited_runs_were(store, additions, projects):
    for runs in additions:
        added = decisions.add(store, ADVICE, cite=[f"{id}:1" for id in runs])
    assert added.scope.projects == projects


@pytest.mark.parametrize("other", ["blog", "shop"])
def test_opposite_advice_is_disputed_only_in_the_same_project(store, other):
    decisions.add(store, "Always sign commits.", cite=["shop:1"])
    decisions.add(store, "Never sign commits.", cite=[f"{other}:1"])
    assert bool(review_queue(store)) == (other == "shop")


def test_forgetting_the_run_does_not_spread_it(cli, store):
    assert "Every task in that project" in cli("add", ADVICE, "--cite", "shop:1").out
    cli("forget", "shop")
    listed = cli("list").out
    assert "Only in: /srv/shop" in listed and "added" in listed and "person" not in listed
