"""Why the agent fails."""

import textwrap
from typing import TYPE_CHECKING, Annotated, Any

import typer

from memdose.cli.console import print_json, say
from memdose.cli.options import DEFAULT_LIBRARY, AsJson, LibraryDir
from memdose_dosing.render import render_line

if TYPE_CHECKING:
    from memdose_distill.actions.failures import Failures, Group

app = typer.Typer()

_SHOWN = 12


@app.command()
def failures(
    everything: Annotated[bool, typer.Option("--all", help="Show every group.")] = False,
    library: LibraryDir = DEFAULT_LIBRARY,
    as_json: AsJson = False,
) -> None:
    """Group the failed runs by likely cause, and say which a guideline addresses."""
    from memdose_distill.actions import failures as action
    from memdose_distill.actions.tally import counted
    from memdose_distill.library.store import Store

    with Store.open(library) as store:
        found = action.failures(store)
    if as_json:
        groups = [_group_json(group) for group in found.groups]
        print_json({"failed": found.failed, "addressed": found.addressed, "groups": groups})
        return
    shown = found.groups if everything else found.groups[:_SHOWN]
    for group in shown:
        say(f"{counted(len(group.runs), 'run')}: {group.summary}.")
        say(f"  For example run {group.runs[0]}: {textwrap.shorten(group.task, 110)}")
        advice = group.guideline
        line = render_line(advice).removeprefix("- ") if advice else ""
        say(f"  Guideline {advice.id}: {line}\n" if advice else "  No guideline.\n")
    if rest := sum(len(group.runs) for group in found.groups[len(shown) :]):
        say(f"--all shows {counted(rest, 'more run')}, in smaller groups.")
    say(share_addressed(found) if found.failed else "No mined run is known to have failed.")
    if found.unknown:
        say(f"{counted(found.unknown, 'run')} with no outcome: `mine --outcomes FILE` adds them.")


def share_addressed(found: "Failures") -> str:
    return (
        f"The guidelines address the likely cause of {found.addressed:,} of {found.failed:,} "
        f"failed run{'s' * (found.failed != 1)} ({found.addressed / found.failed:.0%})."
    )


def _group_json(group: "Group") -> dict[str, Any]:
    return {
        "summary": group.summary,
        "runs": len(group.runs),
        "guideline": group.guideline.id if group.guideline else None,
        "example": {"run": group.runs[0], "task": group.task},
        "run_ids": group.runs,
    }
