"""Run jobs in an environment, several at once, saving each episode as it finishes."""

import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field, replace

from distill.episode import Episode
from distill.gateway.errors import ModelError, ProviderDown
from distill.library.store import Store
from distill.progress import SILENT, Progress
from distill.run import Run
from distill.usage import Usage
from dosing.errors import MemdoseError
from memdose_eval.episodes.environment import Attempt, EpisodeError, Harness, Job, episode_keys
from memdose_eval.episodes.forecast import History

TRIES = 3
"""For one episode whose machinery fails."""
GIVE_UP_AFTER = 4
"""Episodes lost before any has worked. The fault is then in the set-up, and not in a task."""
GIVE_UP_LATER = 12
"""Episodes lost in a row after some have worked: an agent's own provider may have gone down."""


class Outage(EpisodeError):
    """An agent says that what it depends on is down. Tried again, and never a dose's fault."""


class ErrorsInARow(ProviderDown):
    """So many episodes were lost that the runner gave up."""


@dataclass
class _Launch:
    """What the episodes under way are told by the thread that waits for them."""

    stopped: bool = False
    interrupted: bool = False
    """Workers and servers are being shut down, so a failure is no fault of the episode's."""


@dataclass
class Runner:
    environment: Harness
    model: str
    store: Store
    progress: Progress = SILENT
    reprice: Callable[[Usage], Usage] | None = None
    """Puts today's prices on a saved episode, so that old and new ones compare."""
    label: str = ""
    """The environment's caveat, to be shown with its scores."""
    launched: int = field(default=0, init=False)
    """Episodes that this runner ran, as opposed to found saved."""
    _worked: bool = field(default=False, init=False)
    _healthy: bool = field(default=False, init=False)
    """The latest try worked."""
    _counting: threading.Lock = field(default_factory=threading.Lock, init=False)

    def check(self, jobs: Sequence[Job]) -> None:
        for job in jobs:
            self.environment.check(job)

    def saved(self, job: Job, any_dose: bool = False) -> Episode | None:
        """The job's finished episode. `any_dose` accepts one that showed the very same text."""
        key, input_key = episode_keys(self.environment, self.model, job)
        episode = self.store.episode(key)
        if any_dose and (episode is None or episode.error):
            episode = self.store.episode_by_input(input_key)
        if episode is None or episode.error or (episode.charged and self._has_more_time(episode)):
            return None
        if self.reprice and episode.usage:
            return replace(episode, usage=self.reprice(episode.usage))
        return episode

    def recorded(self, job: Job) -> Episode | None:
        """The job's episode, even if it ended in an error."""
        return self.saved(job) or self.store.episode(self._key(job, any_dose=False))

    def waiting(self, jobs: Sequence[Job], any_dose: bool = False) -> dict[str, Job]:
        """The jobs that would have to run, each once."""
        waiting: dict[str, Job] = {}
        for job in jobs:
            if self.saved(job, any_dose) is None:
                waiting.setdefault(self._key(job, any_dose), job)
        return waiting

    def estimate(self, jobs: Sequence[Job], any_dose: bool = False) -> Usage | None:
        """What the waiting jobs would use: by this agent's earlier episodes, or else by a guess."""
        waiting = self.waiting(jobs, any_dose).values()
        alike = self.model, self.environment.name, self.environment.agent
        earlier = [e for e in self.store.episodes() if (e.model, e.environment, e.agent) == alike]
        overall = History.of(earlier, self.reprice)
        # A dose changes how an agent works, and an agent of one's own may not show its calls.
        by_dose = {
            dose: History.of([e for e in earlier if e.dose == dose], self.reprice)
            for dose in {job.selection.dose for job in waiting}
        }
        total = Usage()
        for job in waiting:
            history = by_dose[job.selection.dose] or overall
            usage = history.predict(job) if history else self.environment.estimate(job)
            if usage is None:
                return None
            total += usage
        return total

    def run(self, jobs: Sequence[Job], any_dose: bool = False, label: str = "") -> list[Episode]:
        """One episode for each job, in order. A failed machine comes back with its `error`."""
        waiting = self.waiting(jobs, any_dose)
        self.check(list(waiting.values()))
        if waiting:
            self.progress.start(label or f"{self.model}, episodes", len(waiting))
        new = self._launch(waiting)
        return [self.saved(job, any_dose) or new[self._key(job, any_dose)] for job in jobs]

    def works(self, job: Job) -> bool:
        """Whether the job can be run at this moment. The attempt is paid for, and is not kept."""
        try:
            self.environment.attempt(job)
        except (EpisodeError, ModelError):
            return False
        self.store.drop_paid(self._key(job, any_dose=False))
        return True

    def try_again(self, job: Job) -> Episode:
        return self._play(job, _Launch(), tries=1)

    def _time_limit(self) -> float | None:
        return getattr(self.environment, "timeout", None)

    def _has_more_time(self, episode: Episode) -> bool:
        return (self._time_limit() or math.inf) > (episode.time_limit or math.inf)

    def _key(self, job: Job, any_dose: bool) -> str:
        key, input_key = episode_keys(self.environment, self.model, job)
        return input_key if any_dose else key

    def _launch(self, jobs: dict[str, Job]) -> dict[str, Episode]:
        episodes: dict[str, Episode] = {}
        # These say nothing of the set-up. If they counted, broken tasks could block the rest.
        failed_before = {key for key, job in jobs.items() if self.recorded(job)}
        lost, launch = 0, _Launch()
        pool = ThreadPoolExecutor(self.environment.concurrency, "episode")
        futures = {pool.submit(self._play, job, launch): key for key, job in jobs.items()}
        try:
            for future in as_completed(futures):
                episode = episodes[futures[future]] = future.result()
                self.progress.advance()
                self._worked |= not episode.error
                lost = lost + (futures[future] not in failed_before) if episode.error else 0
                most = GIVE_UP_LATER if self._worked else GIVE_UP_AFTER
                if lost >= most and len(episodes) < len(jobs):
                    raise ErrorsInARow(
                        f"Stopped, because {lost} episodes in a row ended in errors. Run the same "
                        f"command again to go on. The last error: {episode.error}"
                    )
        except Exception:
            launch.stopped = True
            pool.shutdown(cancel_futures=True)  # episodes under way are paid for: let them save
            raise
        finally:
            launch.interrupted = True  # only an interruption leaves any under way here
            pool.shutdown(wait=False, cancel_futures=True)
        return episodes

    def _play(self, job: Job, launch: _Launch, tries: int = TRIES) -> Episode:
        episode = self._blank(job)
        if (earlier := self.store.episode(episode.key)) and not self._has_more_time(earlier):
            episode = replace(
                episode,
                crash=earlier.crash,
                crashed_alone=earlier.crashed_alone,
                time_limit=earlier.time_limit,
            )
        for tries_left in reversed(range(tries)):
            try:
                attempt = self.environment.attempt(job)
            except (EpisodeError, ModelError) as error:
                if launch.interrupted:
                    raise
                episode = self._after(episode, error)
                # The gateway has already retried a model's failure.
                again = tries_left and isinstance(error, EpisodeError) and not launch.stopped
                outlook = "trying again" if again else "recorded as an error"
                self.progress.note(f"{job.task.id}: {error} ({outlook})")
                if not again:
                    if isinstance(error, EpisodeError):  # its replies may be what kills the worker
                        self.store.drop_paid(episode.key)
                    break
            else:
                self._healthy = True
                episode = self._save(episode, job, attempt)
                break
        if episode.success is None:
            self.store.save_episode(episode, None)
        with self._counting:  # here, since a job that stops collects no more results
            self.launched += 1
        return episode

    def _after(self, episode: Episode, error: Exception) -> Episode:
        alone, self._healthy = self._healthy, False
        if isinstance(error, Outage | ModelError):
            return replace(episode, error=str(error))
        return replace(
            episode,
            error=str(error),
            crash=str(error),
            crashed_alone=episode.crashed_alone or alone,
            time_limit=self._time_limit(),
        )

    def _blank(self, job: Job) -> Episode:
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

    def _save(self, blank: Episode, job: Job, attempt: Attempt) -> Episode:
        episode = replace(
            blank,
            success=attempt.success,
            score=attempt.score,
            steps=sum(step.kind == "call" for step in attempt.steps) if attempt.steps else None,
            usage=attempt.usage,
            delivered=blank.delivered if attempt.delivered is None else attempt.delivered,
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
        self.store.drop_paid(episode.key)
        return episode


def require_all(episodes: Sequence[Episode]) -> None:
    """For work whose result would mislead if some episodes were missing from it."""
    if errors := [episode.error for episode in episodes if episode.error]:
        raise MemdoseError(
            f"{len(errors)} of {len(episodes)} episodes ended in an error and are not scored. Run "
            f"the same command again to retry only those. The last error: {errors[-1]}"
        )
