"""Calibrate a model: choose its dose on held-out tasks, and record that as its prescription."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from memdose_distill.library.packing import pack_library
from memdose_distill.library.store import Store
from memdose_distill.llm.budget import Budget
from memdose_distill.llm.errors import JobStopped
from memdose_distill.llm.settings import ModelSettings
from memdose_distill.progress import Progress
from memdose_distill.records import Episode
from memdose_dosing.calibration.results import Verdict
from memdose_dosing.calibration.rounds import Rounds
from memdose_dosing.calibration.schedule import make_schedule
from memdose_dosing.calibration.settings import check_tasks
from memdose_dosing.calibration.verdict import reach_verdict
from memdose_dosing.dose import Dose
from memdose_dosing.errors import InputError
from memdose_dosing.pack import Pack, examples_digest
from memdose_dosing.records import Prescription, Task
from memdose_eval.environments.registry import open_runner
from memdose_eval.episodes.jobs import Job
from memdose_eval.episodes.protocol import EnvironmentOptions
from memdose_eval.episodes.runner import Runner
from memdose_eval.experiments.confirm import Confirmation, ConfirmationFailed, confirm, split_of
from memdose_eval.experiments.guards import (
    check_guidelines,
    check_tunable,
    examples,
    is_test,
    mined_among,
)
from memdose_eval.experiments.plan import (
    CHECK_DOSES,
    DoseJobs,
    Form,
    Plan,
    agent_runs_checks,
    with_checks,
    with_examples,
)
from memdose_eval.experiments.round_runner import RoundRunner
from memdose_eval.experiments.sentences import form_sentence, sentence


@dataclass(frozen=True, slots=True, kw_only=True)
class Calibration:
    """The result of calibrating one model."""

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
    forms: Mapping[str, Form] = field(default_factory=dict)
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
        """Return the figures that are stored with the prescription, as plain JSON."""
        facts = {
            "split": self.split,
            "sentence": sentence(self.verdict) if self.verdict else "Too few episodes to tell.",
            "forms": dict(self.forms),
            "form_sentence": form_sentence(self.verdict, self.forms) if self.verdict else "",
            "model_args": dict(self.model_args),
            "notes": self.notes,
            "errors": len(self.errors),
            "complete": not self.incomplete,
            "episode_keys": self.episode_keys,
            "confirmation": asdict(self.confirmation) if self.confirmation else None,
        }
        return dict(json.loads(json.dumps((asdict(self.verdict) if self.verdict else {}) | facts)))


@dataclass(frozen=True, slots=True)
class Spend:
    """The size of the episodes that are not saved yet. `None` means unknown."""

    episodes: int
    tokens: int | None
    cost: float | None


@dataclass(frozen=True, slots=True)
class Estimate:
    """The least and the most that a calibration could cost."""

    at_least: Spend
    """The first round; with `grid`, all of it."""
    at_most: Spend
    """Every dose on every task, and a confirmation of the largest."""


def calibrate_model(
    runner: Runner, store: Store, pack: Pack, tasks: Sequence[Task], plan: Plan | None = None
) -> Calibration:
    """Choose a dose for the runner's model, and record it in the library.

    Args:
        runner: Runs the episodes.
        store: The library.
        pack: The guidelines to measure.
        tasks: Held-out tasks to choose on.
        plan: The doses, and the other options.

    Returns:
        The result. If the budget or an outage stopped the work, it is marked `incomplete`.

    Raises:
        InputError: The calibration could not be run or trusted. Nothing has been spent.
    """
    plan = plan or Plan()
    version = store.version
    plan = with_examples(plan, pack, runner.model, tasks)
    dose_jobs, overlap = _prepare(runner, store, pack, tasks, plan)
    plan, dose_jobs, check_notes = _settle_checks(runner, pack, tasks, plan, dose_jobs, run=True)
    work = RoundRunner(runner, dose_jobs)
    rounds = work.run(tasks, plan.rule)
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
        incomplete=work.stopped or work.describe_errors(),
        contaminated=bool(overlap),
        notes=[
            *_notes(runner, tasks, plan, verdict, overlap),
            *check_notes,
            *_crash_notes(episodes),
        ],
        forms={dose: dose_jobs.forms[dose] for dose in plan.rule.doses},
    )
    if verdict is None:
        return result
    if plan.confirm_on and verdict.dose != "none" and not result.incomplete:
        _record(store, pack, plan, result, verdict)  # in case the confirmation is interrupted
        try:
            confirmed = confirm(runner, dose_jobs, plan.confirm_on, verdict.dose, verdict.metric)
        except (JobStopped, ConfirmationFailed) as stop:
            return replace(_record(store, pack, plan, result, verdict), incomplete=str(stop))
        result = replace(result, confirmation=confirmed)
    return _record(store, pack, plan, result, verdict)


def _prepare(
    runner: Runner, store: Store, pack: Pack, tasks: Sequence[Task], plan: Plan
) -> tuple[DoseJobs, list[str]]:
    """Check that the calibration can be run and trusted. Return its jobs and mined scenarios."""
    check_tasks(tasks)
    check_tunable(runner.environment, tasks)
    if not plan.allow_empty:
        check_guidelines(pack, plan.scope)
    if len(plan.rule.doses) < 2:
        raise InputError("One dose leaves nothing to choose. Name another with --dose.")
    if shared := {t.scenario for t in tasks} & {t.scenario for t in plan.confirm_on}:
        raise InputError(
            f"--confirm needs test scenarios that the calibration does not use, and these are in "
            f"both: {examples(sorted(shared))}. Calibrate on another split."
        )
    every = [*tasks, *plan.confirm_on]
    check_tasks(every)
    overlap = mined_among(store, runner.environment.name, every)
    if overlap and not plan.allow_overlap:
        raise InputError(
            f"The guidelines were mined from {len(overlap)} of the scenarios to be measured "
            f"({examples(overlap)}), which would overstate their gain. Use held-out tasks, or pass "
            "--allow-overlap to go on with the prescription marked as contaminated."
        )
    dose_jobs = DoseJobs(pack, runner.model, every, plan)
    runner.check(dose_jobs.jobs(every, plan.rule.doses))
    return dose_jobs, overlap


def _settle_checks(
    runner: Runner, pack: Pack, tasks: Sequence[Task], plan: Plan, dose_jobs: DoseJobs, run: bool
) -> tuple[Plan, DoseJobs, list[str]]:
    """Add the doses with checks if they can be measured, and otherwise a note that says why not.

    With `run`, one episode may be run to find out whether the agent runs checks.
    """
    adding = plan.try_forms and bool(pack.resolve(runner.model, CHECK_DOSES[0]).checked)
    if not adding and not any("checks" in form for form in dose_jobs.forms.values()):
        return plan, dose_jobs, []
    # The first task of the first round, so that its episode is one that the rounds need anyway.
    in_order = [task for row in make_schedule(tasks, plan.rule).rows for task in row]
    try:
        runs = agent_runs_checks(runner, pack, in_order, run)
    except JobStopped:  # the rounds will stop for the same reason, and report it
        runs = True
    every = [*tasks, *plan.confirm_on]
    if runs or (runs is None and not run):
        plan = with_checks(plan) if adding else plan
        return plan, DoseJobs(pack, runner.model, every, plan) if adding else dose_jobs, []
    why = "does not use the request's `check` before its calls and its final reply"
    if runs is None:
        why = "failed in an episode that offered them"
    elif runner.environment.runs_checks is False:
        why = "cannot hold a call here"
    if named := [dose for dose in plan.rule.doses if Dose.parse(dose).checks]:
        raise InputError(f"The dose {named[0]} has checks, and {runner.environment.agent} {why}.")
    note = f"The pack has checks, which were not measured: {runner.environment.agent} {why}."
    return plan, DoseJobs(pack, runner.model, every, plan, checks=False), [note]


def _verdict(work: RoundRunner, rounds: Rounds, grid_episodes: int) -> Verdict:
    verdict, episodes = reach_verdict(rounds), work.episodes(rounds)
    doses = {
        dose: replace(result, crashes=sum(episode.charged for episode in episodes[dose]))
        for dose, result in verdict.doses.items()
    }
    verdict = replace(verdict, doses=doses, episodes=len(work.scored), grid_episodes=grid_episodes)
    if not work.errors:
        return verdict
    # The lost episodes may be just those that a dose does badly, so the rest prove nothing.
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
        notes.append(
            "No guidelines were chosen, so there was nothing to confirm on the test split."
        )
    return notes


def _crash_notes(episodes: Mapping[str, Sequence[Episode]]) -> list[str]:
    return [
        f"{dose} crashed or timed out on {len(crashed)} of {len(own)} episodes, on tasks that run "
        "to their end without guidelines. They count as failures. "
        f"The first, {crashed[0].task_id}: {crashed[0].crash}"
        for dose, own in episodes.items()
        if (crashed := [episode for episode in own if episode.charged])
    ]


def _record(
    store: Store, pack: Pack, plan: Plan, result: Calibration, verdict: Verdict
) -> Calibration:
    """Save the prescription, unless an unfinished result would replace a finished one."""
    evidence = result.evidence()
    earlier = next((p for p in store.prescriptions() if p.model == result.model), None)
    if earlier and earlier.guidelines_digest == pack.guidelines_digest:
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
        guidelines_digest=pack.guidelines_digest,
        examples_digest=examples_digest(pack.examples) if Dose.parse(verdict.dose).examples else "",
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


# Several models


def calibrate_models(
    setup: EnvironmentOptions,
    models: Sequence[ModelSettings],
    store: Store,
    tasks: Sequence[Task],
    plan: Plan,
    budget: Budget,
    progress: Progress,
    dry_run: bool = False,
) -> Iterator[tuple[Runner, Calibration | Estimate]]:
    """Calibrate several models in turn, on one budget, and yield each result as it is ready.

    With `dry_run`, no episode is run, and each result is an estimate of the cost.
    """
    pack = pack_library(store, plan.scope)
    check_guidelines(pack, plan.scope)
    for later in models[1:]:  # a refusal should come before the first model spends
        with open_runner(setup, later, store) as runner:
            _prepare(runner, store, pack, tasks, plan)
    work = estimate_calibration if dry_run else calibrate_model
    for settings in models:
        with open_runner(setup, settings, store, budget, progress) as runner:
            result = work(runner, store, pack, tasks, replace(plan, model_args=settings.args))
        yield runner, result


# The cost of a calibration, without running it


def estimate_calibration(
    runner: Runner, store: Store, pack: Pack, tasks: Sequence[Task], plan: Plan
) -> Estimate:
    """Estimate the cost of `calibrate_model` with the same arguments, and run nothing."""
    plan = with_examples(plan, pack, runner.model, tasks)
    dose_jobs, _ = _prepare(runner, store, pack, tasks, plan)
    plan, dose_jobs, _ = _settle_checks(runner, pack, tasks, plan, dose_jobs, run=False)
    rounds = dose_jobs.rounds(tasks, plan.rule)
    looks = rounds.schedule.looks
    one_trial = len(rounds.schedule.rows)  # repeats end early where they come out identical
    least, most = (
        [dose_jobs.job(request) for request in rounds.scoreboard.needed(rounds.doses, reach)]
        for reach in (one_trial if plan.rule.grid else looks[0], looks[-1])
    )
    most += dose_jobs.jobs(plan.confirm_on, ["none", rounds.doses[-1]])
    return Estimate(_spend(runner, least, dose_jobs.share), _spend(runner, most, dose_jobs.share))


def _spend(runner: Runner, jobs: Sequence[Job], share: bool) -> Spend:
    new = runner.waiting(jobs, share)
    usage = runner.estimate(jobs, share)
    return Spend(len(new), usage.tokens, usage.cost) if usage else Spend(len(new), None, None)
