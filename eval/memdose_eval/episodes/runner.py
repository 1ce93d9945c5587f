"""Run jobs in an environment, several at once, and save each episode as it finishes."""

import math
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Self

from memdose_distill.library.store import Store
from memdose_distill.llm.errors import ModelError, ProviderDown
from memdose_distill.progress import SILENT, Progress
from memdose_distill.records import Episode, Run, Usage
from memdose_dosing.errors import InputError, MemdoseError
from memdose_dosing.storage import digest
from memdose_eval.episodes import limits
from memdose_eval.episodes.jobs import Job
from memdose_eval.episodes.metrics import known_mean
from memdose_eval.episodes.protocol import (
    Attempt,
    Environment,
    EpisodeError,
    OutageError,
    Request,
    episode_keys,
)
from memdose_eval.episodes.results import parse_result

_RUNS_CHECKS = "agent runs checks"


class TooManyErrors(ProviderDown):
    """So many episodes in a row ended in errors that the runner gave up."""


@dataclass
class _BatchState:
    """What the thread that waits for a batch tells the episodes that are still running."""

    stopped: bool = False
    """The batch is ending early, so a failed episode is not tried again."""
    interrupted: bool = False
    """Workers and servers are being shut down, so a failure is not the episode's fault."""


@dataclass
class Runner:
    """Runs one model's episodes in one environment, and never pays for a saved episode again.

    Several methods take `any_dose`. If it is true, an episode of another dose is accepted too,
    provided that it showed the model exactly the same text.
    """

    environment: Environment
    model: str
    store: Store
    progress: Progress = SILENT
    launched: int = field(default=0, init=False)
    """How many episodes this runner has run. Saved ones are not counted."""
    _any_worked: bool = field(default=False, init=False)
    _has_run_checks: bool = field(default=False, init=False)
    _last_try_worked: bool = field(default=False, init=False)
    _count_lock: threading.Lock = field(default_factory=threading.Lock, init=False)

    @property
    def label(self) -> str:
        """The environment's caveat, to be shown with its scores."""
        return self.environment.label

    def run(self, jobs: Sequence[Job], any_dose: bool = False, label: str = "") -> list[Episode]:
        """Run the jobs that have no saved episode.

        Args:
            jobs: The jobs. Equal ones are run once.
            any_dose: Reuse an episode of another dose that showed the same text.
            label: The name of the progress bar.

        Returns:
            An episode for each job, in order. One whose machinery failed has an `error`.

        Raises:
            JobStopped: The budget ran out, or too many episodes failed. Finished ones are saved.
        """
        waiting = self.waiting(self.environment.in_order(jobs), any_dose)
        self.check(list(waiting.values()))
        if waiting:
            self.progress.start(label or f"{self.model}, episodes", len(waiting))
        new = self._run_batch(waiting)
        return [self.saved(job, any_dose) or new[self._key(job, any_dose)] for job in jobs]

    def check(self, jobs: Sequence[Job]) -> None:
        """Raise `InputError` if any of the jobs cannot run."""
        for job in jobs:
            self.environment.check(job)
            if job.checks and job.checks.required and self.environment.runs_checks is False:
                raise InputError(
                    f"The agent of --env {self.environment.name} cannot hold a call here, so it "
                    f"cannot get the dose {job.selection.dose}. Leave out checks=on."
                )

    def runs_checks(self, checked: Job, unchecked: Job, run: bool = True) -> bool | None:
        """Find out whether the agent tests its calls against checks.

        For a user's own agent that takes one episode, once for each version of the agent. It is
        saved as an episode of whichever job it turns out to be.

        Args:
            checked: A job with checks.
            unchecked: The same job without them.
            run: Whether an episode may be run.

        Returns:
            `None` if it is not known, because the episode failed or was not allowed to run.
        """
        if self.environment.runs_checks is not None:
            return self.environment.runs_checks
        key = digest(_RUNS_CHECKS, self.environment.fingerprint(checked.task))
        known: bool | None = self.store.paid(key)
        if known is None and run:
            try:
                attempt = self._attempt(checked)
            except (EpisodeError, ModelError) as error:
                self.progress.note(f"{checked.task.id}, with checks: {error}")
                return None
            known, job = attempt.ran_checks, checked if attempt.ran_checks else unchecked
            if self.saved(job, any_dose=True) is None:
                self._save(self._new_episode(job), job, attempt)
            self.launched += 1
            self.store.save_paid(key, known, [_RUNS_CHECKS])
        self._has_run_checks |= bool(known)
        return known

    def saved(self, job: Job, any_dose: bool = False) -> Episode | None:
        """Return the job's finished episode at today's prices, or `None` if it has to run."""
        key, input_key = episode_keys(self.environment, self.model, job)
        episode = self.store.episode(key)
        if any_dose and (episode is None or episode.error):
            episode = self.store.episode_by_input(input_key)
        if episode is None or episode.error or (episode.charged and self._has_more_time(episode)):
            return None
        if self.environment.lacks_outputs(job):
            return None
        if episode.usage:
            return replace(episode, usage=self.environment.reprice(episode.usage))
        return episode

    def recorded(self, job: Job) -> Episode | None:
        """Return the job's episode, even if it ended in an error."""
        return self.saved(job) or self.store.episode(self._key(job, any_dose=False))

    def waiting(self, jobs: Sequence[Job], any_dose: bool = False) -> dict[str, Job]:
        """Return the jobs that would have to run, each once, by key."""
        waiting: dict[str, Job] = {}
        for job in jobs:
            if self.saved(job, any_dose) is None:
                waiting.setdefault(self._key(job, any_dose), job)
        return waiting

    def estimate(self, jobs: Sequence[Job], any_dose: bool = False) -> Usage | None:
        """Estimate the usage of the jobs that would have to run.

        It goes by this agent's earlier episodes, or else by the environment's guess. It returns
        `None` if there is neither.
        """
        waiting = self.waiting(jobs, any_dose).values()
        same_agent = self.model, self.environment.name, self.environment.agent
        earlier = [
            e for e in self.store.episodes() if (e.model, e.environment, e.agent) == same_agent
        ]
        overall = _MeanEpisode.of(earlier)
        # A dose changes how an agent works, and a user's agent may not report its calls.
        by_dose = {
            dose: _MeanEpisode.of([e for e in earlier if e.dose == dose])
            for dose in {job.selection.dose for job in waiting}
        }
        total = Usage()
        for job in waiting:
            mean = by_dose[job.selection.dose] or overall
            usage = mean.predict(job, self.environment) if mean else self.environment.estimate(job)
            if usage is None:
                return None
            total += usage
        return total

    def works(self, job: Job) -> bool:
        """Return whether the job can run at this moment. The attempt is paid for, but not saved."""
        try:
            self._attempt(job)
        except (EpisodeError, ModelError):
            return False
        self.store.drop_paid(self._key(job, any_dose=False))
        return True

    def try_again(self, job: Job) -> Episode:
        """Give a job that ended in an error one more try."""
        return self._run_episode(job, _BatchState(), tries=1)

    def _attempt(self, job: Job) -> Attempt:
        request = Request(job, self.model, self._key(job, any_dose=False))
        return parse_result(self.environment.attempt(request), job.selection)

    def _has_more_time(self, episode: Episode) -> bool:
        return (self.environment.timeout or math.inf) > (episode.time_limit or math.inf)

    def _key(self, job: Job, any_dose: bool) -> str:
        key, input_key = episode_keys(self.environment, self.model, job)
        return input_key if any_dose else key

    def _run_batch(self, jobs: dict[str, Job]) -> dict[str, Episode]:
        episodes: dict[str, Episode] = {}
        # These do not count toward giving up. Otherwise broken tasks could block the rest.
        failed_before = {key for key, job in jobs.items() if self.recorded(job)}
        errors, batch = 0, _BatchState()
        pools = self._pools()
        futures = {
            pools[place * len(pools) // len(jobs)].submit(self._run_episode, job, batch): key
            for place, (key, job) in enumerate(jobs.items())
        }
        try:
            for future in as_completed(futures):
                episode = episodes[futures[future]] = future.result()
                self.progress.advance()
                self._any_worked |= not episode.error
                if not episode.error:
                    errors = 0
                elif futures[future] not in failed_before:
                    errors += 1
                limit = (
                    limits.MAX_ERRORS_IN_A_ROW if self._any_worked else limits.MAX_ERRORS_AT_START
                )
                if errors >= limit and len(episodes) < len(jobs):
                    raise TooManyErrors(
                        f"Stopped, because {errors} episodes in a row ended in errors. Run the "
                        f"same command again to go on. The last error: {episode.error}"
                    )
        except Exception:
            batch.stopped = True
            for future in futures:
                future.cancel()
            for pool in pools:
                pool.shutdown()  # running episodes are paid for, so let them save
            raise
        finally:
            batch.interrupted = True  # only an interruption leaves any running here
            for pool in pools:
                pool.shutdown(wait=False, cancel_futures=True)
        return episodes

    def _pools(self) -> list[ThreadPoolExecutor]:
        """Make the thread pools, each of which takes one stretch of the batch.

        A local server's slot remembers only its last prompt. So each slot gets a thread of its own,
        whose jobs are neighbours and have most of their prompt in common.
        """
        threads = self.environment.concurrency
        if self.environment.costs_only_time:
            return [ThreadPoolExecutor(1, "episode") for _ in range(threads)]
        return [ThreadPoolExecutor(threads, "episode")]

    def _run_episode(
        self, job: Job, batch: _BatchState, tries: int = limits.TRIES_PER_EPISODE
    ) -> Episode:
        episode = self._new_episode(job)
        if (earlier := self.store.episode(episode.key)) and not self._has_more_time(earlier):
            episode = replace(
                episode,
                crash=earlier.crash,
                crashed_alone=earlier.crashed_alone,
                time_limit=earlier.time_limit,
            )
        for tries_left in reversed(range(tries)):
            try:
                attempt = self._attempt(job)
            except (EpisodeError, ModelError) as error:
                if batch.interrupted:
                    raise
                episode = self._with_error(episode, error)
                # The LLM client has already retried a `ModelError`.
                retry = tries_left and isinstance(error, EpisodeError) and not batch.stopped
                next_step = "trying again" if retry else "recorded as an error"
                self.progress.note(f"{job.task.id}: {error} ({next_step})")
                if not retry:
                    if isinstance(error, EpisodeError):  # its replies may be what kills the worker
                        self.store.drop_paid(episode.key)
                    break
            else:
                self._last_try_worked = True
                self._require_checks(job, attempt)
                episode = self._save(episode, job, attempt)
                break
        if episode.success is None:
            self.store.save_episode(episode, None)
        with self._count_lock:  # counted here, since a stopped batch collects no more results
            self.launched += 1
        return episode

    def _require_checks(self, job: Job, attempt: Attempt) -> None:
        """Refuse to score a dose with `checks=on` if the agent makes calls and never tests one."""
        if job.checks is None:
            return
        self._has_run_checks |= attempt.ran_checks
        made_no_call = attempt.steps and all(step.kind != "call" for step in attempt.steps)
        if job.checks.required and not (self._has_run_checks or made_no_call):
            raise InputError(
                f"{self.environment.agent} never used the request's `check`, so it did not get the "
                f"dose {job.selection.dose}. Have it do so before each tool call and before its "
                "final reply, or leave out checks=on."
            )

    def _with_error(self, episode: Episode, error: Exception) -> Episode:
        """Record a failed try. It crashed alone if the try before it, of any episode, worked."""
        alone, self._last_try_worked = self._last_try_worked, False
        if isinstance(error, OutageError | ModelError):
            return replace(episode, error=str(error))
        return replace(
            episode,
            error=str(error),
            crash=str(error),
            crashed_alone=episode.crashed_alone or alone,
            time_limit=self.environment.timeout,
        )

    def _new_episode(self, job: Job) -> Episode:
        key, input_key = episode_keys(self.environment, self.model, job)
        return Episode(
            key=key,
            input_key=input_key,
            environment=self.environment.name,
            agent=self.environment.agent,
            fingerprint=self.environment.fingerprint(job.task),
            model=self.model,
            task_id=job.task.id,
            scenario=job.task.scenario,
            split=job.task.split,
            difficulty=job.task.difficulty,
            dose=job.selection.dose,
            trial=job.trial,
            delivered=(*job.selection.core, *job.selection.retrieved),
            dose_tokens=job.selection.tokens,
            library_version=self.store.version,
        )

    def _save(self, new: Episode, job: Job, attempt: Attempt) -> Episode:
        episode = replace(
            new,
            success=attempt.success,
            score=attempt.score,
            steps=sum(step.kind == "call" for step in attempt.steps) if attempt.steps else None,
            usage=attempt.usage,
            delivered=new.delivered if attempt.delivered is None else attempt.delivered,
            error="",
        )
        run = Run(
            id=episode.key,
            task_id=job.task.id,
            scenario=job.task.scenario,
            task=job.task.instruction,
            steps=attempt.steps,
            instructions=attempt.instructions,
            tools=attempt.tools,
            expected=attempt.expected,
            feedback=attempt.feedback,
            success=attempt.success,
            score=attempt.score,
            split=job.task.split,
            model=self.model,
            agent=self.environment.agent,
            environment=self.environment.name,
            tokens=attempt.usage.known_tokens if attempt.usage else None,
            source=f"episode with the dose {episode.dose}",
        )
        self.store.save_episode(episode, run if attempt.steps else None)
        return episode


def raise_for_errors(episodes: Sequence[Episode]) -> None:
    """Raise if any episode ended in an error, for a result that would mislead without it."""
    if errors := [episode.error for episode in episodes if episode.error]:
        raise MemdoseError(
            f"{len(errors)} of {len(episodes)} episodes ended in an error and are not scored. Run "
            f"the same command again to retry only those. The last error: {errors[-1]}"
        )


@dataclass(frozen=True, slots=True)
class _MeanEpisode:
    """The mean usage of earlier episodes, without their dose, which is read again at every call."""

    calls: float
    input: float
    output: float
    cost_per_token: float | None

    @classmethod
    def of(cls, episodes: Sequence[Episode]) -> Self | None:
        used = [(e, e.usage) for e in episodes if e.usage and e.usage.tokens]
        if not used:
            return None
        calls = [max(usage.calls, episode.steps or 1) for episode, usage in used]
        doses = fmean(n * episode.dose_tokens for n, (episode, _) in zip(calls, used, strict=True))
        cost = known_mean([usage.cost for _, usage in used])
        return cls(
            calls=fmean(calls),
            input=max(fmean(usage.input for _, usage in used) - doses, 0),
            output=fmean(usage.output for _, usage in used),
            cost_per_token=None if cost is None else cost / fmean(u.tokens for _, u in used),
        )

    def predict(self, job: Job, environment: Environment) -> Usage:
        """Predict a job's usage. A known price is applied with no cache, which errs high."""
        usage = Usage(
            calls=round(self.calls),
            input=round(self.input + self.calls * job.selection.tokens),
            output=round(self.output),
            cost=None,
            cost_uncached=None,
        )
        usage = environment.reprice(usage)
        if usage.cost is None and self.cost_per_token is not None:
            return replace(usage, cost=self.cost_per_token * usage.tokens)
        return usage
