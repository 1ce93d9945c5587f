"""Outcomes for runs that have none: which runs to label, and estimates for the rest.

An estimate is stored in `Run.estimate`, and `Run.success` stays `None`. Only mining reads it.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from memdose_distill.estimates import settings
from memdose_distill.estimates.accuracy import Accuracy, Known, measure
from memdose_distill.estimates.classifier import Classified, Shortfall, classify, shortfall
from memdose_distill.library.runs import put_estimate
from memdose_distill.library.store import IS_CURRENT, WRITE_BATCH, Store
from memdose_distill.progress import SILENT, Progress
from memdose_distill.records import Usage
from memdose_dosing.storage import digest

if TYPE_CHECKING:
    from memdose_distill.estimates.model import ModelEstimator


@dataclass(frozen=True, slots=True)
class _Row:
    """What is needed of a run before its transcript is read."""

    id: str
    digest: str
    environment: str
    agent: str
    scenario: str
    success: bool | None
    estimate: bool | None
    steps: int


@dataclass(frozen=True, slots=True)
class Method:
    """What the classifier, or a model, contributed."""

    estimates: Mapping[str, bool]
    """By run id. It is empty if the test was failed."""
    accuracy: Accuracy | None
    """`None` if there were too few known outcomes to test it on."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Judged:
    """The result of `judge`."""

    runs: Mapping[str, bool | None]
    """Every run with no outcome, and its estimate or `None`."""
    known: int
    """The known outcomes that it could learn from."""
    shortfall: Shortfall
    classifier: Method
    model: Method | None = None
    unlabelled_agents: int = 0
    """Runs that the classifier left alone, as their agent and environment have too few labels."""
    withdrawn: int = 0
    """Runs that had an estimate before, and have none now."""
    usage: Usage = field(default_factory=Usage)
    """What the model spent or, in a dry run, would spend at most."""

    @property
    def accuracy(self) -> float | None:
        """A lower bound on the share of right estimates, if all of them were tested."""
        used = [method for method in (self.classifier, self.model) if method and method.estimates]
        tested = [(len(m.estimates), m.accuracy.stated) for m in used if m.accuracy]
        if not used or len(tested) < len(used):
            return None
        return sum(count * value for count, value in tested) / sum(count for count, _ in tested)


def judge(
    store: Store,
    model: "ModelEstimator | None" = None,
    progress: Progress = SILENT,
    dry_run: bool = False,
) -> Judged:
    """Estimate the outcomes that are missing, in place of all earlier estimates.

    Held-out runs are neither learned from nor estimated. The guidelines change at the next mining.

    Args:
        model: It judges the runs that the classifier leaves open.
        dry_run: Store nothing, and give the model's cost in place of its estimates.
    """
    rows = _rows(store)
    missing = [row for row in rows if row.success is None]
    known, covered = _known_and_covered(rows)
    lacking, found = shortfall(known), Classified()
    if covered and not lacking.labels:
        progress.start("Learning from the known outcomes", 1)
        found = classify(store.runs([*(run.id for run in known), *covered]), known)
        progress.advance()
    judged = Judged(
        runs={row.id: found.estimates.get(row.id) for row in missing},
        known=len(known),
        shortfall=lacking,
        classifier=Method(found.estimates, found.accuracy),
        unlabelled_agents=sum(row.steps > 0 for row in missing) - len(covered),
    )
    left_open = [row.id for row in missing if row.steps and row.id not in found.estimates]
    if model and left_open:
        # It is tested on runs like those that it will get: the ones that the classifier finds hard.
        hard = [run for run in known if run.id not in found.easy][: settings.MAX_RUNS_TO_TEST_MODEL]
        if dry_run:
            ids = [*(run.id for run in hard), *left_open]
            return replace(judged, usage=model.cost(store.runs(ids)))
        before = model.llm.usage
        method = _ask_model(store, model, hard, left_open)
        runs = {**judged.runs, **method.estimates}
        judged = replace(judged, runs=runs, model=method, usage=model.llm.usage.since(before))
    if dry_run:
        return judged
    _save(store, missing, judged.runs)
    withdrawn = sum(row.estimate is not None and judged.runs[row.id] is None for row in missing)
    return replace(judged, withdrawn=withdrawn)


