"""The `review` command: conflicts and doubtful guidelines, one at a time or from a script."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from memdose.cli.console import print_json, say
from memdose.cli.options import DEFAULT_LIBRARY, AsJson, LibraryDir

if TYPE_CHECKING:
    from memdose_distill.library.store import Store


def review(
    approve: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="Deliver it. In a conflict, it supersedes its rivals."),
    ] = None,
    reject: Annotated[list[str] | None, typer.Option(metavar="ID", help="Retire it.")] = None,
    keep_both: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="It and its rivals do not conflict.")
    ] = None,
    only_list: Annotated[
        bool, typer.Option("--list", help="Ask nothing, even at a terminal.")
    ] = False,
    library: LibraryDir = DEFAULT_LIBRARY,
    as_json: AsJson = False,
) -> None:
    """Decide on conflicts and doubtful guidelines, with their evidence.

    At a terminal it asks about each. Otherwise it lists them, and the options decide.
    """
    from memdose.cli.guideline_output import describe, explanation_json, explanation_text
    from memdose_distill.actions import decide
    from memdose_distill.actions.explain import to_review
    from memdose_distill.actions.tally import counted
    from memdose_distill.library.ids import resolve
    from memdose_distill.library.store import Store

    choices = [
        (decide, id)
        for decide, ids in (
            (decide.retire, reject),
            (decide.keep_both, keep_both),
            (decide.approve, approve),
        )
        for id in ids or ()
    ]
    from memdose_distill.actions.init import check_sources

    with Store.open(library) as store:
        check_sources(store)
        known = {guideline.id for guideline in store.guidelines()}
        # Every id is checked first, so that a slip in one decides nothing.
        choices = [(decide, resolve(id, known)) for decide, id in choices]
        decided = [decide(store, id) for decide, id in choices]
        asking = (
            sys.stdin.isatty() and sys.stdout.isatty() and not (decided or only_list or as_json)
        )
        if asking:
            _walk(store)
        queue = to_review(store)
    if as_json:
        print_json([explanation_json(item) for item in queue])
        return
    for guideline in decided:
        say(describe(guideline) + "\n")
    for item in () if decided or asking else queue:
        say(explanation_text(item, brief=True) + f"\n\n{'-' * 40}")
    if queue:
        say(f"Awaiting review: {counted(len(queue), 'guideline')}.")
        say("Decide with --approve ID, --reject ID or --keep-both ID.")
    else:
        say("Nothing awaits review.")


def _walk(store: "Store") -> None:
    from memdose.cli.guideline_output import explanation_text
    from memdose_distill.actions import decide
    from memdose_distill.actions.explain import to_review

    skipped: set[str] = set()
    # Asked for afresh each time, since one decision settles others.
    while item := next(iter(to_review(store, skip=skipped, most=1)), None):
        id = item.guideline.id
        say(explanation_text(item, brief=True) + "\n")
        keys = {"a": "[a]pprove", "r": "[r]etire", "e": "[e]dit", "s": "[s]kip", "q": "[q]uit"}
        if item.conflicts:
            keys = {"b": "keep [b]oth", **keys, "a": "[a]pprove it over its rivals"}
        answer = ""
        while answer not in keys:
            answer = typer.prompt(", ".join(keys[key] for key in sorted(keys))).strip().lower()[:1]
        if answer == "q":
            return
        if answer == "s":
            skipped.add(id)
        elif answer == "e":
            decide.edit(store, id, typer.prompt("The advice, in your words"))
        else:
            {"a": decide.approve, "r": decide.retire, "b": decide.keep_both}[answer](store, id)
        say("-" * 40)
