"""Tells a dose that breaks the agent from a machine that is down.

Both end in errors, and a round runs one dose at a time, so an outage can look like a dose's fault.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from scipy.special import bdtrc

from memdose_distill.episode import Episode
from memdose_dosing.calibration.rounds import EpisodeRequest
from memdose_eval.calibration.plan import Dosing
from memdose_eval.episodes.jobs import Job
from memdose_eval.episodes.runner import Runner

RECURRING = 3
"""Crashes on this many separate occasions are a habit, if `none` had no crash at all."""
_BY_CHANCE = 0.01


@dataclass
class Crashes:
    runner: Runner
    dosing: Dosing
    _retried: set[str] = field(default_factory=set)

    def settle(self, jobs: Sequence[Job]) -> bool:
        """For episodes that crashed on every try. Returns whether any has a result now.

        `none` is run again, to show that the machine works now. Then each gets one more try, and
        fails if it crashes.
        """
        suspects = [job for job in jobs if self._is_suspect(job) and self._none_completes(job)]
        if not suspects or not self.runner.works(self._undosed(suspects[0])):
            return False
        for job in suspects:
            episode = self.runner.try_again(job)
            self._retried.add(episode.key)
            if episode.error and episode.error == episode.crash:
                self._charge(episode)
        return True

    def revoke_retries(self, episodes: Iterable[tuple[Job, Episode]]) -> bool:
        """A dose that keeps crashing fails where it crashed, whatever a later try scored."""
        by_dose = defaultdict(list)
        for job, episode in episodes:
            undosed = job.shown == self._undosed(job).shown
            by_dose["none" if undosed else episode.dose].append((job, episode))
        control = [episode for _, episode in by_dose.pop("none", [])]
        revoked = False
        for own in by_dose.values():
            if _crashes_more([episode for _, episode in own], control):
                for job, episode in own:
                    if episode.crashed_alone and not episode.charged and self._none_completes(job):
                        self._charge(episode)
                        revoked = True
        return revoked

    def _is_suspect(self, job: Job) -> bool:
        episode = self.runner.recorded(job)
        if episode is None or not episode.error or episode.key in self._retried:
            return False
        return episode.error == episode.crash and job.shown != self._undosed(job).shown

    def _none_completes(self, job: Job) -> bool:
        undosed, share = self._undosed(job), self.dosing.share
        episode = self.runner.saved(undosed, share) or self.runner.recorded(undosed)
        return not (episode or self.runner.run([undosed], share)[0]).error

    def _undosed(self, job: Job) -> Job:
        return self.dosing.job(EpisodeRequest(job.task, "none", job.trial))

    def _charge(self, episode: Episode) -> None:
        score = None if episode.score is None else 0.0
        self.runner.store.save_episode(
            replace(episode, success=False, score=score, error="", charged=True)
        )


def _crashes_more(episodes: Sequence[Episode], control: Sequence[Episode]) -> bool:
    own, others = (
        sum(episode.crashed_alone or episode.charged for episode in each)
        for each in (episodes, control)
    )
    if own < RECURRING or not control:
        return False
    share = len(episodes) / (len(episodes) + len(control))
    return not others or bdtrc(own - 1, own + others, share) <= _BY_CHANCE
