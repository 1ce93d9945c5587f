"""Work that one mining saves for the next, so that new runs cost only what they touch."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from memdose_distill.miners.protocol import Corpus
from memdose_distill.miners.rules.index import IndexedCall, IndexedRun, Location, RunIndex
from memdose_distill.replay import Baseline, Firing, ReplayVerdict, moments
from memdose_dosing.checks import REPLY, Check, CheckIndex
from memdose_dosing.storage import digest

WORK = "evidence-work 3"
"""Raise the number with any change to the evaluator of checks, or to `contrast`."""


class SavedWork:
    """JSON values, each kept with one run under a key, until that run changes."""

    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus
        self._saved = dict(corpus.saved_notes(WORK))
        self._used: dict[IndexedRun, dict[str, Any]] = defaultdict(dict)

    def get(self, run: IndexedRun, key: str) -> Any:
        """Return the value, or None if there is none."""
        used = self._used[run]
        if key not in used:
            stamp, values = self._saved.get(run.id, ("", {}))
            if key in values and stamp == _stamp(run):
                used[key] = values[key]
        return used.get(key)

    def put(self, run: IndexedRun, key: str, value: Any) -> None:
        self._used[run][key] = value

    def save(self) -> None:
        """Save the values that this mining used, in place of each run's earlier ones."""
        notes = ((run.id, [_stamp(run), values]) for run, values in self._used.items())
        self._corpus.save_notes(
            WORK, (note for note in notes if note[1] != self._saved.get(note[0]))
        )


def _stamp(run: IndexedRun) -> str:
    return f"{WORK} {run.checksum}"


class Firings:
    """Where checks fire in the runs of an index, by the evaluator that also tests live calls."""

    def __init__(
        self, checks: Iterable[Check], index: RunIndex, corpus: Corpus, work: SavedWork
    ) -> None:
        self._index = index
        self._baseline = Baseline(Counter((("", r.scenario), r.success) for r in index.runs))
        self._steps: dict[Check, dict[IndexedRun, frozenset[int]]] = {}
        untested: dict[IndexedRun, dict[Check, str]] = defaultdict(dict)
        for check in dict.fromkeys(checks):
            key, found = digest(check.source), self._steps.setdefault(check, {})
            for run in self._runs_for(check):
                if (steps := work.get(run, key)) is None:
                    untested[run][check] = key
                elif steps:
                    found[run] = frozenset(steps)
        for run, check, steps in _evaluate(untested, corpus):
            work.put(run, untested[run][check], steps)
            if steps:
                self._steps[check][run] = frozenset(steps)

    def fires(self, check: Check, at: Location) -> bool:
        """Say whether a check fires on a call or a reply."""
        return at.step in self._steps[check].get(at.run, ())

    def shippable(self, check: Check) -> tuple[Check, int] | None:
        """Return a check if its replay supports it, with the number of runs in which it fires.

        A check on several tools loses those on which it is contradicted, since false alarms on one
        tool could hide behind the failures of another.
        """
        fired = [
            (run, step, calls.get(step))
            for run, steps in self._steps[check].items()
            for calls in [{call.step: call for call in sorted(run.calls, key=lambda c: c.failed)}]
            for step in sorted(steps)
        ]
        if len(check.before) > 1:
            by_tool = defaultdict(list)
            for run, step, call in fired:
                by_tool[call.name if call else REPLY].append((run, step, call))
            tools = [t for t in check.before if self._verdict(by_tool[t]) != "contradicted"]
            if not tools:
                return None
            check = Check.from_json(check.to_json() | {"before": tools})
            fired = [each for tool in tools for each in by_tool[tool]]
        runs = {run for run, *_ in fired}
        return (check, len(runs)) if self._verdict(fired) == "holds" else None

    def _verdict(
        self, fired: Iterable[tuple[IndexedRun, int, IndexedCall | None]]
    ) -> ReplayVerdict:
        """A run's held calls count as failed only if all of them did, with or without a flag."""
        by_run: dict[IndexedRun, Firing] = {}
        for run, step, call in fired:
            failed = call.failed if call else None
            if run not in by_run:
                by_run[run] = Firing(run.id, step, ("", run.scenario), run.success, failed)
            elif by_run[run].call_failed and not failed:
                by_run[run] = replace(by_run[run], call_failed=failed)
        return self._baseline.compare(by_run.values()).verdict()

    def _runs_for(self, check: Check) -> Iterable[IndexedRun]:
        if REPLY in check.before or self._index.shells.intersection(check.before):
            return self._index.runs
        return dict.fromkeys(call.run for call in self._index.calls(*check.before))


def _evaluate(
    untested: dict[IndexedRun, dict[Check, str]], corpus: Corpus
) -> Iterator[tuple[IndexedRun, Check, list[int]]]:
    """Read each run once, and yield the steps at which each of its checks fires."""
    by_id = {run.id: run for run in untested}
    for stored in corpus.runs(by_id):
        run = by_id[stored.id]
        steps: dict[Check, list[int]] = {check: [] for check in untested[run]}
        checks = CheckIndex(steps)
        for step, history, call in moments(stored):
            for check in checks.applying_to(call):
                if check.fires(history, call):
                    steps[check].append(step)
        yield from ((run, check, found) for check, found in steps.items())