def next_to_label(store: Store, count: int) -> list[str]:
    """Choose the runs with no outcome whose labels would teach most, the best first.

    Evidence and accuracy are both counted by scenario, so scenarios with the fewest known outcomes
    come first, and among those the largest. Runs that `judge` could not decide are not preferred:
    its accuracy is measured on the labels, which therefore have to be like the other runs.
    """
    rows = _rows(store)
    known = Counter((r.environment, r.scenario) for r in rows if r.success is not None)
    waiting = defaultdict(list)
    for row in rows:
        if row.success is None and row.steps:
            waiting[row.environment, row.scenario].append(row.id)
    ranked = sorted(
        (known[scenario] + place, -len(ids), digest(id), id)
        for scenario, ids in waiting.items()
        for place, id in enumerate(ids)
    )
    return [id for *_, id in ranked[:count]]


def _rows(store: Store) -> list[_Row]:
    """List the runs that can be mined, in an order that is shuffled and always the same."""
    found = store.database.rows(
        "SELECT id, digest, json_extract(body, '$.environment'), json_extract(body, '$.agent'),"
        " json_extract(body, '$.scenario'), json_extract(body, '$.success'),"
        " json_extract(body, '$.estimate'), json_array_length(body, '$.steps')"
        f" FROM runs JOIN transcripts USING (id) WHERE {IS_CURRENT} AND NOT held_out AND NOT aside"
    )
    rows = (
        _Row(id, hash, environment, agent, scenario, _flag(success), _flag(estimate), steps)
        for id, hash, environment, agent, scenario, success, estimate, steps in found
    )
    return sorted(rows, key=lambda row: digest(row.id))


def _flag(stored: int | None) -> bool | None:
    return None if stored is None else bool(stored)


def _known_and_covered(rows: Sequence[_Row]) -> tuple[list[Known], list[str]]:
    """Find the known runs to learn from, and the runs to estimate, from the same agents."""
    rows = [row for row in rows if row.steps]
    missing = [row for row in rows if row.success is None]
    agents = {(row.environment, row.agent) for row in missing}
    scored = [r for r in rows if r.success is not None and (r.environment, r.agent) in agents]
    del scored[settings.MAX_KNOWN :]
    counts = Counter((row.environment, row.agent) for row in scored)
    return (
        [Known(row.id, (row.environment, row.scenario), bool(row.success)) for row in scored],
        [r.id for r in missing if counts[r.environment, r.agent] >= settings.MIN_KNOWN_PER_AGENT],
    )


def _ask_model(
    store: Store, model: "ModelEstimator", known: Sequence[Known], wanted: Sequence[str]
) -> Method:
    """Test the model first, so that one which does badly is not paid for the other runs."""
    said = model.estimate(store.runs(run.id for run in known), "Testing the model", len(known))
    answers = [(run, said[run.id]) for run in known if run.id in said]
    if accuracy := measure(answers, known):
        is_usable = accuracy.is_useful
    else:  # With few labels it is taken on trust, unless even those show that it is often wrong.
        right = sum(run.success == answer for run, answer in answers)
        is_usable = len(known) < settings.MIN_KNOWN and right >= settings.MIN_ACCURACY * len(
            answers
        )
    if not is_usable:
        return Method({}, accuracy)
    return Method(model.estimate(store.runs(wanted), "Asking the model", len(wanted)), accuracy)


def _save(store: Store, rows: Sequence[_Row], estimates: Mapping[str, bool | None]) -> None:
    changed = [row for row in rows if row.estimate != estimates[row.id]]
    for start in range(0, len(changed), WRITE_BATCH):
        with store.database.writing() as connection:
            for row in changed[start : start + WRITE_BATCH]:
                put_estimate(connection, row.id, row.digest, estimates[row.id])
