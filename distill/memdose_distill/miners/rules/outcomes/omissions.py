"""Functions that the key calls, and that code keeps losing in the long list that it was given."""

from collections.abc import Iterator
from dataclasses import dataclass

from memdose_distill.miners.rules.check import Occasion, check
from memdose_distill.miners.rules.errors.invented import recalled
from memdose_distill.miners.rules.learned import Learned
from memdose_distill.miners.rules.log.log import Log
from memdose_distill.tool_calls.effects import only_reads


@dataclass(frozen=True, slots=True)
class Due:
    name: str

    def replay(self, log: Log) -> Iterator[Occasion]:
        for trace in log.traces:
            if self.name in (trace.expected or ()):
                called = any(use.name == self.name for use in trace.uses)
                # A run that was stopped while it looked things up never came to the call.
                last = trace.uses[-1] if trace.uses else None
                stopped = last and (last.empty or (last.failed and only_reads(last.name)))
                yield Occasion(trace.turns[-1], called, None if stopped else trace.success)


def omissions(log: Log) -> Iterator[Learned]:
    for name in sorted(log.keyed - log.always_keyed):
        if log.documented.get(name, name) != name:
            record = check([Due(name)], log)
            if record.needed:  # once is enough, since the advice only repeats the prompt
                yield Learned(("instead", name), [Due(name)], record, recalled(name, log))
