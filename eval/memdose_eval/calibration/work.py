"""Runs the rule's rounds as episodes, and copes with those that end in errors."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from memdose_distill.episode import Episode
from memdose_distill.llm.errors import JobStopped
from memdose_dosing.calibration.rounds import EpisodeRequest, Rounds
from memdose_dosing.calibration.settings import CalibrationSettings
from memdose_dosing.task import Task
from memdose_eval.calibration.crashes import RECURRING, Crashes
from memdose_eval.calibration.plan import Dosing
from memdose_eval.episodes.jobs import Job
from memdose_eval.episodes.runner import Runner, TooManyErrors

_MOST_LOST = 0.25
"""The share of scenarios that may be lost to errors before the calibration stops."""


@dataclass
class Work:
    runner: Runner
    dosing: Dosing
    scored: dict[tuple[str, object, int], tuple[Job, Episode]] = field(default_factory=dict)
    errors: list[Episode] = field(default_factory=list)
    stopped: str = ""

    def __post_init__(self) -> None:
        self._crashes = Crashes(self.runner, self.dosing)

    def finish(self, tasks: Sequence[Task], rule: CalibrationSettings) -> Rounds:
        """The rule starts over when a scenario is lost to errors, or a dose is found to crash.

        That is free, since what was run is saved, and one broken task cannot block the rest.
        """
        scenarios, crashing = {task.scenario for task in tasks}, set[str]()
        rounds = self.dosing.rounds(tasks, rule)
        while not self._play(rounds) and not self.stopped:
            lost = {episode.scenario for episode in self.errors}
            if lost == scenarios or len(lost) > max(1, _MOST_LOST * len(scenarios)):
                break
            crashing = crashing | self._crashing(rounds)
            rounds = self.dosing.rounds(
                [t for t in tasks if t.scenario not in lost], rule, crashing
            )
        return rounds

    def episodes(self, rounds: Rounds) -> dict[str, list[Episode]]:
        """Those behind the verdict, for each dose."""
        return {
            dose: [
                self.scored[self._key(EpisodeRequest(task, twin, trial))][1]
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
            try:
                self._run(jobs, label)
            except JobStopped as stop:
                self.stopped = str(stop)
            outcomes = []
            for request, job in zip(requests, jobs, strict=True):
                if episode := self.runner.saved(job, self.dosing.share):
                    self.scored[self._key(request)] = job, episode
                    outcomes.append(episode.outcome())
                elif not self.stopped and (episode := self.runner.recorded(job)):
                    self.errors.append(episode)
            if self.stopped or len(outcomes) < len(requests):
                return False
            rounds.tell(requests, outcomes)
            if self._revoke_retries() or self._crashing(rounds).difference(rounds.crashing):
                return False
        return True

    def _run(self, jobs: Sequence[Job], label: str) -> None:
        while True:
            try:
                episodes = self.runner.run(jobs, self.dosing.share, label)
            except TooManyErrors:
                if not self._crashes.settle(jobs):
                    raise
            else:
                self._crashes.settle([j for j, e in zip(jobs, episodes, strict=True) if e.error])
                return

    def _revoke_retries(self) -> bool:
        try:
            revoked = self._crashes.revoke_retries(self.scored.values())
        except JobStopped as stop:
            self.stopped, revoked = str(stop), True
        if revoked:
            for key, (job, episode) in self.scored.items():
                self.scored[key] = job, self.runner.saved(job, self.dosing.share) or episode
        return revoked

    def _crashing(self, rounds: Rounds) -> set[str]:
        """The doses that crash on more of their tasks than the margin."""
        return {
            dose
            for dose, episodes in self.episodes(rounds).items()
            if (count := sum(episode.charged for episode in episodes)) >= RECURRING
            and count > rounds.rule.margin * len(episodes)
        }

    def _key(self, request: EpisodeRequest) -> tuple[str, object, int]:
        return request.task.id, self.dosing.shown(request.task, request.dose), request.trial
