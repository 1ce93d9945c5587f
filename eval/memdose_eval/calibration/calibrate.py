"""Calibrate one model: run the rule's rounds as episodes, and record the prescription."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from distill.episode import Episode
from distill.gateway.errors import JobStopped
from distill.library.store import Store
from dosing.packs.pack import Pack
from dosing.prescription import Prescription
from dosing.rule.results import Verdict
from dosing.rule.rounds import Rounds
from dosing.rule.scoreboard import Request
from dosing.rule.settings import Rule
from dosing.rule.verdict import reach_verdict
from dosing.task import Task
from memdose_eval.calibration.confirmation import Confirmation, Unconfirmed, confirm, split_of
from memdose_eval.calibration.guards import clear
from memdose_eval.calibration.plan import Dosing, Plan
from memdose_eval.calibration.wording import sentence
from memdose_eval.episodes.runner import Runner

_MOST_LOST = 0.25
"""The share of scenarios that may be lost to errors before the calibration stops."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Calibration:
    model: str
    environment: str
    split: str
    library_version: int
    verdict: Verdict | None
    """`None` when the work stopped before one round was finished."""
    episodes: int
    """All that were scored, those of an unfinished round included."""
    episode_keys: Mapping[str, Sequence[str]]
    """Of the episodes behind the verdict, for each dose."""
    errors: Sequence[Episode] = ()
    incomplete: str = ""
    """Why the work did not finish, and what to do; empty when it did."""
    contaminated: bool = False
    notes: Sequence[str] = ()
    confirmation: Confirmation | None = None
    prescription: Prescription | None = None
    """What was recorded. An unfinished calibration does not replace a finished one."""

    def evidence(self) -> dict[str, Any]:
        facts = {
            "split": self.split,
            "sentence": sentence(self.verdict) if self.verdict else "Too few episodes to tell.",
            "notes": self.notes,
            "errors": len(self.errors),
            "complete": not self.incomplete,
            "episode_keys": self.episode_keys,
            "confirmation": asdict(self.confirmation) if self.confirmation else None,
        }
        return dict(json.loads(json.dumps((asdict(self.verdict) if self.verdict else {}) | facts)))


def calibrate_model(
    runner: Runner, store: Store, pack: Pack, tasks: Sequence[Task], plan: Plan | None = None
) -> Calibration:
    """Guards raise `InputError`. A budget or an outage gives a result marked `incomplete`."""
    plan = plan or Plan()
    version = store.version
    cleared = clear(runner, store, pack, tasks, plan)
    work = _Work(runner, cleared.dosing)
    rounds = work.finish(tasks, plan.rule)
    verdict = reach_verdict(rounds) if rounds.done else None
    if verdict and work.errors:
        # What breaks the machinery may be what a dose does badly, so the rest proves nothing.
        verdict = replace(verdict, conclusive=False, gain_proven=False, ended="stopped")
    result = Calibration(
        model=runner.model,
        environment=runner.environment.name,
        split=split_of(tasks),
        library_version=version,
        verdict=verdict,
        episodes=len(work.scored),
        episode_keys=work.keys(rounds),
        errors=work.errors,
        incomplete=work.stopped or work.losses(),
        contaminated=bool(cleared.overlap),
        notes=_notes(runner, tasks, plan, verdict, cleared.overlap),
    )
    if verdict is None:
        return result
    if plan.confirm_on and verdict.dose != "none" and not result.incomplete:
        _record(store, pack, plan, result, verdict)  # in case the confirmation is interrupted
        try:
            confirmed = confirm(
                runner, cleared.dosing, plan.confirm_on, verdict.dose, verdict.metric
            )
        except (JobStopped, Unconfirmed) as stop:
            return replace(_record(store, pack, plan, result, verdict), incomplete=str(stop))
        result = replace(result, confirmation=confirmed)
    return _record(store, pack, plan, result, verdict)


