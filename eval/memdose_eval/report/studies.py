"""The report's sections: each calibration, its confirmation, and episodes that have no verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from memdose_distill.episode import Episode
from memdose_dosing.prescription import Prescription
from memdose_eval.report.figures import Arms, Json, Row, make_row, measure, shared_tasks
from memdose_eval.report.sealed import is_sealed
from memdose_eval.report.series import Series, borrowed, dose_rank, is_dose, sort_into_series


@dataclass(frozen=True, slots=True, kw_only=True)
class Study:
    kind: str
    """`calibration`, `confirmation` or `episodes`."""
    model: str
    environment: str
    split: str
    agent: str
    versions: Sequence[int]
    rows: Sequence[Row]
    baseline: str = "none"
    chosen: str = ""
    episodes: int
    errors: int = 0
    sealed: bool
    same_tasks: bool = True
    """Whether all the rows' summaries cover the same tasks."""
    earlier: bool = False
    """The agent, or its tasks, have changed since."""
    mined: int = 0
    """Scenarios that were run with guidelines, and that the guidelines were mined from."""
    uses: int = 0
    """How often the test split has been used to confirm a dose for this model."""


def gather_studies(
    prescriptions: Sequence[Prescription], episodes: Sequence[Episode], mined: set[tuple[str, str]]
) -> list[Study]:
    by_key = {episode.key: episode for episode in episodes if not episode.error}
    studies, claimed = [], set()
    for prescription in prescriptions:
        evidence = prescription.evidence
        for build, record in (
            (_calibration, evidence),
            (_confirmation, evidence.get("confirmation")),
        ):
            if record and record.get("doses"):
                arms = _arms(record, by_key)
                claimed |= {episode.key for arm in arms.values() for episode in arm}
                studies.append(build(prescription, record, arms))

    seen, served = set(), [*episodes, *borrowed(prescriptions, episodes)]
    for series in sort_into_series(episode for episode in served if is_dose(episode.dose)):
        first = series.episodes[0]
        setting = first.model, first.environment, first.agent, first.split
        scored = {episode.key for episode in series.episodes if not episode.error}
        if not scored or scored - claimed:
            studies.append(replace(_unjudged(series, mined), earlier=setting in seen))
        seen.add(setting)
    return studies


def _arms(record: Json, by_key: Mapping[str, Episode]) -> Arms:
    """By the record's own keys: two doses that showed the same text share their episodes."""
    keys = record.get("episode_keys", {})
    return {
        dose: [by_key[key] for key in keys.get(dose, ()) if key in by_key]
        for dose in sorted(record["doses"], key=dose_rank)
    }


def _calibration(prescription: Prescription, evidence: Json, arms: Arms) -> Study:
    shared, baseline = shared_tasks(arms), evidence["baseline"]
    rows = []
    for dose, episodes in arms.items():
        result = evidence["doses"][dose]
        remark = "dropped early" if result["dropped"] else ""
        if result["same_as"]:
            remark = f"same text as {result['same_as']}"
        summary, versus = result["shared"], result["versus"]
        rows.append(make_row(dose, summary, versus, episodes, arms[baseline], shared, remark))
    study = _judged("calibration", prescription, evidence, arms, rows)
    return replace(study, baseline=baseline, chosen=prescription.dose)


def _confirmation(prescription: Prescription, record: Json, arms: Arms) -> Study:
    rows = [
        make_row(
            dose,
            record["doses"][dose],
            None if dose == "none" else record["versus"],
            episodes,
            arms.get("none", ()),
            None,
        )
        for dose, episodes in arms.items()
    ]
    study = _judged("confirmation", prescription, record, arms, rows)
    return replace(study, uses=record["uses"], same_tasks=_same_tasks(arms))


def _judged(
    kind: str, prescription: Prescription, record: Json, arms: Arms, rows: list[Row]
) -> Study:
    episodes = [episode for arm in arms.values() for episode in arm]
    return Study(
        kind=kind,
        model=prescription.model,
        environment=prescription.environment,
        split=record["split"],
        agent=episodes[0].agent if episodes else "",
        versions=[prescription.library_version],
        rows=rows,
        episodes=record["episodes"],
        errors=record.get("errors", 0),
        sealed=any(map(is_sealed, episodes)),
    )


def _unjudged(series: Series, mined: set[tuple[str, str]]) -> Study:
    arms, first = series.arms(), series.episodes[0]
    summaries, comparisons = measure(arms)
    dosed = {(e.environment, e.scenario) for e in series.episodes if e.delivered}
    return Study(
        kind="episodes",
        model=first.model,
        environment=first.environment,
        split=first.split,
        agent=first.agent,
        versions=sorted({e.library_version for e in series.episodes if e.dose != "none"}),
        rows=[
            make_row(name, summaries[name], comparisons.get(name), arm, arms.get("none", ()), None)
            for name, arm in arms.items()
        ],
        episodes=len({episode.key for arm in arms.values() for episode in arm}),
        errors=sum(bool(episode.error) for episode in series.episodes),
        sealed=is_sealed(first),
        same_tasks=_same_tasks(arms),
        mined=sum((where, name) in mined or ("", name) in mined for where, name in dosed),
    )


def _same_tasks(arms: Arms) -> bool:
    return len({frozenset(episode.task_id for episode in arm) for arm in arms.values()}) <= 1
