"""The pages. Each reads the library and fills a template, and none changes anything."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar, cast, get_args

import flask
from flask import abort, redirect, render_template, request, url_for
from werkzeug.wrappers import Response

from memdose.cli.console import counted
from memdose.ui.charts import calibration_charts, live_charts
from memdose_distill.library import browse
from memdose_distill.library.explain import explain, review_queue, to_review
from memdose_distill.library.failures import failures as group_failures
from memdose_distill.library.history import diff_versions
from memdose_distill.library.judging import next_to_label
from memdose_distill.library.outcomes import labelled_ids
from memdose_distill.library.packing import pack_library
from memdose_distill.library.runs import dosed_runs
from memdose_distill.library.store import Store
from memdose_distill.records import Run, Step
from memdose_dosing.records import Kind
from memdose_eval.environments.registry import saved_environment
from memdose_eval.experiments.live import compare_live, compare_trials, live_sentence

T = TypeVar("T")

# Each of these fills a few screens, so a page loads at once however large the library is.
CARDS_PER_PAGE = 20
ROWS_PER_PAGE = 50
STEPS_PER_PAGE = 200
CITED_RUNS_SHOWN = 5

_LARGEST_NUMBER = 10**9
"""A number in an address is cut to this, which keeps it within SQLite's integers."""

blueprint = flask.Blueprint("pages", __name__)


class OpenLibrary:
    """The library that is served, with the results that are slow to compute."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._results: dict[object, tuple[int, Any]] = {}

    def cached(self, compute: Callable[[Store], T]) -> T:
        """Return `compute(store)`, which is computed once for each version of the library."""
        version = self.store.version
        if self._results.get(compute, (None,))[0] != version:
            self._results[compute] = version, compute(self.store)
        return cast(T, self._results[compute][1])


def library() -> OpenLibrary:
    """Return the library that this request is about."""
    return cast(OpenLibrary, flask.current_app.extensions["library"])


def number(name: str, default: int = 0) -> int:
    """Read a whole number from the address or the form."""
    given = request.values.get(name, str(default))
    if not (given.isascii() and given.isdecimal()):
        abort(400, f"{name} must be a whole number.")
    return min(int(given[:12]), _LARGEST_NUMBER)


@dataclass(frozen=True, slots=True)
class Page:
    """The part of a long list that the address asks for. Past the end, that is the last part."""

    total: int
    size: int

    @property
    def last(self) -> int:
        return max(1, -(-self.total // self.size))

    @property
    def number(self) -> int:
        return max(1, min(number("page", 1), self.last))

    @property
    def start(self) -> int:
        return (self.number - 1) * self.size

    @property
    def stop(self) -> int:
        return min(self.start + self.size, self.total)

    def url(self, number: int) -> str:
        kept: dict[str, Any] = {k: v for k, v in request.args.items() if k in _KEPT_ARGUMENTS}
        return url_for(str(request.endpoint), **request.view_args or {}, **kept, page=number)


_KEPT_ARGUMENTS = ("q", "show", "outcome", "id", "at")


@blueprint.before_request
def _note_version() -> None:
    """Read the version before the page's contents, so that it is never newer than they are."""
    flask.g.version = library().store.version


def _render(template: str, **values: Any) -> str:
    return render_template(
        template,
        version=flask.g.version,
        waiting=len(library().cached(review_queue)),
        notice=_notice(),
        step_url=_step_url,
        **values,
    )


# Guidelines


@blueprint.get("/")
def review() -> str:
    ids = library().cached(review_queue)
    page = Page(len(ids), CARDS_PER_PAGE)
    queue = to_review(library().store, set(ids[: page.start]), page.size) if ids else []
    return _render("review.html", queue=queue, page=page)


@blueprint.get("/guidelines")
def guidelines() -> str:
    show = request.args.get("show")
    wanted = browse.Filter(
        everything=show == "all",
        statuses=("retired",) if show == "retired" else (),
        kinds=("example",) if show == "examples" else get_args(Kind) if show else (),
        words=(request.args.get("q", ""),),
    )
    found = list(filter(wanted.allows, library().store.guidelines()))
    page = Page(len(found), ROWS_PER_PAGE)
    return _render("guidelines.html", guidelines=found[page.start : page.stop], page=page)


@blueprint.get("/guidelines/<id>")
def guideline(id: str) -> str:
    shown = number("runs", CITED_RUNS_SHOWN)
    return _render("guideline.html", item=explain(library().store, id, shown), shown=shown)


@blueprint.get("/edit")
def edit() -> str:
    ids = request.args.getlist("id")
    chosen = [each for each in library().store.guidelines() if each.id in ids]
    if not chosen:
        abort(404, "The library no longer has these guidelines.")
    return _render("edit.html", guidelines=chosen, back=request.args.get("back", "/"))


@blueprint.get("/history")
def history() -> str:
    versions = library().store.log()
    page = Page(len(versions), ROWS_PER_PAGE)
    return _render("history.html", versions=versions[page.start : page.stop], page=page)


@blueprint.get("/history/<int:number>")
def changes(number: int) -> str:
    store = library().store
    shown = next((each for each in store.log() if each.version == number), None)
    if not shown:
        abort(404, f"The library has no version {number}.")
    found = diff_versions(store, number - 1, number)
    page = Page(len(found), ROWS_PER_PAGE)
    return _render("changes.html", shown=shown, changes=found[page.start : page.stop], page=page)


# Runs


