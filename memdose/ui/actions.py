"""What the page's buttons do. Each calls the operation of the matching command, and redirects."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode

import flask
from flask import abort, redirect, request, url_for
from werkzeug.wrappers import Response

from memdose.cli.console import printable
from memdose.ui.pages import library, listed_runs, number, run_filter
from memdose_distill.library import decisions, history, outcomes
from memdose_distill.library.store import Store

_LABELS = {"pass": True, "fail": False, "none": None}
_NOTICE_ARGUMENTS = ("before", "after", "labelled")

blueprint = flask.Blueprint("actions", __name__)


@blueprint.post("/approve")
def approve() -> Response:
    with _deciding() as (store, ids):
        decisions.approve_many(store, ids)
    return _back_with_undo()


@blueprint.post("/keep-both")
def keep_both() -> Response:
    with _deciding() as (store, ids):
        decisions.keep_both(store, ids[0])
    return _back_with_undo()


@blueprint.post("/retire")
def retire() -> Response:
    with _deciding() as (store, ids):
        decisions.retire_many(store, ids)
    return _back_with_undo()


@blueprint.post("/restore")
def restore() -> Response:
    with _deciding() as (store, ids):
        decisions.retire_many(store, ids, retired=False)
    return _back_with_undo()


@blueprint.post("/start-editing")
def start_editing() -> Response:
    return redirect(url_for("pages.edit", id=_selected(), back=request.form.get("back")), 303)


@blueprint.post("/edit")
def edit() -> Response:
    """Save the guidelines whose words were changed. The others do not become the person's."""
    with _deciding() as (store, ids):
        for guideline in (each for each in store.guidelines() if each.id in ids):
            text = _if_changed(f"text-{guideline.id}", guideline.text)
            when = _if_changed(f"when-{guideline.id}", guideline.when)
            if (text, when) != (None, None):
                decisions.edit(store, guideline.id, text, when)
    return _back_with_undo()


@blueprint.post("/revert-edit")
def revert_edit() -> Response:
    with _deciding() as (store, ids):
        decisions.revert_edit(store, ids[0])
    return _back_with_undo()


@blueprint.post("/rollback")
def rollback() -> Response:
    with _changing() as store:
        if store.version != number("latest"):
            abort(409, "The library has newer versions, which this would undo too. See History.")
        done = history.rollback(store, number("to"))
        if done.made_public:  # raising here takes the rollback back
            abort(
                409,
                f"This would let private guidelines be exported: {', '.join(done.made_public)}. "
                f"If you want that, run `memdose rollback {number('to')}`.",
            )
    return _back_with_undo()


@blueprint.post("/label/<any(pass, fail, none):label_as>")
def label(label_as: str) -> Response:
    """Label runs. From a run that was opened from a list, go on to the next in that list."""
    ids = _selected()
    with _changing() as store:
        for id in ids:
            outcomes.label(store, id, _LABELS[label_as])
    if "at" not in request.args:
        return redirect(back_url(labelled=ids), 303)
    at = number("at")
    still_listed = [run.id for run in listed_runs(at, 1).runs] == ids
    following = url_for("pages.run_at", at=at + still_listed, labelled=ids, **run_filter())
    return redirect(following, 303)


def _selected() -> list[str]:
    if not (ids := request.values.getlist("id")):
        abort(400, "Select at least one item first.")
    return ids


def _if_changed(field: str, shown: str) -> str | None:
    """Return a field's text, or None if it is as the page showed it."""
    given = request.form[field].replace("\r\n", "\n").strip()
    return None if given == printable(shown).strip() else given


@contextmanager
def _changing() -> Iterator[Store]:
    """Make an action all or nothing, and note the versions before and after it.

    Other writers wait meanwhile, so undoing the action can never undo their work.
    """
    store = library().store
    with store.database.writing():
        flask.g.before = store.version
        yield store
        flask.g.after = store.version


@contextmanager
def _deciding() -> Iterator[tuple[Store, list[str]]]:
    """As `_changing`, for the selected guidelines, which must still be as the person saw them."""
    ids = _selected()
    with _changing() as store:
        if _as_shown(store, ids, number("seen")) != _as_shown(store, ids, store.version):
            abort(409, "A guideline changed after the page was loaded. Go back and reload it.")
        yield store, ids


def _as_shown(store: Store, ids: Sequence[str], version: int) -> dict[str, object]:
    chosen = (each for each in store.guidelines(version) if each.id in ids)
    return {each.id: (each.text, each.when, each.check, each.conflicts) for each in chosen}


def _back_with_undo() -> Response:
    return redirect(back_url(before=flask.g.before, after=flask.g.after), 303)


@blueprint.app_template_global()
def back_url(**notice: Any) -> str:
    """Return the address of the page that the action came from. It is always one of ours."""
    path, _, query = request.values.get("back", "").partition("?")
    kept = [pair for pair in parse_qsl(query) if pair[0] not in _NOTICE_ARGUMENTS]
    query = urlencode([*kept, *notice.items()], doseq=True)
    return f"{request.script_root}/{quote(path.lstrip('/'))}?{query}"
