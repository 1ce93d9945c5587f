"""Write docs/reference/commands.md from the commands. A test checks that it is current."""

import inspect
import re
from collections import defaultdict
from pathlib import Path

from typer import Context
from typer.main import get_command

from memdose.cli.main import app, sections

PAGE = Path(__file__).parents[1] / "docs/reference/commands.md"
HEAD = """# Commands

`scripts/cli_reference.py` writes this page from the commands' own help.
[Configuration](configuration.md) has the exit codes, and says how to set a default for any option.
"""
MIN_SHARED = 3
"""An option that is the same in this many commands is explained once, at the end of the page."""
TYPE_NAME = re.compile(r" <(?:str|path|list\[str\]|(?:int|float)(?: range)?)>$")


def leaves(command, name):
    """Yield a command with its name, or else each of its subcommands."""
    children = getattr(command, "commands", {})
    if not children:
        yield name, command
    for word, child in children.items():
        yield from leaves(child, f"{name} {word}")


def options(command):
    """List a command's arguments and options, each as its usage and its help."""
    records = filter(None, (p.get_help_record(Context(command)) for p in command.params))
    return [
        (TYPE_NAME.sub(" VALUE" if usage.startswith("-") else "", usage), " ".join(about.split()))
        for usage, about in records
    ]


def table(rows):
    lines = ["| Option | Meaning |", "|---|---|"]
    for usage, about in rows:
        about = about.replace("<", "&lt;").replace("|", "&#124;")
        lines.append(f"| `{usage.replace('|', '/')}` | {about} |")
    return "\n".join(lines) + "\n"


def shared_options(commands):
    """Find the options that many commands have: for each flag, its commonest usage and help."""
    users = defaultdict(list)
    for name, command in commands:
        for row in options(command):
            users[row].append(name)
    common = [row for row in users if row[0].startswith("--") and len(users[row]) >= MIN_SHARED]
    by_flag = {row[0].split()[0]: row for row in sorted(common, key=lambda row: len(users[row]))}
    return sorted(by_flag.values())


def entry(name, command, shared):
    parts = [f"### {name}\n", inspect.cleandoc(command.help) + "\n"]
    if own := [row for row in options(command) if row not in shared]:
        parts.append(table(own))
    if flags := [f"`{row[0].split()[0]}`" for row in options(command) if row in shared]:
        parts.append(f"[Shared options](#shared-options): {', '.join(flags)}.\n")
    return "\n".join(parts)


def page():
    top = get_command(app).commands
    groups = {
        heading: [leaf for name in names for leaf in leaves(top[name], f"memdose {name}")]
        for heading, names in sections()
    }
    shared = shared_options(leaf for group in groups.values() for leaf in group)
    parts = [HEAD]
    for heading, group in groups.items():
        parts += [f"## {heading}\n", *(entry(name, command, shared) for name, command in group)]
    return "\n".join([*parts, "## Shared options\n", table(shared)])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