def run_filter() -> dict[str, Any]:
    """Return the arguments of the address that narrow the list of runs."""
    return {name: value for name in ("outcome", "q") if (value := request.args.get(name))}


def listed_runs(offset: int, limit: int) -> browse.RunPage:
    """List some of the runs that the address asks for."""
    chosen, store = run_filter(), library().store
    outcome = chosen.get("outcome")
    if outcome == "next" and "q" not in chosen:
        return browse.summarise_runs(store, next_to_label(store, ROWS_PER_PAGE), offset, limit)
    outcome = "unknown" if outcome == "next" else outcome  # a search covers all of them
    return browse.list_runs(store, offset, limit, outcome=outcome, text=chosen.get("q", ""))


@blueprint.get("/runs")
def runs() -> str:
    start = max(number("page", 1) - 1, 0) * ROWS_PER_PAGE
    found = listed_runs(start, ROWS_PER_PAGE)
    page = Page(found.total, ROWS_PER_PAGE)
    if page.start != start:
        found = listed_runs(page.start, page.size)
    store = library().store
    with_splits = store.runs(run.id for run in found.runs if run.split)
    return _render(
        "runs.html",
        runs=found.runs,
        labelled=labelled_ids(store),
        sealed={run.id for run in with_splits if _is_sealed(run)},
        page=page,
        run_filter=run_filter(),
    )


@blueprint.get("/runs/<int:at>")
def run_at(at: int) -> Response:
    """Go to the run at a place in the list or, after the last one, to the list."""
    kept: dict[str, Any] = request.args.to_dict(flat=False)
    kept = {name: kept[name] for name in ("outcome", "q", "labelled") if name in kept}
    if found := listed_runs(min(at, _LARGEST_NUMBER), 1).runs:
        return redirect(url_for(".run", id=found[0].id, at=at, **kept))
    return redirect(url_for(".runs", **kept))


@blueprint.get("/run")
def run() -> str:
    store = library().store
    found = browse.find_run(store, request.args.get("id", ""))
    if _is_sealed(found):
        abort(403, f"The authors of {found.environment} ask that its test runs are not inspected.")
    return _render(
        "run.html",
        run=found,
        labelled=found.id in labelled_ids(store),
        page=Page(len(found.steps), STEPS_PER_PAGE),
        at=number("at") if "at" in request.args else None,
        run_filter=run_filter(),
    )


def _is_sealed(run: Run) -> bool:
    """Say whether a run is from a benchmark's split that may be shown only in totals."""
    known = saved_environment(run.environment)
    return known is not None and run.split in known.sealed


@blueprint.get("/failures")
def failures() -> str:
    found = library().cached(group_failures)
    page = Page(len(found.groups), CARDS_PER_PAGE)
    groups = found.groups[page.start : page.stop]
    return _render("failures.html", found=found, groups=groups, page=page)


@blueprint.get("/results")
def results() -> str:
    store = library().store
    calibrations = [
        (each, _caveat(each.environment), calibration_charts(each))
        for each in pack_library(store, embedder=None).prescriptions
    ]
    dosed = dosed_runs(store.database)
    comparisons = [
        (live, live_sentence(live), live_charts(live))
        for live in reversed([*compare_live(dosed), *compare_trials(dosed)])
    ]
    return _render("results.html", calibrations=calibrations, comparisons=comparisons)


def _caveat(environment: str) -> str:
    known = saved_environment(environment)
    return known.label if known else ""


# What the templates use


@dataclass(frozen=True, slots=True)
class Notice:
    """What the last action did, and the address that undoes it, if there is one."""

    text: str
    undo_url: str = ""
    undo_label: str = "Undo"


def _notice() -> Notice | None:
    """The address holds only numbers and ids. The words come from the library."""
    store = library().store
    if ids := request.args.getlist("labelled"):
        return _label_notice(store, ids)
    if "before" not in request.args:
        return None
    before, after = number("before"), number("after")
    causes = [each.cause for each in reversed(store.log()) if before < each.version <= after]
    if not causes:
        return Notice("Nothing changed.")
    undo = url_for("actions.rollback", to=before, latest=after) if after == store.version else ""
    return Notice(f"Saved as version {after}: {'; '.join(causes)}", undo)


def _label_notice(store: Store, ids: list[str]) -> Notice:
    labelled = list(store.runs(sorted(labelled_ids(store).intersection(ids))))
    if not labelled:
        return Notice(f"Removed the label from {counted(len(ids), 'run')}.")
    outcome = "passed" if labelled[0].success else "failed"
    undo = url_for("actions.label", label_as="none", id=[run.id for run in labelled])
    return Notice(f"Labelled {counted(len(labelled), 'run')} as {outcome}.", undo, "Remove label")


def _step_url(run_id: str, position: int) -> str:
    page = position // STEPS_PER_PAGE + 1
    anchor = f"step-{position}"
    return url_for("pages.run", id=run_id, page=page if page > 1 else None, _anchor=anchor)


@blueprint.app_template_filter()
def json_text(value: object) -> str:
    """Write a value as JSON for a person to read. The template escapes it."""
    return json.dumps(value, ensure_ascii=False, default=str)


@blueprint.app_template_filter()
def call_text(step: Step) -> str:
    """Write a call with its arguments. Code and other text of several lines keep their lines."""
    arguments = (
        f"{name}=\n{value}\n"
        if isinstance(value, str) and "\n" in value
        else f"{name}={json_text(value)}"
        for name, value in step.arguments.items()
    )
    return f"{step.tool}({', '.join(arguments)})"
