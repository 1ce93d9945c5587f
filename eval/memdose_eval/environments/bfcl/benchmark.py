"""`--env bfcl` and `--env bfcl-turns`: the same tasks, scored whole or turn by turn."""

from collections.abc import Iterator

from distill.gateway.gateway import open_gateway
from dosing.errors import InputError
from dosing.task import Task
from memdose_eval.environments.benchmark import Benchmark, Session, Setup
from memdose_eval.environments.bfcl.dataset import Case, cases
from memdose_eval.environments.bfcl.environment import BfclHarness
from memdose_eval.episodes.dosed_jobs import OFFERED
from memdose_eval.episodes.runner import Runner

_STEPS, _LOCAL_STEPS = 20, 10
"""The leaderboard's limit for a turn, and one for a CPU. No reference turn has over seven calls."""


class WholeTasks(Benchmark):
    label = (
        "BFCL's own checker on whole tasks, but with memdose's agent and a part of "
        "multi_turn_base: not a leaderboard entry."
    )

    def tasks(self, setup: Setup, split: str) -> list[Task]:
        return [
            Task(
                id,
                case.entry["id"],
                case.requests[0],
                split=split,
                tools=tuple(
                    dict.fromkeys(case.step(c).tool for n in turns for c in case.reference[n])
                ),
                data={"case": case, "turns": turns, OFFERED: [tool.name for tool in case.tools]},
            )
            for case in cases(split)
            for id, turns in self._parts(case)
        ]

    def open(self, setup: Setup, session: Session) -> Runner:
        if setup.ray:
            raise InputError(f"--env {setup.env} is light enough for one machine. Leave out --ray.")
        settings, store = session.settings, session.store
        gateway = open_gateway(settings, session.budget, session.progress)
        steps = setup.max_steps or (_LOCAL_STEPS if settings.is_local else _STEPS)
        harness = BfclHarness(
            setup.env, session.stack.enter_context(gateway), store, steps, setup.temperature
        )
        session.stack.callback(harness.gateway.note_bill)
        return Runner(harness, settings.name, store, session.progress, harness.gateway.repriced)

    def _parts(self, case: Case) -> Iterator[tuple[str, range]]:
        yield case.entry["id"], range(len(case.requests))


class Turns(WholeTasks):
    label = (
        "Scored by turn, each after the reference solution of the turns before it: this is not "
        "the BFCL leaderboard's metric, and is much easier."
    )
    named = False  # its tasks are bfcl's, so what was mined under either name counts for both

    def _parts(self, case: Case) -> Iterator[tuple[str, range]]:
        for turn, calls in enumerate(case.reference):
            if calls:  # the checker passes anything in a turn that needs no call
                yield f"{case.entry['id']}.{turn + 1}", range(turn, turn + 1)
