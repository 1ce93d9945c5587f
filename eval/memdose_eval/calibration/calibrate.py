"""Calibrate one model: run the rule's rounds as episodes, and record the prescription."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from memdose_distill.episode import Episode
from memdose_distill.library.store import Store
from memdose_distill.llm.errors import JobStopped
from memdose_dosing.calibration.results import Verdict
from memdose_dosing.calibration.rounds import Rounds
from memdose_dosing.calibration.verdict import reach_verdict
from memdose_dosing.packs.pack import Pack
from memdose_dosing.prescription import Prescription
from memdose_dosing.task import Task
from memdose_eval.calibration.confirmation import Confirmation, Unconfirmed, confirm, split_of
from memdose_eval.calibration.guards import clear, is_test
from memdose_eval.calibration.plan import Plan
from memdose_eval.calibration.wording import sentence
from memdose_eval.calibration.work import Work
from memdose_eval.episodes.runner import Runner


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
    model_args: Mapping[str, Any] = field(default_factory=dict)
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
            "model_args": dict(self.model_args),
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
    work = Work(runner, cleared.dosing)
    rounds = work.finish(tasks, plan.rule)
    grid_episodes = len(tasks) * len(plan.rule.doses) * plan.rule.trials
    verdict = _verdict(work, rounds, grid_episodes) if rounds.done else None
    episodes = work.episodes(rounds)
    result = Calibration(
        model=runner.model,
        environment=runner.environment.name,
        split=split_of(tasks),
        library_version=version,
        verdict=verdict,
        episodes=len(work.scored),
        episode_keys={dose: [e.key for e in each] for dose, each in episodes.items()},
        model_args=plan.model_args,
        errors=work.errors,
        incomplete=work.stopped or work.losses(),
        contaminated=bool(cleared.overlap),
        notes=[*_notes(runner, tasks, plan, verdict, cleared.overlap), *_crash_notes(episodes)],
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


def _verdict(work: Work, rounds: Rounds, grid_episodes: int) -> Verdict:
    verdict, episodes = reach_verdict(rounds), work.episodes(rounds)
    doses = {
        dose: replace(result, crashes=sum(episode.charged for episode in episodes[dose]))
        for dose, result in verdict.doses.items()
    }
    verdict = replace(verdict, doses=doses, episodes=len(work.scored), grid_episodes=grid_episodes)
    if not work.errors:
        return verdict
    # What breaks the machinery may be what a dose does badly, so the rest proves nothing.
    for dose, result in doses.items():
        if result.versus:
            versus = replace(result.versus, gain_proven=False, harm_proven=False)
            doses[dose] = replace(result, versus=versus)
    return replace(
        verdict,
        doses=doses,
        pattern="undetermined",
        conclusive=False,
        gain_proven=False,
        ended="stopped",
    )


def _notes(
    runner: Runner, tasks: Sequence[Task], plan: Plan, verdict: Verdict | None, overlap: list[str]
) -> list[str]:
    notes = [runner.label] if runner.label else []
    if plan.model_args:
        given = ", ".join(f"{name}={value}" for name, value in plan.model_args.items())
        notes.append(f"Calibrated with {given}.")
    if overlap:
        notes.append(
            f"Contaminated: the guidelines were mined from {len(overlap)} of these scenarios, so "
            "the gains are likely to be overstated."
        )
    if any(map(is_test, tasks)):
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


def _crash_notes(episodes: Mapping[str, Sequence[Episode]]) -> list[str]:
    return [
        f"{dose} crashed or timed out on {len(crashed)} of {len(own)} episodes, on tasks that none "
        f"completes. They count as failures. The first, {crashed[0].task_id}: {crashed[0].crash}"
        for dose, own in episodes.items()
        if (crashed := [episode for episode in own if episode.charged])
    ]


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
