"""Names that an agent keeps asking for in vain."""

from dataclasses import replace

import pytest

from memdose_distill.library.caches import StoredCorpus
from memdose_distill.library.mining import mine
from memdose_distill.miners.projects import project_of
from memdose_distill.miners.wrong_names import WrongNameMiner
from memdose_distill.progress import SILENT
from memdose_distill.records import Step
from memdose_dosing.checks import Call, History
from tests.people.conversations import each, run, shell


def read(path, error=""):
    return Step("call", error or "ok", "Read", {"file_path": path}, error=bool(error))


def missing(path):
    return read(path, "File does not exist.")


def skill(name):
    return Step("call", f"Unknown skill: {name}", "Skill", {"skill": name, "args": "x"}, error=True)


def lessons(store, runs):
    mine(store, runs)
    return WrongNameMiner().mine(StoredCorpus(store, store.snapshot().sources), SILENT).lessons


def fires(lesson, step):
    return lesson.check.fires(History(), Call(step.tool, step.arguments))


def test_a_misspelled_file_is_learned_across_worktrees(store):
    runs = [
        run(missing(f"{root}/ci/lint.yml"), read(f"{root}/ci/lint.yaml"), id=root, project=root)
        for root in ("/srv/shop", "/srv/shop/.worktrees/fix")
    ]
    assert lessons(store, runs[:1]) == []
    [lesson] = lessons(store, runs)
    assert lesson.text == "Use `ci/lint.yaml`, not `ci/lint.yml`, which does not exist."
    assert lesson.projects == ("/srv/shop",)
    paths = ["/w/ci/lint.yml", "C:\\w\\ci\\lint.yml", "/w/ci/lint.yaml", "/w/oci/lint.yml"]
    assert [fires(lesson, read(path)) for path in paths] == [True, True, False, False]


def test_a_wrong_route_is_learned_whatever_its_ids(store):
    def tried(id):
        wrong = shell(f"hub api notes/{id}/pin", text="Not Found (HTTP 404)", error=True)
        return [wrong, shell(f"hub api 3/notes/{id}/pin")]

    [lesson] = lessons(store, each(tried(17), tried(250)))
    assert lesson.text.startswith("Use `<number>/notes/<number>/pin`, not `notes/<number>/pin`")
    assert [fires(lesson, step) for step in tried(9)] == [True, False]


def test_a_name_with_no_replacement_needs_three_tasks(store):
    runs = each(*[[skill("release")]] * 3)
    assert lessons(store, runs[:2]) == []
    [lesson] = lessons(store, runs)
    assert lesson.text == "Do not pass `release` as `skill` to Skill: it does not exist."
    assert [fires(lesson, skill(name)) for name in ("release", "pre-release")] == [True, False]


@pytest.mark.parametrize(
    "steps",
    [
        [missing("/srv/shop/a/cart_test.go"), read("/srv/shop/a/cart.go")],
        [missing("/srv/shop/a.yml"), read("/srv/shop/a.yaml"), read("/srv/shop/a.yml")],
        [missing("/home/kim/a.yml"), read("/home/kim/a.yaml")],
        [read("/srv/shop/a.yml", "The file is too large."), read("/srv/shop/a.yaml")],
        [shell("pytest a/b.py", text="E  KeyError: unknown", error=True), shell("pytest c/b.py")],
    ],
)
def test_what_does_not_show_a_wrong_name_teaches_nothing(store, steps):
    assert lessons(store, each(*[steps] * 3)) == []


def test_each_project_has_its_own_names(store):
    runs = each(*[[skill("release")]] * 3)
    assert lessons(store, [replace(r, project=f"/srv/{r.id}") for r in runs]) == []


@pytest.mark.parametrize(
    ("folder", "project"),
    [
        ("/srv/shop/.claude/worktrees/a/src", "/srv/shop"),
        ("C:\\code\\shop\\.worktrees\\1", "C:\\code\\shop"),
        ("/home/kim/.codex/worktrees/a1/shop", "/home/kim/.codex/worktrees/a1/shop"),
        ("/srv/worktrees/shop", "/srv/worktrees/shop"),
    ],
)
def test_only_a_worktree_inside_its_repository_is_taken_for_it(folder, project):
    assert project_of(run(project=folder)) == project
