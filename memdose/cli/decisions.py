"""A person's decisions: add, review, edit, pin, retire, roll back and forget."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from memdose.cli.audit import GuidelineId, version_number
from memdose.cli.console import ConsoleProgress, print_json, say, warn
from memdose.cli.options import DEFAULT_LIBRARY, AsJson, LibraryDir
from memdose.cli.review import review
from memdose_dosing.errors import InputError
from memdose_dosing.guideline import Guideline

if TYPE_CHECKING:
    from memdose_distill.library.store import Store

app = typer.Typer()
app.command()(review)

Undo = Annotated[bool, typer.Option("--undo", help="Take that decision back.")]


@app.command()
def add(
    text: Annotated[str, typer.Argument(metavar="TEXT", help="The advice, in your words.")],
    when: Annotated[
        str, typer.Option(help="When it applies, if not always.", show_default=False)
    ] = "",
    pinned: Annotated[
        bool, typer.Option("--pin", help="Give it with every task, before any other.")
    ] = False,
    library: LibraryDir = DEFAULT_LIBRARY,
    as_json: AsJson = False,
) -> None:
    """Add a guideline of your own. It needs no evidence, and mining leaves it alone."""
    from memdose_distill.actions import decide
    from memdose_distill.importers.read import MAX_GUIDELINE_LENGTH
    from memdose_distill.library.store import Store
    from memdose_distill.redaction.redact import Redactor

    if not any(map(str.isalnum, text)):
        raise InputError('Give the advice, as in: memdose add "Run the tests before committing."')
    if len(text) + len(when) > MAX_GUIDELINE_LENGTH:
        raise InputError(
            f"A guideline has at most {MAX_GUIDELINE_LENGTH:,} characters. Add it in parts."
        )
    typed = [words.encode(errors="replace").decode() for words in (text, when)]
    text, when = hidden = [Redactor().text(words) for words in typed]
    if hidden != typed:
        warn("It held what looks like a secret, which was left out. `memdose edit` hides nothing.")
    with Store.open(library, create=True) as store:
        before = store.version
        guideline = decide.add(store, text, when, pinned)
        _show(store, before, guideline, as_json)
    if guideline.conflicts:
        warn(f"It conflicts with {', '.join(guideline.conflicts)}. See `memdose review`.")
    if as_json:
        return
    if guideline.when and not guideline.pinned:
        say(f"It comes with the tasks that it fits. For every task: memdose pin {guideline.id}")
    else:
        say("It joins the core, which every task gets, as far as the dose has room.")


@app.command()
def edit(
    id: GuidelineId,
    text: Annotated[str | None, typer.Option(help="The advice, in your words.")] = None,
    when: Annotated[str | None, typer.Option(help="When it applies.")] = None,
    private: Annotated[
        bool | None, typer.Option("--private/--public", help="A private one is never exported.")
    ] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Go back to the mined words.")] = False,
    library: LibraryDir = DEFAULT_LIBRARY,
    as_json: AsJson = False,
) -> None:
    """Reword a guideline, or make it private. Later mining leaves your words alone.

    Without an option, opens the text in your editor.
    """
    from memdose_distill.actions import decide
    from memdose_distill.library.store import Store

    bare = text is None and when is None and private is None
    if undo and not bare:
        raise InputError("--undo goes back to the mined words, and takes no other option.")
    with Store.open(library) as store:
        before = store.version
        if undo:
            guideline = decide.revert_edit(store, id)
        else:
            text = _from_editor(store, id) if bare else text
            guideline = decide.edit(store, id, text, when, private)
        _show(store, before, guideline, as_json)


def _from_editor(store: "Store", id: str) -> str | None:
    """`None` if the text was left as it was."""
    import os
    import shlex
    import subprocess
    from pathlib import Path
    from tempfile import TemporaryDirectory

    from memdose_distill.actions.explain import explain

    text = explain(store, id, 0).guideline.text
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR")
    if not editor or not sys.stdin.isatty():
        raise InputError("Give --text, --when or --private; or set EDITOR, at a terminal.")
    with TemporaryDirectory() as folder:
        draft = Path(folder, "guideline.txt")
        draft.write_text(text + "\n", encoding="utf-8")
        if subprocess.run([*shlex.split(editor), draft], check=False).returncode:
            raise InputError(f"{editor} failed, so nothing was changed.")
        edited = draft.read_text(encoding="utf-8-sig").strip()
    return None if edited == text else edited


@app.command()
def pin(
    id: GuidelineId,
    undo: Undo = False,
    library: LibraryDir = DEFAULT_LIBRARY,
    as_json: AsJson = False,
) -> None:
    """Put a guideline in the core, which every task gets, however little evidence it has."""
    from memdose_distill.actions import decide
    from memdose_distill.library.store import Store

    with Store.open(library) as store:
        _show(store, store.version, decide.pin(store, id, not undo), as_json)


@app.command()
def retire(
    id: GuidelineId,
    reason: Annotated[str, typer.Option(help="Kept in the log.", show_default=False)] = "",
    undo: Undo = False,
    library: LibraryDir = DEFAULT_LIBRARY,
    as_json: AsJson = False,
) -> None:
    """Stop delivering a guideline. Later mining does not bring it back."""
    from memdose_distill.actions import decide
    from memdose_distill.library.store import Store

    with Store.open(library) as store:
        _show(store, store.version, decide.retire(store, id, not undo, reason), as_json)


def _show(store: "Store", before: int, guideline: Guideline, as_json: bool) -> None:
    from memdose.cli.guideline_output import describe, guideline_json

    if as_json:
        print_json(guideline_json(guideline) | {"version": store.version})
        return
    say(describe(guideline))
    say("It was so already." if store.version == before else f"Now at version {store.version}.")


@app.command()
def rollback(
    version: Annotated[str, typer.Argument(help="From `memdose log`. 0 is the empty library.")],
    library: LibraryDir = DEFAULT_LIBRARY,
    as_json: AsJson = False,
) -> None:
    """Restore an earlier version exactly, as a new version."""
    from memdose_distill.actions import history
    from memdose_distill.actions.tally import counted
    from memdose_distill.library.store import Store

    number = version_number(version)
    with Store.open(library) as store:
        done = history.rollback(store, number)
    for id in done.made_public:
        warn(f"{id} was not private in version {number}, and can be exported again.")
    if as_json:
        facts = {"guidelines": done.guidelines, "runs_set_aside": done.set_aside}
        print_json({"version": done.version, "restored": number, **facts})
        return
    say(
        f"Version {done.version} restores version {number}: "
        f"{counted(done.guidelines, 'guideline')} to deliver. `memdose diff` shows the changes."
    )
    if done.set_aside:
        say(f"Set aside until you mine their logs again: {counted(done.set_aside, 'run')}.")


@app.command()
def forget(
    runs: Annotated[
        list[str] | None, typer.Argument(metavar="[RUN...]", help="Run ids, or their starts.")
    ] = None,
    task: Annotated[list[str] | None, typer.Option(help="Every run of this task.")] = None,
    scenario: Annotated[list[str] | None, typer.Option(help="Every run of this scenario.")] = None,
    containing: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="Every run that holds this text.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list the runs.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first at a terminal.")] = False,
    library: LibraryDir = DEFAULT_LIBRARY,
    as_json: AsJson = False,
) -> None:
    """Remove runs for good, history included, and recompute what rested on them."""
    from memdose.cli.mining_output import tally_json, tally_lines
    from memdose_distill.actions import forget as forgetting
    from memdose_distill.actions.tally import counted
    from memdose_distill.library.store import Store

    with Store.open(library) as store:
        chosen = forgetting.choose_runs(
            store, runs or (), task or (), scenario or (), containing or ()
        )
        number = counted(len(chosen), "run")
        if dry_run and as_json:
            print_json({"runs": chosen, "dry_run": True})
        elif dry_run:
            say("\n".join([*chosen, f"Would forget {number}."]))
        if dry_run:
            return
        if sys.stdin.isatty() and not yes:
            typer.confirm(f"Forget {number}? No rollback undoes it.", abort=True, err=True)
        done = forgetting.forget(store, chosen, ConsoleProgress())
    if done.edited:
        warn(f"These keep a person's words; check that they quote no run: {', '.join(done.edited)}")
    if as_json:
        print_json({"runs": chosen, "dry_run": False, **tally_json(done.tally)})
    else:
        say("\n".join([f"Forgot {number}.", *tally_lines(done.tally)]))
        say("Packs and reports written earlier are not changed.")