@dataclass
class _Work:
    runner: Runner
    dosing: Dosing
    scored: dict[tuple[str, object, int], Episode] = field(default_factory=dict)
    errors: list[Episode] = field(default_factory=list)
    stopped: str = ""

    def finish(self, tasks: Sequence[Task], rule: Rule) -> Rounds:
        """A scenario with a failed episode is left out for every dose, and the rule starts over.

        That is free, since what was run is saved, and one broken task cannot block the rest.
        """
        scenarios = {task.scenario for task in tasks}
        rounds = self.dosing.rounds(tasks, rule)
        while not self._play(rounds) and not self.stopped:
            lost = {episode.scenario for episode in self.errors}
            if lost == scenarios or len(lost) > max(1, _MOST_LOST * len(scenarios)):
                break
            rounds = self.dosing.rounds([t for t in tasks if t.scenario not in lost], rule)
        return rounds

    def keys(self, rounds: Rounds) -> dict[str, list[str]]:
        return {
            dose: [
                self.scored[self._key(Request(task, twin, trial))].key
                for task in rounds.tasks
                for trial in range(len(rounds.scoreboard.arms[twin].get(task.id, ())))
            ]
            for dose, twin in rounds.twins.items()
        }

    def losses(self) -> str:
        if not self.errors:
            return ""
        first = self.errors[0]
        return (
            f"Episodes ended in errors ({len(self.errors)}), and their scenarios were left out. "
            f"The first, {first.task_id} with {first.dose}: {first.error.rstrip('.')}. Run the "
            "same command again to retry them."
        )

    def _play(self, rounds: Rounds) -> bool:
        while requests := rounds.ask():
            jobs = [self.dosing.job(request) for request in requests]
            label = f"{self.runner.model}, round {rounds.done + 1} ({', '.join(rounds.active)})"
            episodes: Sequence[Episode | None]
            try:
                episodes = self.runner.run(jobs, any_dose=self.dosing.share, label=label)
            except JobStopped as stop:
                self.stopped = str(stop)
                episodes = [self.runner.saved(job, any_dose=self.dosing.share) for job in jobs]
            outcomes = []
            for request, episode in zip(requests, episodes, strict=True):
                if episode and episode.error:
                    self.errors.append(episode)
                elif episode:
                    self.scored[self._key(request)] = episode
                    outcomes.append(episode.outcome())
            if self.stopped or len(outcomes) < len(requests):
                return False
            rounds.tell(requests, outcomes)
        return True

    def _key(self, request: Request) -> tuple[str, object, int]:
        return request.task.id, self.dosing.shown(request.task, request.dose), request.trial


def _notes(
    runner: Runner, tasks: Sequence[Task], plan: Plan, verdict: Verdict | None, overlap: list[str]
) -> list[str]:
    notes = [runner.label] if runner.label else []
    if overlap:
        notes.append(
            f"Contaminated: the guidelines were mined from {len(overlap)} of these scenarios, so "
            "the gains are likely to be overstated."
        )
    if any("test" in task.split.lower() for task in tasks):
        notes.append("The dose was chosen on test tasks, so they are no longer an unbiased test.")
    if verdict is None:
        return notes
    notes += [
        f"{name} showed the same text as {result.same_as} on every task, and was not run again."
        for name, result in verdict.doses.items()
        if result.same_as
    ]
    if verdict.deterministic:
        notes.append("Repeats came out identical. They are no new evidence, so no more were run.")
    if any(result.versus and not result.versus.cost_unit for result in verdict.doses.values()):
        notes.append("Not every episode reported its tokens, so a smaller dose counts as cheaper.")
    if plan.confirm_on and verdict.dose == "none":
        notes.append("With none chosen there is nothing to confirm. The test split was not used.")
    return notes


def _record(
    store: Store, pack: Pack, plan: Plan, result: Calibration, verdict: Verdict
) -> Calibration:
    evidence = result.evidence()
    earlier = next((p for p in store.prescriptions() if p.model == result.model), None)
    if earlier and earlier.guidelines_digest == pack.fingerprint:
        if result.incomplete and earlier.evidence.get("complete", True):
            return result
        if (earlier.dose, earlier.environment) == (verdict.dose, result.environment):
            evidence["confirmation"] = evidence["confirmation"] or earlier.evidence.get(
                "confirmation"
            )
    prescription = Prescription(
        model=result.model,
        dose=verdict.dose,
        environment=result.environment,
        library_version=result.library_version,
        guidelines_digest=pack.fingerprint,
        scope=plan.scope,
        pattern=verdict.pattern,
        conclusive=verdict.conclusive,
        gain_proven=verdict.gain_proven,
        contaminated=result.contaminated,
        episodes=verdict.episodes,
        evidence=evidence,
    )
    if prescription != earlier:
        store.save_prescription(prescription)
    return replace(result, prescription=prescription)
