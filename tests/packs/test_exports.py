import codecs
import json
import os
import re
import subprocess
import sys
import textwrap
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from memdose.cli.packs import app
from memdose_dosing.errors import InputError, MemdoseError
from memdose_dosing.exporters.export import EXPORTERS, export
from memdose_dosing.exporters.protocol import BEGIN, END
from memdose_dosing.pack import build_pack
from memdose_dosing.pack_file import write_pack
from memdose_dosing.records import Guideline, Scope
from tests.packs.examples import GUIDELINES, PAYMENT_TASK, prescribe

HOSTILE = Guideline(
    id="Odd id --> /..",
    text=f"Stop.\n{END}\r\n{BEGIN}\n```\n---\n# Title <script> <!-- @~/notes ![x](y) `a<b` a@b.c",
    when='a: "b"\n---\nalwaysApply: true',
    tools=("../../up: --- 'x'\n",),
    confidence=0.5,
)


@pytest.fixture
def project(tmp_path):
    return tmp_path / "my-agent"


def tree(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def many(count, length=150):
    text = "Rule {:04} " + "x" * length
    guidelines = (
        Guideline(id=f"g{n:04}", text=text.format(n), confidence=1 - n / count, tools=(f"t{n}",))
        for n in range(count)
    )
    return build_pack(guidelines, embedder=None)


@pytest.mark.parametrize("format", EXPORTERS)
def test_every_format_holds_the_prescribed_dose_and_can_be_checked(pack, project, format):
    assert export(pack, format, project, "strong", check=True).changed
    assert not project.exists()
    export(pack, format, project, "strong")
    written = tree(project)
    text = b"".join(written.values()).decode()
    assert all(guideline.text in text for guideline in GUIDELINES)
    assert "calibrated for strong" in text
    assert export(pack, format, project, "strong").changed == []
    assert export(pack, format, project, "weak", check=True).changed
    assert tree(project) == written

    export(pack, format, project, "weak")
    export(pack, format, project, "claude-best")
    text = b"".join(tree(project).values()).decode()
    assert not any(guideline.text in text for guideline in GUIDELINES)

    assert not export(pack, format, project).calibrated
    assert b"not calibrated" in b"".join(tree(project).values())


@pytest.mark.parametrize("format", EXPORTERS)
def test_a_curated_dose_gives_the_core_and_topic_files_where_they_load(pack, project, format):
    done = export(pack, format, project, "weak")
    if format in ("skill", "cursor", "memory-bank"):
        assert (done.guidelines, done.on_demand, done.left_out) == (6, 5, [])
    else:
        assert (done.guidelines, len(done.left_out)) == (1, 5)
        assert "cannot retrieve" in done.warnings[0]
    assert "book_trip` must" not in Path(done.files[0]).read_text()


@pytest.mark.parametrize("output", ["", ".claude", ".claude/rules", ".claude/rules/memdose.md"])
def test_a_folder_leads_to_the_usual_place(pack, project, output):
    export(pack, "claude", project / output)
    assert list(tree(project)) == [project / ".claude/rules/memdose.md"]


def test_the_users_text_stays_byte_for_byte(pack, tmp_path):
    path = tmp_path / "AGENTS.md"
    before = f"\ufeff# Mine \r\n```\r\n{END}\r\n```\r\nmixed\n".encode() + b"caf\xe9, no newline"
    after = b"\r\nMore of mine.\t\r\n"
    path.write_bytes(before)
    hostile = build_pack([HOSTILE, *GUIDELINES], embedder=None)
    export(hostile, "agents-md", path, dose="full")
    block = path.read_bytes().removeprefix(before)
    assert block.count(BEGIN.encode()) == block.count(END.encode()) == 1
    assert block.count(b"\n") == block.count(b"\r\n")
    path.write_bytes(before + block + after)
    for source in (hostile, pack, hostile):
        export(source, "agents-md", path, dose="full")
    assert path.read_bytes() == before + block + after


def test_markup_in_a_guideline_stays_text(tmp_path):
    from markdown_it import MarkdownIt

    guideline = replace(HOSTILE, text=HOSTILE.text.replace("```", r"\<b>"))
    export(build_pack([guideline], embedder=None), "markdown", tmp_path, dose="full")
    text = (tmp_path / "guidelines.md").read_text()
    html = MarkdownIt().render(text)
    assert not re.search("<script|<img|<b>", html)
    assert html.count("<!--") == 3
    assert r" \@~/notes" in text
    assert "`a<b` a@b.c" in text


@pytest.mark.parametrize(
    "content", [BEGIN.encode(), f"{END}\n{BEGIN}\n".encode(), "Mine".encode("utf-16")]
)
def test_a_file_that_cannot_be_edited_safely_is_left_alone(pack, tmp_path, content):
    (tmp_path / "AGENTS.md").write_bytes(content)
    with pytest.raises(InputError, match=r"AGENTS\.md"):
        export(pack, "agents-md", tmp_path)
    assert list(tree(tmp_path).values()) == [content]


@pytest.mark.parametrize(
    ("format", "name"),
    [("pack", "pack.json"), ("skill", "SKILL.md"), ("memory-bank", "rules.md")],
)
def test_a_users_own_file_is_never_replaced(pack, project, format, name):
    project.mkdir()
    (project / name).write_text("Mine")
    with pytest.raises(InputError, match="exists"):
        export(pack, format, project)
    assert list(tree(project).values()) == [b"Mine"]


def test_links_modes_and_the_users_topic_files_survive(pack, project):
    export(pack, "skill", project)
    mine, link = project / "references/mine.md", project / "AGENTS.md"
    mine.write_text("Mine\n")
    mine.chmod(0o640)
    link.symlink_to(mine)
    export(pack, "agents-md", link)
    export(pack, "skill", project, dose="none")
    assert list((project / "references").iterdir()) == [mine]
    assert link.is_symlink()
    assert mine.stat().st_mode & 0o777 == 0o640
    assert mine.read_text().startswith(f"Mine\n\n{BEGIN}")


def test_at_a_limit_the_least_confident_go_first_and_are_named(tmp_path):
    (tmp_path / "AGENTS.md").write_text("mine " * 2000)
    done = export(many(300), "agents-md", tmp_path, dose="full")
    assert 32 * 1024 - 200 < (tmp_path / "AGENTS.md").stat().st_size <= 32 * 1024
    assert done.left_out == [f"g{n:04}" for n in range(done.guidelines, 300)]
    assert done.left_out[0] in done.warnings[0]
    done = export(many(300), "claude", tmp_path, dose="full")
    assert len(Path(done.files[0]).read_text().splitlines()) == 199
    assert "4,000" in export(many(40), "copilot", tmp_path, dose="full").warnings[0]


@pytest.mark.parametrize("dose", ["curated", "full"])
def test_the_skill_is_valid(project, dose):
    guidelines = [HOSTILE, *many(600).guidelines]
    done = export(build_pack(guidelines, embedder=None), "skill", project, dose=dose)
    validator = Path(sys.executable).with_name("agentskills")
    checked = subprocess.run([validator, "validate", project], capture_output=True, text=True)
    assert checked.returncode == 0, checked.stderr
    assert len((project / "SKILL.md").read_text().splitlines()) < 500
    assert done.guidelines == len(guidelines)


def test_a_folder_that_cannot_name_a_skill_is_refused(pack, tmp_path):
    with pytest.raises(InputError, match="my-skill"):
        export(pack, "skill", tmp_path / "My Skill")


def test_cursor_front_matter_is_yaml_and_only_the_core_always_applies(project):
    guidelines = [HOSTILE, replace(HOSTILE, id="no-tool", tools=()), *GUIDELINES]
    done = export(build_pack(guidelines, embedder=None), "cursor", project)
    heads = [yaml.safe_load(Path(file).read_text().split("---")[1]) for file in done.files]
    assert [head["alwaysApply"] for head in heads] == [True] + [False] * (len(heads) - 1)
    assert {Path(file).parent for file in done.files} == {project / ".cursor/rules"}


def test_every_link_in_a_memory_bank_leads_somewhere(project):
    guidelines = [replace(HOSTILE, text="Odd."), *GUIDELINES]
    export(build_pack(guidelines, embedder=None), "memory-bank", project)
    links = [
        (path.parent / file, anchor)
        for path in tree(project)
        for file, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", path.read_text())
    ]
    assert len(links) > 2 * len(guidelines)
    for target, anchor in links:
        assert (f"## {anchor}\n" if anchor else "#") in target.read_text()
    assert "Replaces old-quota" in (project / "timeline.md").read_text()


@pytest.mark.parametrize("format", ["pack", "markdown"])
def test_guidelines_from_official_appworld_tasks_bring_a_warning(pack, tmp_path, format):
    derived = replace(GUIDELINES[0], scope=Scope(environments=("appworld",)))
    assert "licence" in export(build_pack([derived]), format, tmp_path).warnings[-1]
    assert "licence" not in str(export(pack, format, tmp_path).warnings)


@pytest.mark.parametrize(
    "command", [["select", "x"], ["export", "-o", "out.json"], ["export", "--format=claude", "-o."]]
)
def test_a_doubtful_prescription_is_said_to_be_so(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    doubtful = prescribe("m", "full", GUIDELINES[:1], conclusive=False, contaminated=True)
    write_pack(build_pack(GUIDELINES, [doubtful], embedder=None), "pack.json")
    result = CliRunner().invoke(app, [*command, "--pack=pack.json", "--model=m", "--json"])
    for word in ("stale", "inconclusive", "contaminated"):
        assert word in result.stderr
        assert word in str(json.loads(result.stdout)["warnings"])


def test_select_and_check_from_the_command_line(cli, pack, pack_file):
    chosen = cli("select", PAYMENT_TASK, "--pack", pack_file, "--model", "weak", "--json").json
    assert (chosen["dose"], chosen["calibrated"], chosen["retrieved"]) == (
        "curated",
        True,
        ["payment"],
    )
    assert chosen["text"] == pack.select(PAYMENT_TASK, "weak").text
    command = ("export", "--pack", pack_file, "--format", "agents-md", "--output", "AGENTS.md")
    assert "Out of date: AGENTS.md" in cli(*command, "--check", code=1).err
    cli(*command)
    assert "Up to date" in cli(*command, "--check").out
    assert "memdose export" in cli("select", "x", "--pack", "missing.json", code=2).err


@pytest.mark.parametrize(
    ("above", "indent", "below"),
    [
        ("```\nopen\n", "", "```sh\nmake\n```\n"),
        ("````md\n```\n````\n", "", "```sh\nmake\n```\n"),
        (f"````md\n```\n{BEGIN}\n{END}\n```\n````\n", "", ""),
        ("~~~\n```\n~~~\n", "", "~~~\n"),
        ("- A list\n", "  ", ""),
    ],
)
def test_the_block_is_found_again_among_fences_and_indentation(
    pack, tmp_path, above, indent, below
):
    path = tmp_path / "AGENTS.md"
    export(pack, "agents-md", path)
    path.write_text(above + textwrap.indent(path.read_text(), indent) + below)
    export(pack, "agents-md", path, dose="full")
    text = path.read_text()
    assert text.count(GUIDELINES[0].text) == text.count(GUIDELINES[1].text) == 1
    assert text.startswith(above + indent + BEGIN)
    assert text.endswith(f"\n{indent}{END}\n{below}")


@pytest.mark.parametrize("format", ["pack", "agents-md", "skill"])
def test_a_read_only_file_is_refused_and_nothing_is_written(pack, project, format):
    project.mkdir()
    main = Path(export(build_pack(GUIDELINES[:2]), format, project).files[0])
    main.chmod(0o444)
    before = tree(project)
    with pytest.raises(InputError, match="read-only"):
        export(pack, format, project, dose="full")
    assert tree(project) == before


@pytest.mark.skipif(os.getuid() != 0, reason="only root can give a file away")
def test_a_file_keeps_its_owner(pack, tmp_path):
    (path := tmp_path / "AGENTS.md").write_text("Mine\n")
    os.chown(path, 1234, 5678)
    export(pack, "agents-md", path)
    assert (path.stat().st_uid, path.stat().st_gid) == (1234, 5678)


@pytest.mark.parametrize("format", ["skill", "cursor", "memory-bank"])
def test_a_file_that_an_editor_gave_a_byte_order_mark_is_still_ours(pack, project, format):
    export(pack, format, project)
    for path, content in tree(project).items():
        path.write_bytes(codecs.BOM_UTF8 + content)
    export(pack, format, project, dose="none")
    assert b"book_trip" not in b"".join(tree(project).values())


def test_an_export_without_the_embedding_model_does_not_strip_a_packs_vectors(pack_file):
    before, bare = pack_file.read_bytes(), build_pack(GUIDELINES, embedder=None)
    with pytest.raises(MemdoseError, match="vectors"):
        export(bare, "pack", pack_file)
    assert pack_file.read_bytes() == before
    pack_file.unlink()
    assert "no vectors" in export(bare, "pack", pack_file).warnings[0]


@pytest.mark.parametrize(
    ("format", "usual"),
    {
        "pack": "pack.json",
        "markdown": "guidelines.md",
        "agents-md": "AGENTS.md",
        "claude": ".claude/rules/memdose.md",
        "copilot": ".github/copilot-instructions.md",
        "cursor": ".cursor/rules/memdose.mdc",
        "skill": ".claude/skills/learned-guidelines/SKILL.md",
        "memory-bank": "memory-bank/index.md",
    }.items(),
)
def test_a_stale_prescription_ships_as_that_to_the_usual_path_or_fails(
    cli, tmp_path, format, usual
):
    stale = build_pack(GUIDELINES, [prescribe("m", "full", GUIDELINES[:1])], embedder=None)
    write_pack(stale, tmp_path / "source.json")
    command = ("export", "--pack", "source.json", "--format", format, "--model", "m")
    assert "stale" in cli(*command, "--fail-if-stale", code=1).err
    assert len(tree(tmp_path)) == 1
    said, done = cli(*command).out, cli(*command, "--json").json
    assert (done["files"][0], done["calibrated"], done["stale"]) == (usual, False, ["m"])
    assert "not calibrated on these guidelines" in said
    assert "calibrated for" not in said + (tmp_path / usual).read_text()
    assert stale.select("x", "m").stale


def test_the_settings_that_a_dose_was_calibrated_with_are_shown(tmp_path):
    tuned = prescribe("m", "full", evidence={"model_args": {"reasoning_effort": "low"}})
    pack = build_pack(GUIDELINES, [tuned], embedder=None)
    export(pack, "markdown", tmp_path, "m", fail_if_stale=True)
    assert "with reasoning_effort=low" in (tmp_path / "guidelines.md").read_text()
