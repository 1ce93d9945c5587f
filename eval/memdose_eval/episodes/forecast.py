"""What an episode will use, judged by the same agent's earlier episodes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Self

from distill.episode import Episode
from distill.usage import Usage
from memdose_eval.episodes.environment import Job
from memdose_eval.episodes.metrics import known_mean


@dataclass(frozen=True, slots=True)
class History:
    """The mean episode, with its dose taken out. A dose is read again at every call."""

    calls: float
    input: float
    output: float
    cost_per_token: float | None
    price: Callable[[Usage], Usage] | None

    @classmethod
    def of(cls, episodes: Sequence[Episode], price: Callable[[Usage], Usage] | None) -> Self | None:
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
            price=price,
        )

    def predict(self, job: Job) -> Usage:
        """Where the price is known, it counts on no cache, so as to err on the high side."""
        usage = Usage(
            calls=round(self.calls),
            input=round(self.input + self.calls * job.selection.tokens),
            output=round(self.output),
            cost=None,
            cost_uncached=None,
        )
        usage = self.price(usage) if self.price else usage
        if usage.cost is None and self.cost_per_token is not None:
            return replace(usage, cost=self.cost_per_token * usage.tokens)
        return usage
