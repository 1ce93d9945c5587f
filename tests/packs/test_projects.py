"""What holds in one project, and a person's own rules."""

from dataclasses import replace

import pytest

from memdose_dosing.exporters.export import export
from memdose_dosing.pack import build_pack
from memdose_dosing.records import Guideline, Scope


def scoped(*projects):
    return build_pack(
        (
            Guideline(id=id, text=f"Deploy to `{id}`.", pinned=True, scope=Scope(projects=(where,)))
            for id, where in zip(("blue", "canary"), map(str, projects), strict=True)
        ),
        embedder=None,
    )


@pytest.mark.parametrize(
    ("known", "project", "inside"),
    [
        ("/srv/shop", "/srv/shop", True),
        ("/srv/shop/", "/srv/shop/api/tests", True),
        ("/srv/shop", "/srv/shop-2", False),
        ("/srv/shop", "/srv", False),
        ("C:\\code\\shop", "C:/code/shop/api", True),
        ("https://example.com/acme/shop.git", "git@example.com:acme/shop", True),
    ],
)
def test_a_guideline_is_delivered_only_inside_its_project(known, project, inside):
    chosen = scoped(known, "/srv/blog").select("Deploy.", project=project)
    assert chosen.core + chosen.retrieved == ("blue",) * inside
    assert "project" not in chosen.text


def test_where_the_project_is_unknown_the_advice_names_its_own(monkeypatch):
    pack = scoped("/srv/shop", "/srv/blog")
    assert "- Only in the project /srv/blog: Deploy to `canary`." in pack.select("Deploy.").text
    monkeypatch.setenv("MEMDOSE_PROJECT", "/srv/shop")
    assert "canary" not in str(pack.apply([{"role": "user", "content": "Deploy."}]))


def test_an_export_belongs_to_the_project_that_it_is_written_in(tmp_path):
    pack = scoped(tmp_path / "shop", "acme/blog")
    for name in ("blog", "third"):
        (tmp_path / name / ".git").mkdir(parents=True)
    (tmp_path / "blog/.git/config").write_text("[remote]\n\turl = git@example.com:acme/blog.git\n")
    (tmp_path / "shop").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "shop")
    expected = {"shop/api": "blue", "link": "blue", "blog": "canary", "third": ""}
    for folder, word in (expected | {"nowhere": "blue canary project"}).items():
        done = export(pack, "agents-md", tmp_path / folder)
        text = (tmp_path / folder / "AGENTS.md").read_text()
        assert [w for w in ("blue", "canary", "project") if w in text] == word.split()
        assert ("--project" in str(done.warnings)) == (folder != "nowhere")
    assert export(pack, "agents-md", tmp_path / "third", project="acme/blog").guidelines == 1


ADDED = Guideline(id="added", text="Write British English.", edited=True)
IMPORTED = Guideline(id="imported", text="Run `make lint` first.", origins=("import:AGENTS.md",))


def test_a_persons_own_rules_reach_the_default_export(tmp_path):
    sometimes = replace(ADDED, id="sometimes", text="Tag it.", when="releasing")
    pack = build_pack([ADDED, sometimes, IMPORTED, Guideline(id="mined", text="x")], embedder=None)
    assert pack.select("Hello").core == ("added",)
    done = export(pack, "claude", tmp_path)
    assert (done.guidelines, done.left_out) == (3, ["mined"])
    assert export(pack, "claude", tmp_path, dose="none").guidelines == 0


@pytest.mark.parametrize("prefix", ["", "Avoid this: "])
def test_a_rule_is_not_repeated_into_the_file_that_it_came_from(tmp_path, prefix):
    (tmp_path / "AGENTS.md").write_text("* Run **make lint**\n  first\n")
    pack = build_pack([ADDED, replace(IMPORTED, text=prefix + IMPORTED.text)], embedder=None)
    for _ in "ab":
        done = export(pack, "agents-md", tmp_path)
        assert (done.guidelines, done.already_there) == (1, ["imported"])
        assert done.left_out == done.warnings == []
    for _ in "ab":
        assert export(pack, "copilot", tmp_path).guidelines == 2


def test_what_a_user_told_the_agent_is_their_own_rule_too():
    said = Guideline(id="said", text="Use pnpm.", origins=("people",), support=1)
    assert build_pack([said, ADDED], embedder=None).select("Hello").core == ("added", "said")
