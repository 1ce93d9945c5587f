"""Sorts episodes into sets that can be compared: one model, agent, environment and split."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from memdose_distill.episode import Episode
from memdose_dosing.dose import Dose
from memdose_dosing.errors import InputError
from memdose_dosing.prescription import Prescription

_ORDER = ("none", "curated", "full")


@dataclass(slots=True)
class Series:
    episodes: list[Episode] = field(default_factory=list)
    fingerprints: dict[str, str] = field(default_factory=dict)
    """By task id."""

    def arms(self) -> dict[str, list[Episode]]:
        """By dose. One that was run with different guidelines gets an arm for each set of them."""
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


def sort_into_series(episodes: Iterable[Episode]) -> list[Series]:
    """An edit to the agent changes its tasks' fingerprints, and so starts another series."""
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


def borrowed(prescriptions: Sequence[Prescription], episodes: Sequence[Episode]) -> list[Episode]:
    """Episodes that a calibration also counted for another dose, each under that dose's name.

    Without them, a dose would seem to have run only where it showed something of its own.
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
    """An ablation's arms are saved as episodes too, under names that are not doses."""
    try:
        Dose.parse(name)
    except InputError:
        return False
    return True


def dose_rank(name: str) -> tuple[int, int, int]:
    """Smallest first, so that a ladder of sizes reads as a dose-response curve."""
    dose = Dose.parse(name)
    return _ORDER.index(dose.kind), dose.core, dose.top


def _label(name: tuple[str, int, int], names: list[tuple[str, int, int]]) -> str:
    dose, version, repeat = name
    if sum(other[0] == dose for other in names) == 1:
        return dose
    return f"{dose} (version {version}{f', selection {repeat + 1}' if repeat else ''})"
