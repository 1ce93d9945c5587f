"""Sort episodes into the report's sections: calibrations, confirmations and other episodes."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from memdose_distill.records import Episode
from memdose_dosing.dose import Dose
from memdose_dosing.errors import InputError
from memdose_dosing.records import Prescription
from memdose_eval.report.figures import (
    Arms,
    Json,
    Row,
    is_sealed,
    make_row,
    shared_tasks,
    summarise_and_compare,
)

_KINDS_BY_SIZE = ("none", "curated", "full")


@dataclass(slots=True)
class Series:
    """Episodes that can be compared: they have one model, agent, environment and split."""

    episodes: list[Episode] = field(default_factory=list)
    fingerprints: dict[str, str] = field(default_factory=dict)
    """By task id."""

    def arms(self) -> dict[str, list[Episode]]:
        """Group the episodes by dose. Each set of guidelines that a dose had is its own arm."""
        found: dict[tuple[str, int, int], list[Episode]] = defaultdict(list)
        repeats: dict[tuple[str, int, str, int], int] = defaultdict(int)
        for episode in self.episodes:
            if episode.error:
                continue
            # `none` shows no guidelines, so the library's version does not bear on it.
            version = 0 if episode.dose == "none" else episode.library_version
            slot = episode.dose, version, episode.task_id, episode.trial
            found[episode.dose, version, repeats[slot]].append(episode)
            repeats[slot] += 1  # a second one was shown other text: another scope, or pack
        names = sorted(found, key=lambda name: (dose_rank(name[0]), name[1:]))
        return {_label(name, names): found[name] for name in names}


@dataclass(frozen=True, slots=True, kw_only=True)
class Section:
    """One comparison of doses, for one model on one set of tasks."""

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


def gather_sections(
    prescriptions: Sequence[Prescription], episodes: Sequence[Episode], mined: set[tuple[str, str]]
) -> list[Section]:
    """Make a section for each calibration and confirmation, and for the other episodes.

    Args:
        prescriptions: The recorded calibrations.
        episodes: All saved episodes.
        mined: The environment and name of each scenario that was mined.
    """
    by_key = {episode.key: episode for episode in episodes if not episode.error}
    sections, claimed = [], set()
    for prescription in prescriptions:
        evidence = prescription.evidence
        for build, record in (
            (_calibration, evidence),
            (_confirmation, evidence.get("confirmation")),
        ):
            if record and record.get("doses"):
                arms = _arms(record, by_key)
                claimed |= {episode.key for arm in arms.values() for episode in arm}
                sections.append(build(prescription, record, arms))

    seen, served = set(), [*episodes, *shared_episodes(prescriptions, episodes)]
    for series in sort_into_series(episode for episode in served if is_dose(episode.dose)):
        first = series.episodes[0]
        setting = first.model, first.environment, first.agent, first.split
        scored = {episode.key for episode in series.episodes if not episode.error}
        if not scored or scored - claimed:
            sections.append(replace(_without_verdict(series, mined), earlier=setting in seen))
        seen.add(setting)
    return sections


def _arms(record: Json, by_key: Mapping[str, Episode]) -> Arms:
    """Group episodes by the record's own keys, since two doses may share an episode."""
    keys = record.get("episode_keys", {})
    return {
        dose: [by_key[key] for key in keys.get(dose, ()) if key in by_key]
        for dose in sorted(record["doses"], key=dose_rank)
    }


def _calibration(prescription: Prescription, evidence: Json, arms: Arms) -> Section:
    shared, baseline = shared_tasks(arms), evidence["baseline"]
    rows = []
    for dose, episodes in arms.items():
        result = evidence["doses"][dose]
        remark = "dropped early" if result["dropped"] else ""
        if result["same_as"]:
            remark = f"same text as {result['same_as']}"
        summary, versus = result["shared"], result["versus"]
        rows.append(make_row(dose, summary, versus, episodes, arms[baseline], shared, remark))
    section = _with_verdict("calibration", prescription, evidence, arms, rows)
    return replace(section, baseline=baseline, chosen=prescription.dose)


def _confirmation(prescription: Prescription, record: Json, arms: Arms) -> Section:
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
    section = _with_verdict("confirmation", prescription, record, arms, rows)
    return replace(section, uses=record["uses"], same_tasks=_same_tasks(arms))


def _with_verdict(
    kind: str, prescription: Prescription, record: Json, arms: Arms, rows: list[Row]
) -> Section:
    episodes = [episode for arm in arms.values() for episode in arm]
    return Section(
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


def _without_verdict(series: Series, mined: set[tuple[str, str]]) -> Section:
    arms, first = series.arms(), series.episodes[0]
    summaries, comparisons = summarise_and_compare(arms)
    dosed = {(e.environment, e.scenario) for e in series.episodes if e.delivered}
    return Section(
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


# Sorting episodes that have no verdict


def sort_into_series(episodes: Iterable[Episode]) -> list[Series]:
    """Sort episodes into series. An edit to the agent changes fingerprints, and starts another."""
    groups: dict[tuple[str, str, str, str], list[Series]] = defaultdict(list)
    for episode in episodes:
        group = groups[episode.model, episode.environment, episode.agent, episode.split]
        task, fingerprint = episode.task_id, episode.fingerprint
        home = next((s for s in group if s.fingerprints.get(task) == fingerprint), None)
        if home is None:
            if not group or task in group[-1].fingerprints:
                group.append(Series())
            home = group[-1]
        home.fingerprints[task] = fingerprint
        home.episodes.append(episode)
    return [series for key in sorted(groups) for series in reversed(groups[key])]


def shared_episodes(
    prescriptions: Sequence[Prescription], episodes: Sequence[Episode]
) -> list[Episode]:
    """Copy each episode that a calibration also counted for another dose, under that dose's name.

    Without the copies, a dose would seem to have run only where it showed something of its own.
    """
    by_key = {episode.key: episode for episode in episodes}
    own = {(episode.input_key, episode.dose) for episode in episodes if not episode.error}
    found = {
        (key, dose): replace(by_key[key], dose=dose, library_version=prescription.library_version)
        for prescription in prescriptions
        for record in (prescription.evidence, prescription.evidence.get("confirmation") or {})
        for dose, keys in record.get("episode_keys", {}).items()
        for key in keys
        if key in by_key and (by_key[key].input_key, dose) not in own
    }
    return list(found.values())


def is_dose(name: str) -> bool:
    """Tell the name of a dose from that of an ablation's arm, whose episodes are saved too."""
    try:
        Dose.parse(name)
    except InputError:
        return False
    return True


def dose_rank(name: str) -> tuple[int, int, int, bool]:
    """Return a key that sorts doses from the smallest."""
    dose = Dose.parse(name)
    return _KINDS_BY_SIZE.index(dose.kind), dose.core, dose.top, bool(dose.checks)


def _label(name: tuple[str, int, int], names: list[tuple[str, int, int]]) -> str:
    dose, version, repeat = name
    if sum(other[0] == dose for other in names) == 1:
        return dose
    return f"{dose} (version {version}{f', selection {repeat + 1}' if repeat else ''})"
