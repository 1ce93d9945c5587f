"""`--env practice` and `--env appworld`: one engine and one agent, on two sets of tasks."""

from dataclasses import replace

from distill.gateway.gateway import open_gateway
from distill.gateway.settings import ModelSettings
from dosing.errors import InputError
from dosing.task import Task
from memdose_eval.agents.prompts import Prompt, full_prompt, short_prompt
from memdose_eval.environments.appworld.answers import answer_keys
from memdose_eval.environments.appworld.dataset import Dataset, open_dataset
from memdose_eval.environments.appworld.environment import AppWorldEnvironment, Worlds
from memdose_eval.environments.appworld.pool import WorldPool
from memdose_eval.environments.benchmark import Benchmark, Session, Setup
from memdose_eval.episodes.runner import Runner


class _OnAppWorld(Benchmark):
    has_answer_keys = False

    def tasks(self, setup: Setup, split: str) -> list[Task]:
        return open_dataset(setup.env).tasks(split)

    def open(self, setup: Setup, session: Session) -> Runner:
        settings, store, stack = session.settings, session.store, session.stack
        dataset = open_dataset(setup.env)
        prompt = _prompt(setup, dataset, settings)
        gateway = stack.enter_context(open_gateway(settings, session.budget, session.progress))
        stack.callback(gateway.note_bill)
        worlds: Worlds
        if setup.ray:
            from memdose_eval.environments.cluster.driver import RemoteWorlds, connect

            worlds = RemoteWorlds(
                stack.enter_context(connect(setup.ray, gateway.concurrency)), dataset
            )
        else:
            worlds = stack.enter_context(WorldPool(dataset, gateway.concurrency))

        keys = answer_keys() if self.has_answer_keys else {}
        environment = AppWorldEnvironment(
            dataset, worlds, gateway, prompt, store, setup.temperature, keys
        )
        return Runner(environment, settings.name, store, session.progress, gateway.repriced)


class Practice(_OnAppWorld):
    label = "These are memdose's practice tasks: not comparable with AppWorld's leaderboard."
    has_answer_keys = True


class Official(_OnAppWorld):
    test_split = "test_normal"
    sealed = ("test_normal", "test_challenge")  # as AppWorld's authors ask


def _prompt(setup: Setup, dataset: Dataset, settings: ModelSettings) -> Prompt:
    if setup.prompt == "short" and not dataset.signatures:
        raise InputError(f"--env {dataset.name} has too many APIs for --prompt short. Use full.")
    small = setup.prompt == "auto" and settings.is_local and dataset.signatures
    if setup.prompt == "short" or small:
        prompt = short_prompt(dataset.signatures)
    else:
        prompt = full_prompt(dataset.apps)
    return replace(prompt, max_steps=setup.max_steps or prompt.max_steps)
