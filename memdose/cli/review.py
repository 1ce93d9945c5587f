"""The commands with which a person decides on guidelines."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from memdose.cli.console import counted, print_json, say, warn
from memdose.cli.guidelines import (
    MAX_RUNS_SHOWN,
    cited_json,
    describe,
    describe_replay,
    evidence_lines,
    explanation_json,
    explanation_text,
    guideline_json,
    replay_json,
)
from memdose.cli.options import DEFAULT_LIBRARY, AsJson, GuidelineId, LibraryDir, version_number
from memdose_dosing.errors import InputError
from memdose_dosing.records import Guideline

if TYPE_CHECKING:
    from memdose_distill.library.store import Store

app = typer.Typer()

Undo = Annotated[bool, Option("--undo", help="Take that decision back.")]


@app.command()
def review(
    approve: Annotated[
        list[str] | None,
        Option(metavar="ID", help="Use it, in place of any that it conflicts with."),
    ] = None,
    reject: Annotated[list[str] | None, Option(metavar="ID", help="Retire it.")] = None,
    keep_both: Annotated[
        list[str] | None,
        Option(metavar="ID", help="Use it and those that seem to conflict with it."),
    ] = None,
    only_list: Annotated[bool, Option("--list", help="Ask nothing, even at a terminal.")] = False,
    library: LibraryDir = DEFAULT_LIBRARY,
    as_json: AsJson = False,
) -> None:
    """Decide on the guidelines that conflict or are in doubt.

    At a terminal it shows each with its evidence, and asks. In a script it lists them, and you
    decide with the options.
    """
    from memdose_distill.library import decisions
    from memdose_distill.library.explain import to_review
    from memdose_distill.library.importing import check_sources
    from memdose_distill.library.store import Store, resolve_id

    with Store.open(library) as store:
        check_sources(store)
        known = {guideline.id for guideline in store.guidelines()}
        # Every id is checked first, so that a slip in one decides nothing.
        rejected, kept, approved = (
            [resolve_id(id, known) for id in ids or ()] for ids in (reject, keep_both, approve)
        )
        decided = decisions.retire_many(store, rejected) if rejected else []
        decided += [decisions.keep_both(store, id) for id in kept]
        decided += decisions.approve_many(store, approved) if approved else []
        asking = (
            sys.stdin.isatty() and sys.stdout.isatty() and not (decided or only_list or as_json)
        )
        if asking:
            _ask_about_each(store)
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


def _ask_about_each(store: "Store") -> None:
    from memdose_distill.library import decisions
    from memdose_distill.library.explain import to_review

    skipped: set[str] = set()
    # Asked for afresh each time, since one decision settles others.
    while item := next(iter(to_review(store, skip=skipped, most=1)), None):
        id = item.guideline.id
        say(explanation_text(item, brief=True) + "\n")
        keys = {"a": "[a]pprove", "r": "[r]etire", "e": "[e]dit", "s": "[s]kip", "q": "[q]uit"}
        if item.conflicts:
            keys = {"b": "keep [b]oth", **keys, "a": "[a]pprove it in place of the others"}
        answer = ""
        while answer not in keys:
            answer = typer.prompt(", ".join(keys[key] for key in sorted(keys))).strip().lower()[:1]
        if answer == "q":
            return
        if answer == "s":
            skipped.add(id)
        elif answer == "e":
            decisions.edit(store, id, typer.prompt("The advice, in your words"))
        else:
            {"a": decisions.approve, "r": decisions.retire, "b": decisions.keep_both}[answer](
                store, id
            )
        say("-" * 40)


@app.command()
def ui(
    port: Annotated[
        int, Option(min=0, max=65535, help="The port on this machine. 0 takes any free one.")
    ] = 0,
    library: LibraryDir = DEFAULT_LIBRARY,
    as_json: AsJson = False,
) -> None:
    """Review guidelines and label runs in your browser.

    It prints a link, which works only on this machine, and serves the page until you press Ctrl-C.
    Anyone on this machine who has the link can read and change the library.
    """
    import signal
    from contextlib import suppress

    from memdose.ui.server import Server
    from memdose_distill.library.importing import check_sources
    from memdose_distill.library.store import Store

    with Store.open(library) as store, suppress(KeyboardInterrupt):
        check_sources(store)
        server = Server(store, port)
        for number in (signal.SIGINT, signal.SIGTERM):  # here, an interruption is the normal end
            signal.signal(number, signal.default_int_handler)
        if as_json:
            print_json({"url": server.url})
            sys.stdout.flush()
        else:
            say(f"Open {server.url}\nKeep the link to yourself. Press Ctrl-C to stop.")
        server.run()


@app.command()
def add(
    text: Annotated[str, Argument(metavar="TEXT", help="The advice, in your words.")],
    when: Annotated[str, Option(help="When it applies, if not always.", show_default=False)] = "",
    pinned: Annotated[
        bool, Option("--pin", help="Give it with every task, before any other.")
    ] = False,
    check: Annotated[
        str | None,
        Option(metavar="JSON", help="A check, which warns just before a call breaks it."),
    ] = None,
    cite: Annotated[
        list[str] | None, Option(metavar="RUN:STEP", help="A step that shows it. Repeat for more.")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Show the replay, and save nothing.")
    ] = False,
    library: LibraryDir = DEFAULT_LIBRARY,
    as_json: AsJson = False,
) -> None:
    """Add a guideline of your own.

    It needs no evidence, and mining never changes it. A check is replayed over the library's runs,
    to show where it would have fired. If it cites runs of a project, it holds only there.
    """
    from memdose_distill.importers.records import MAX_GUIDELINE_LENGTH
    from memdose_distill.library import decisions
    from memdose_distill.library.store import Store, dry_run_copy
    from memdose_distill.redaction.redact import Redactor
    from memdose_dosing.checks import Check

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
    parsed = None if check is None else Check.from_json(check, "--check")
    opener = dry_run_copy if dry_run else Store.open
    with opener(library, not cite) as store:
        before = store.version
        guideline = decisions.add(store, text, when, pinned, check=parsed, cite=cite or ())
        version = store.version
        fields, evidence = _evidence_of_added(store, guideline) if parsed or cite else ({}, [])
    if guideline.conflicts:
        warn(f"It conflicts with {', '.join(guideline.conflicts)}. See `memdose review`.")
    if as_json:
        saved = {"version": before if dry_run else version, "dry_run": dry_run}
        print_json(guideline_json(guideline) | {"replay": None} | fields | saved)
        return
    say("\n\n".join([describe(guideline), *evidence]) + ("\n" if evidence else ""))
    if dry_run:
        say("This was a dry run, so nothing was saved.")
        return
    say("Nothing changed." if version == before else f"Saved as version {version}.")
    if guideline.when and not guideline.pinned:
        say(f"Only tasks that it fits will get it. For every task: memdose pin {guideline.id}")
    else:
        where = " in that project" if guideline.scope.projects else ""
        where = " in those projects" if guideline.scope.projects[1:] else where
        say(f"Every task{where} will get it, if it fits within the dose's limits.")


def _evidence_of_added(store: "Store", guideline: Guideline) -> tuple[dict[str, Any], list[str]]:
    """Quote a new guideline's citations and its check's replay, as JSON fields and as text."""
    from memdose_distill.library.explain import explain, quote_firings, replay_unmined
    from memdose_distill.redaction.anonymise import personal_data_in_check
    from memdose_distill.replay import Replay

    found = explain(store, guideline.id, MAX_RUNS_SHOWN)
    hint = " (`memdose why --all` shows all)"
    fields = replay_json(found) | {"evidence": cited_json(found.evidence)}
    sections = ["\n".join(evidence_lines("Evidence", found.evidence, found.runs_for, False, hint))]
    if found.replay:
        replay, check = found.replay.replay, found.replay.check
        if new := replay_unmined(store, check).firings:
            replay = Replay(replay.firings + new, other_failure_rate=None)
            warn(f"Not mined yet, so not counted by `list` or `why`: {counted(len(new), 'run')}.")
        firings = quote_firings(store, replay.firings, MAX_RUNS_SHOWN)
        fields |= {"replay": replay.counts(), "firings": cited_json(firings)}
        lines = evidence_lines("The check fires in", firings, len(replay.firings), False, hint)
        sections += ["\n".join(lines), f"Replay: {describe_replay(replay)}"]
        if not replay.firings:
            warn("The check fires in no stored run. Compare its names with `memdose show RUN`.")
        elif found.replay.verdict == "contradicted":
            warn("The check fires in runs that passed, so it may hold calls that are right.")
        if kind := personal_data_in_check(guideline):
            warn(f"The check seems to hold {kind}, so exported packs will leave it out.")
    return fields, [section for section in sections if section]


@app.command()
def edit(
    id: GuidelineId,
    text: Annotated[str | None, Option(help="The advice, in your words.")] = None,
    when: Annotated[str | None, Option(help="When it applies.")] = None,
    private: Annotated[
        bool | None, Option("--private/--public", help="A private one is never exported.")
    ] = None,
    undo: Annotated[bool, Option("--undo", help="Go back to the mined words.")] = False,
    library: LibraryDir = DEFAULT_LIBRARY,
    as_json: AsJson = False,
) -> None:
    """Reword a guideline, or make it private.

    Later mining keeps your words. Without an option, it opens the text in your editor.
    """
    from memdose_distill.library import decisions
    from memdose_distill.library.store import Store

    bare = text is None and when is None and private is None
    if undo and not bare:
        raise InputError("--undo goes back to the mined words, and takes no other option.")
    with Store.open(library) as store:
        before = store.version
        if undo:
            guideline = decisions.revert_edit(store, id)
        else:
            text = _from_editor(store, id) if bare else text
            guideline = decisions.edit(store, id, text, when, private)
        _print_changed(store, before, guideline, as_json)


def _from_editor(store: "Store", id: str) -> str | None:
    """Let the user edit the text. Returns None if it was left as it was."""
    import os
    import shlex
    import subprocess
    from tempfile import TemporaryDirectory

    from memdose_distill.library.explain import explain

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
    """Give a guideline with every task, however little evidence it has."""
    from memdose_distill.library import decisions
    from memdose_distill.library.store import Store

    with Store.open(library) as store:
        _print_changed(store, store.version, decisions.pin(store, id, not undo), as_json)


@app.command()
def retire(
    ids: Annotated[
        list[str], Argument(metavar="ID...", help="Guideline ids, or their first characters.")
    ],
    reason: Annotated[str, Option(help="Why, for `memdose log`.", show_default=False)] = "",
    undo: Undo = False,
    library: LibraryDir = DEFAULT_LIBRARY,
    as_json: AsJson = False,
) -> None:
    """Stop using guidelines. Later mining does not bring them back.

    Several ids make one version. If one of them is wrong, nothing changes.
    """
    from memdose_distill.library import decisions
    from memdose_distill.library.store import Store

    with Store.open(library) as store:
        before = store.version
        *others, last = retired = decisions.retire_many(store, ids, not undo, reason)
        if as_json and len(ids) > 1:
            listed = [guideline_json(guideline) for guideline in retired]
            print_json({"guidelines": listed, "version": store.version})
            return
        for guideline in others:
            say(describe(guideline) + "\n")
        _print_changed(store, before, last, as_json)


def _print_changed(store: "Store", before: int, guideline: Guideline, as_json: bool) -> None:
    if as_json:
        print_json(guideline_json(guideline) | {"version": store.version})
        return
    say(describe(guideline))
    say("Nothing changed." if store.version == before else f"Saved as version {store.version}.")


@app.command()
def rollback(
    version: Annotated[str, Argument(help="From `memdose log`. 0 is the empty library.")],
    library: LibraryDir = DEFAULT_LIBRARY,
    as_json: AsJson = False,
) -> None:
    """Restore an earlier version exactly, as a new version."""
    from memdose_distill.library import history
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
        f"{counted(done.guidelines, 'guideline')} in use. `memdose diff` shows the changes."
    )
    if done.set_aside:
        say(f"Set aside until you mine their logs again: {counted(done.set_aside, 'run')}.")
