"""Run the rounds of a calibration as episodes, and deal with those that end in errors."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from scipy.special import bdtrc

from memdose_distill.llm.errors import JobStopped
from memdose_distill.records import Episode
from memdose_dosing.calibration.rounds import EpisodeRequest, Rounds
from memdose_dosing.calibration.settings import CalibrationSettings
from memdose_dosing.records import Task
from memdose_eval.episodes.jobs import Job
from memdose_eval.episodes.runner import Runner, TooManyErrors
from memdose_eval.experiments import thresholds
from memdose_eval.experiments.plan import DoseJobs


@dataclass
class RoundRunner:
    """Runs one calibration's episodes.

    Attributes:
        scored: The episodes that have a result, by task, shown text and trial.
        errors: The episodes that have none.
        stopped: Why the work stopped early, such as the budget. Empty if it did not.
    """

    runner: Runner
    dose_jobs: DoseJobs
    scored: dict[tuple[str, object, int], tuple[Job, Episode]] = field(default_factory=dict)
    errors: list[Episode] = field(default_factory=list)
    stopped: str = ""

    def __post_init__(self) -> None:
        self._crashes = CrashJudge(self.runner, self.dose_jobs)

    def run(self, tasks: Sequence[Task], rule: CalibrationSettings) -> Rounds:
        """Run rounds until the rule ends them, or the work is stopped.

        The rounds start over when a scenario is lost to errors, or a dose is found to crash. That
        is free, since episodes are saved, and so one broken task cannot block the rest.
        """
        scenarios, crashing = {task.scenario for task in tasks}, set[str]()
        rounds = self.dose_jobs.rounds(tasks, rule)
        if rule.grid and self.runner.environment.costs_only_time:
            # All of it will run, and in one batch a local model reads each long prefix only once.
            with suppress(JobStopped):  # the rounds stop for the same reason, and report it
                self._run_jobs(self.dose_jobs.jobs(tasks, rule.doses), f"{self.runner.model}, grid")
        while not self._run_rounds(rounds) and not self.stopped:
            lost = {episode.scenario for episode in self.errors}
            if lost == scenarios or len(lost) > max(1, thresholds.MAX_LOST_SHARE * len(scenarios)):
                break
            crashing = crashing | self._crashing_doses(rounds)
            rounds = self.dose_jobs.rounds(
                [t for t in tasks if t.scenario not in lost], rule, crashing
            )
        return rounds

    def episodes(self, rounds: Rounds) -> dict[str, list[Episode]]:
        """Return the episodes that the verdict rests on, for each dose."""
        return {
            dose: [
                self.scored[self._key(EpisodeRequest(task, twin, trial))][1]
                for task in rounds.tasks
                for trial in range(len(rounds.scoreboard.arms[twin].get(task.id, ())))
            ]
            for dose, twin in rounds.twins.items()
        }

    def describe_errors(self) -> str:
        """Say which episodes ended in errors, and what to do. Empty if none did."""
        if not self.errors:
            return ""
        first = self.errors[0]
        return (
            f"Episodes ended in errors ({len(self.errors)}), and their scenarios were left out. "
            f"The first, {first.task_id} with {first.dose}: {first.error.rstrip('.')}. Run the "
            "same command again to retry them."
        )

    def _run_rounds(self, rounds: Rounds) -> bool:
        """Return whether the rounds ran to their end, with no need to start over."""
        while requests := rounds.ask():
            jobs = [self.dose_jobs.job(request) for request in requests]
            label = f"{self.runner.model}, round {rounds.done + 1} ({', '.join(rounds.active)})"
            try:
                self._run_jobs(jobs, label)
            except JobStopped as stop:
                self.stopped = str(stop)
            outcomes = []
            for request, job in zip(requests, jobs, strict=True):
                if episode := self.runner.saved(job, self.dose_jobs.share):
                    self.scored[self._key(request)] = job, episode
                    outcomes.append(episode.outcome())
                elif not self.stopped and (episode := self.runner.recorded(job)):
                    self.errors.append(episode)
            if self.stopped or len(outcomes) < len(requests):
                return False
            rounds.tell(requests, outcomes)
            if self._fail_lucky_retries() or self._crashing_doses(rounds).difference(
                rounds.crashing
            ):
                return False
        return True

    def _run_jobs(self, jobs: Sequence[Job], label: str) -> None:
        while True:
            try:
                episodes = self.runner.run(jobs, self.dose_jobs.share, label)
            except TooManyErrors:
                if not self._crashes.retry_suspects(jobs):
                    raise
            else:
                self._crashes.retry_suspects(
                    [j for j, e in zip(jobs, episodes, strict=True) if e.error]
                )
                return

    def _fail_lucky_retries(self) -> bool:
        try:
            changed = self._crashes.fail_lucky_retries(self.scored.values())
        except JobStopped as stop:
            self.stopped, changed = str(stop), True
        if changed:
            for key, (job, episode) in self.scored.items():
                self.scored[key] = job, self.runner.saved(job, self.dose_jobs.share) or episode
        return changed

    def _crashing_doses(self, rounds: Rounds) -> set[str]:
        """Return the doses that crash on a larger share of their tasks than the margin."""
        return {
            dose
            for dose, episodes in self.episodes(rounds).items()
            if (count := sum(episode.charged for episode in episodes))
            >= thresholds.MIN_RECURRING_CRASHES
            and count > rounds.rule.margin * len(episodes)
        }

    def _key(self, request: EpisodeRequest) -> tuple[str, object, int]:
        return request.task.id, self.dose_jobs.shown(request.task, request.dose), request.trial


@dataclass
class CrashJudge:
    """Tells a dose that breaks the agent from a machine that is down.

    Both end in errors, and a round runs one dose at a time, so an outage can look like the fault
    of a dose.
    """

    runner: Runner
    dose_jobs: DoseJobs
    _retried: set[str] = field(default_factory=set)

    def retry_suspects(self, jobs: Sequence[Job]) -> bool:
        """Give one more try to jobs that crashed on every try, where `none` does not crash.

        `none` is run again first, to show that the machine works now. Another crash then counts as
        a failure of the task.

        Returns:
            Whether any job was tried again.
        """
        suspects = [job for job in jobs if self._is_suspect(job) and self._none_completes(job)]
        if not suspects or not self.runner.works(self._without_guidelines(suspects[0])):
            return False
        for job in suspects:
            episode = self.runner.try_again(job)
            self._retried.add(episode.key)
            if episode.error and episode.error == episode.crash:
                self._count_as_failure(episode)
        return True

    def fail_lucky_retries(self, episodes: Iterable[tuple[Job, Episode]]) -> bool:
        """Fail each episode that crashed once under a dose that keeps crashing.

        Otherwise such a dose would get several tries where the others get one.

        Returns:
            Whether any result changed.
        """
        by_dose = defaultdict(list)
        for job, episode in episodes:
            undosed = job.shown == self._without_guidelines(job).shown
            by_dose["none" if undosed else episode.dose].append((job, episode))
        control = [episode for _, episode in by_dose.pop("none", [])]
        changed = False
        for own in by_dose.values():
            if _crashes_more([episode for _, episode in own], control):
                for job, episode in own:
                    if episode.crashed_alone and not episode.charged and self._none_completes(job):
                        self._count_as_failure(episode)
                        changed = True
        return changed

    def _is_suspect(self, job: Job) -> bool:
        episode = self.runner.recorded(job)
        if episode is None or not episode.error or episode.key in self._retried:
            return False
        return episode.error == episode.crash and job.shown != self._without_guidelines(job).shown

    def _none_completes(self, job: Job) -> bool:
        undosed, share = self._without_guidelines(job), self.dose_jobs.share
        episode = self.runner.saved(undosed, share) or self.runner.recorded(undosed)
        return not (episode or self.runner.run([undosed], share)[0]).error

    def _without_guidelines(self, job: Job) -> Job:
        return self.dose_jobs.job(EpisodeRequest(job.task, "none", job.trial))

    def _count_as_failure(self, episode: Episode) -> None:
        score = None if episode.score is None else 0.0
        self.runner.store.save_episode(
            replace(episode, success=False, score=score, error="", charged=True)
        )


def _crashes_more(episodes: Sequence[Episode], control: Sequence[Episode]) -> bool:
    """Return whether a dose crashed more often than `none`, beyond chance."""
    own, others = (
        sum(episode.crashed_alone or episode.charged for episode in each)
        for each in (episodes, control)
    )
    if own < thresholds.MIN_RECURRING_CRASHES or not control:
        return False
    share = len(episodes) / (len(episodes) + len(control))
    return not others or bdtrc(own - 1, own + others, share) <= thresholds.CRASH_SIGNIFICANCE
