"""Try new guidelines and checks on the train tasks, and withhold those that do harm.

A small model obeys advice that it did not need. A trial screens for that, and proves no effect:
`credit.py` does.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from memdose_distill.library.decisions import record_credit
from memdose_distill.records import Episode, Usage
from memdose_dosing.checks import is_warning
from memdose_dosing.pack import Pack, restrict_pack
from memdose_dosing.records import Task
from memdose_dosing.render import render_line
from memdose_dosing.scope import withheld
from memdose_dosing.storage import digest
from memdose_eval.episodes.jobs import Job, make_job
from memdose_eval.episodes.runner import Runner, raise_for_errors
from memdose_eval.experiments import thresholds

_TRIED = "tried guidelines"

Announce = Callable[[int, int, int, Usage | None], None]
"""Before a trial: its guidelines, the tasks that they reach, its new episodes and their cost."""


@dataclass(frozen=True, slots=True)
class Trial:
    """The result of trying one round's new guidelines."""

    reached: int = 0
    """Tasks that were shown a new guideline."""
    fixed: int = 0
    broken: int = 0
    withheld: tuple[str, ...] = ()
    unexplained: int = 0
    """Broken tasks that were still to be followed up when the episodes for that ran out."""


class _NoFollowUpsLeft(Exception):
    """The follow-up episodes have run out."""


