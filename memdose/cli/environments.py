"""The option groups of the commands that run episodes."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import Option

from distill.gateway.settings import ModelSettings
from dosing.guideline import Scope
from memdose.cli import options
from memdose_eval.environments.table import EnvName, PromptForm, Setup

Model = Annotated[str, Option("--model", help=options.MODEL_HELP)]
Limit = Annotated[
    int | None, Option("--limit", min=1, help="Use only this many scenarios, chosen by --seed.")
]
Reach = Callable[[str], ModelSettings]
"""Gives the settings for a model's name."""


def environment_options(
    env: Annotated[EnvName, Option("--env", help="Where the episodes run.")],
    tasks_file: Annotated[
        Path | None, Option("--tasks", metavar="FILE", help="For --env command: a task a line.")
    ] = None,
    command: Annotated[
        str | None, Option("--command", help="For --env command: starts your agent.")
    ] = None,
    timeout: Annotated[
        float, Option("--timeout", min=0.1, help="For --env command: seconds for one episode.")
    ] = 600.0,
    prompt: Annotated[
        PromptForm,
        Option("--prompt", help="The AppWorld agent's prompt; short suits small models."),
    ] = "auto",
    max_steps: Annotated[
        int | None,
        Option("--max-steps", min=1, help="The AppWorld agent's limit: 50, or 2 if short."),
    ] = None,
    temperature: Annotated[
        float, Option("--temperature", min=0, help="The AppWorld agent's temperature.")
    ] = 0.0,
    ray: Annotated[
        str | None, Option("--ray", metavar="ADDRESS", help="Run episodes on this Ray cluster.")
    ] = None,
) -> Setup:
    return Setup(env, tasks_file, command, timeout, prompt, max_steps, temperature, ray)


def model_options(
    api_base: options.ApiBase = None,
    prices: options.Prices = None,
    context: options.ContextWindow = None,
    concurrency: options.Concurrency = 8,
    request_timeout: options.RequestTimeout = 300.0,
) -> Reach:
    return lambda name: options.model_settings(
        name, api_base, prices, context, concurrency, request_timeout
    )


def scope_options(
    from_agent: options.FromAgent = None,
    from_env: options.FromEnv = None,
    from_model: options.FromModel = None,
) -> Scope:
    return options.scope(from_agent, from_env, from_model)
