"""The option groups of the commands that run episodes."""

from pathlib import Path
from typing import Annotated

from typer import Option

from memdose.cli import options
from memdose_dosing.guideline import Scope
from memdose_eval.episodes.protocol import EnvironmentOptions, PromptChoice

Model = Annotated[str, Option("--model", help=options.MODEL_HELP)]
Limit = Annotated[
    int | None, Option("--limit", min=1, help="Use only this many scenarios, chosen by --seed.")
]


def environment_options(
    env: Annotated[
        str,
        Option(
            "--env",
            metavar="NAME",
            help="Where the episodes run: practice, appworld, bfcl, bfcl-turns, command, an "
            "installed extension's name, or package.module:Name.",
        ),
    ],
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
        PromptChoice,
        Option("--prompt", help="The AppWorld agent's prompt; short suits small models."),
    ] = "auto",
    max_steps: Annotated[
        int | None,
        Option(
            "--max-steps",
            min=1,
            help="Replies: 50 on AppWorld (2 if short), 20 a turn on BFCL (10 if local).",
        ),
    ] = None,
    temperature: Annotated[
        float, Option("--temperature", min=0, help="The temperature of memdose's agents.")
    ] = 0.0,
    ray: Annotated[
        str | None, Option("--ray", metavar="ADDRESS", help="Run episodes on this Ray cluster.")
    ] = None,
) -> EnvironmentOptions:
    return EnvironmentOptions(
        env, tasks_file, command, timeout, prompt, max_steps, temperature, ray
    )


def scope_options(
    from_agent: options.FromAgent = None,
    from_env: options.FromEnv = None,
    from_model: options.FromModel = None,
) -> Scope:
    return options.scope(from_agent, from_env, from_model)