@dataclass
class Trials:
    """Runs the episodes of `learn`, and remembers them so that trials can reuse them."""

    runner: Runner
    tasks: Sequence[Task]
    dose: str
    deterministic: bool = False
    announce: Announce = lambda *_: None
    _history: dict[str, list[tuple[Job, Episode]]] = field(
        default_factory=lambda: defaultdict(list)
    )
    _follow_ups: int = 0

    def run(self, jobs: Sequence[Job], label: str, reuse: bool = False) -> list[Episode]:
        """Return an episode for each job.

        For a deterministic model, an earlier episode with the same prompts is used again. `reuse`
        asks for that with any model, where one sample is as good as another.
        """
        same = [self._same_episode(job) if reuse or self.deterministic else None for job in jobs]
        fresh = [job for job, episode in zip(jobs, same, strict=True) if episode is None]
        ran = self.runner.run(fresh, any_dose=True, label=label)
        raise_for_errors(ran)
        for job, episode in zip(fresh, ran, strict=True):
            self._history[job.task.id].append((job, episode))
        return [episode or ran.pop(0) for episode in same]

    def screen(self, pack: Pack, label: str, examples: bool = False) -> Trial:
        """Withhold each untried guideline, or example, that breaks more tasks than it fixes.

        Every task must have gone through `run` before. Its run shows what advice would reach it.
        """
        store, model = self.runner.store, self.runner.model
        hashes = {
            g.id: digest(g.id, render_line(g), *([g.check.source] if g.check else []))
            for g in ([g for g in pack.examples if g.tools] if examples else pack.guidelines)
            if not withheld(g, model)
        }
        fingerprints = sorted(map(self.runner.environment.fingerprint, self.tasks))
        key = digest(_TRIED, model, self.dose, fingerprints)
        tried = set(store.paid(key) or ())
        new = {id for id, version in hashes.items() if version not in tried}
        old = {g.id for g in (*pack.guidelines, *pack.examples)} - new
        trial = self._try(pack, old, new, label) if new else Trial()
        if trial.withheld:
            record_credit(store, model, harmful=trial.withheld)
        if not trial.unexplained:
            store.save_paid(key, sorted(tried.union(hashes.values())), [_TRIED])
        return trial

    def _try(self, pack: Pack, old: set[str], new: set[str], label: str) -> Trial:
        jobs = [job for job in self._jobs(pack, self.tasks) if self._reaches(job, new)]
        if not jobs:
            return Trial()
        tasks = [job.task for job in jobs]
        plain = self._jobs(restrict_pack(pack, old, self.runner.model), tasks)
        due = [*jobs, *(job for job in plain if not self._same_episode(job))]
        episodes = len(self.runner.waiting(due, any_dose=True))
        self.announce(len(new), len(tasks), episodes, self.runner.estimate(due, any_dose=True))
        before, after = self.run(plain, label, reuse=True), self.run(jobs, label)
        changed = [
            (job, sorted(new.intersection(now.delivered)), now.success)
            for job, was, now in zip(plain, before, after, strict=True)
            if was.success != now.success
        ]
        fixed = [(job.task, shown) for job, shown, passes in changed if passes]
        broken = [(job, shown) for job, shown, passes in changed if not passes]

        def passes_with(task: Task, ids: Sequence[str]) -> bool:
            [job] = self._jobs(restrict_pack(pack, old.union(ids), self.runner.model), [task])
            return self._follow_up(job, label)

        self._follow_ups = thresholds.FOLLOW_UPS_PER_TASK * len(self.tasks)
        breaks, harmful, settled = Counter[str](), [], False
        with suppress(_NoFollowUpsLeft):
            for job, shown in broken:
                # A task that passes only now and then was not broken by anything.
                if self.deterministic or self._follow_up(replace(job, trial=1), label):
                    breaks.update(_culprits(job.task, shown, passes_with))
            for id, count in breaks.most_common():
                fixes = (
                    id in shown and not passes_with(task, sorted(set(shown) - {id}))
                    for task, shown in fixed
                )
                if sum(fixes) < count:
                    harmful.append(id)
            settled = True
        unexplained = 0 if settled else len(broken)
        return Trial(len(tasks), len(fixed), len(broken), tuple(harmful), unexplained)

    def _jobs(self, pack: Pack, tasks: Sequence[Task]) -> list[Job]:
        return [make_job(pack, self.runner.model, self.dose, task) for task in tasks]

    def _follow_up(self, job: Job, label: str) -> bool:
        if not (self._same_episode(job) or self.runner.saved(job, any_dose=True)):
            if not self._follow_ups:
                raise _NoFollowUpsLeft
            self._follow_ups -= 1
        return bool(self.run([job], f"{label}, following up", reuse=True)[0].success)

    def _reaches(self, job: Job, ids: set[str]) -> bool:
        advice = [self._advice_given(job, episode) for _, episode in self._history[job.task.id]]
        return any(
            s is None or not ids.isdisjoint(id for _, part in s for id in part) for s in advice
        )

    def _same_episode(self, job: Job) -> Episode | None:
        """Find an earlier episode that had exactly the prompts that this job would have."""
        for earlier, episode in self._history[job.task.id]:
            advice = self._advice_given(job, episode)
            if (
                earlier.trial == job.trial
                and advice is not None
                and advice == self._advice_given(earlier, episode)
            ):
                return episode
        return None

    def _advice_given(
        self, job: Job, episode: Episode
    ) -> list[tuple[object, tuple[str, ...]]] | None:
        """List the advice that this job would give, with its places, if it went as `episode` did.

        Return `None` if that depends on steps which were not kept.
        """
        shown = job.selection
        parts = [(shown.core_text, shown.core), (shown.retrieved_text, shown.retrieved)]
        run = self.runner.store.run(episode.key) if job.adviser or job.checks else None
        if run is None and (job.adviser or job.checks):
            return None
        if run and job.adviser:
            parts[1:] = [(each.text, each.ids) for each in job.adviser.replay(run)]
        given: list[tuple[object, tuple[str, ...]]] = [
            ((place, text), ids) for place, (text, ids) in enumerate(parts) if text
        ]
        if run and job.checks:
            given += [(("check", at, each.text), each.ids) for at, each in job.checks.replay(run)]
            # A replay skips what was held, so then only the very same checks are known to agree.
            if any(is_warning(step.text) for step in run.steps):
                ids = tuple(g.id for g in job.checks.guidelines if g.id in episode.delivered)
                given.append((job.checks.key, ids))
        return given


def _culprits(
    task: Task, suspects: Sequence[str], passes_with: Callable[[Task, Sequence[str]], bool]
) -> list[str]:
    """Find by halving which suspects break a task.

    If neither half breaks it alone, return those without which it passes.
    """
    middle = len(suspects) // 2
    if not middle:
        return list(suspects)
    halves = suspects[:middle], suspects[middle:]
    if guilty := [half for half in halves if not passes_with(task, half)]:
        return [id for half in guilty for id in _culprits(task, half, passes_with)]
    return [id for id in suspects if passes_with(task, sorted(set(suspects) - {id}))]
