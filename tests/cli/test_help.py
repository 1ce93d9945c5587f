"""The help: grouped by job, complete, and readable in an ordinary terminal."""

from importlib.resources import files

from typer.main import get_command

from memdose.cli.main import app, sections

SAMPLE = files("memdose_data") / "sample-runs.jsonl"


def leaves(command, name="memdose"):
    children = getattr(command, "commands", {})
    if not children:
        yield name, command
    for word, child in children.items():
        yield from leaves(child, f"{name} {word}")


def test_every_command_is_listed_once_with_the_main_three_first(cli):
    out = cli("--help", env={"COLUMNS": 80}).out
    listing = out[out.index("Main commands:") : out.index("Options:")]
    rows = [line.split()[0] for line in listing.splitlines() if line.startswith(" ")]

    assert rows[:3] == ["mine", "calibrate", "export"]
    assert sorted(rows) == sorted(get_command(app).commands), "a summary is over one line"
    assert all(f"{heading}:" in listing for heading, _ in sections())


def test_every_option_is_shown_and_explained():
    for name, command in leaves(get_command(app)):
        for option in command.params:
            assert option.help and not option.hidden, (name, option.name)


def test_runs_without_a_path_counts_the_librarys_runs(cli):
    read = cli("runs", SAMPLE, "--library", "unused", "--json").json
    assert "no library" in cli("runs", code=2).err.lower()

    cli("mine", SAMPLE)

    assert cli("runs", "--json").json | {"formats": read["formats"]} == read
