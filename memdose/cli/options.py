"""Options that several commands share, so that each has one name and one meaning."""

import functools
import inspect
import math
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Option

from memdose_dosing.errors import InputError
from memdose_eval.episodes.protocol import EnvironmentOptions, PromptChoice

if TYPE_CHECKING:
    from memdose_distill.llm.settings import ModelSettings, Price
    from memdose_distill.readers.options import ReadOptions
    from memdose_dosing.records import Scope

DEFAULT_LIBRARY = Path(".memdose")

LibraryDir = Annotated[
    Path, Option("--library", envvar="MEMDOSE_LIBRARY", metavar="DIR", help="The library's folder.")
]
AsJson = Annotated[bool, Option("--json", help="Print the result as one JSON value.")]
DryRun = Annotated[bool, Option("--dry-run", help="Estimate tokens and cost, and spend nothing.")]
Seed = Annotated[int, Option("--seed", help="The seed for every random choice.")]
GuidelineId = Annotated[
    str, Argument(metavar="ID", help="A guideline's id, or its first few characters.")
]

Command = Callable[..., None]


def option_groups(**builders: Callable[..., Any]) -> Callable[[Command], Command]:
    """Give a command whole groups of options, and hand it each group as one value.

    Args:
        builders: For a parameter of the command, the function that builds its value. That
            function's own parameters become options of the command.
    """

    def decorate(command: Command) -> Command:
        groups = {name: inspect.signature(build).parameters for name, build in builders.items()}
        parameters = [
            option.replace(kind=inspect.Parameter.KEYWORD_ONLY)
            for name, own in inspect.signature(command).parameters.items()
            for option in (groups[name].values() if name in groups else [own])
        ]

        @functools.wraps(command)
        def run(**values: Any) -> None:
            built = {
                name: builders[name](**{option: values.pop(option) for option in options})
                for name, options in groups.items()
            }
            command(**values, **built)

        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {option.name: option.annotation for option in parameters}
        return run

    return decorate


def library_flag(context: Context, library: Path) -> str:
    """Return what a suggested command needs at its end to find the library that this one uses."""
    source = context.get_parameter_source("library")
    typed = source is not None and source.name in ("COMMANDLINE", "ENVIRONMENT")
    return f" --library {shlex.quote(str(library))}" if typed else ""


def version_number(text: str) -> int:
    """Read a library version, written as 7 or v7."""
    if not (digits := text.removeprefix("v")).isdecimal():
        raise InputError(f"{text!r} is not a version's number. `memdose log` lists them.")
    return int(digits)


# Reading logs

PATHS_HELP = "Log files, folders or glob patterns. Use - for standard input."

LogFormat = Annotated[
    str | None,
    Option("--format", metavar="NAME", help="The format of the logs, if it is not recognised."),
]
OutcomesFile = Annotated[
    Path | None,
    Option(
        "--outcomes",
        metavar="FILE",
        help="A CSV, JSON or JSONL file that says which runs passed, by task or run id.",
    ),
]
ScoreName = Annotated[
    str | None,
    Option("--score", metavar="NAME", help="Which score in the logs says whether a run passed."),
]
Threshold = Annotated[
    float | None, Option("--threshold", help="The lowest score that passes.  [default: 1]")
]
Strict = Annotated[bool, Option("--strict", help="Stop at a bad record instead of skipping it.")]
Redact = Annotated[
    list[str] | None, Option("--redact", metavar="REGEX", help="Also hide text that matches this.")
]
RedactPersonal = Annotated[
    bool,
    Option("--redact-personal", help="Also hide e-mail addresses, phone numbers and the like."),
]


def log_options(
    format: LogFormat = None,
    outcomes: OutcomesFile = None,
    score: ScoreName = None,
    threshold: Threshold = None,
    strict: Strict = False,
    redact: Redact = None,
    redact_personal: RedactPersonal = False,
    trust_users: Annotated[
        bool,
        Option(
            "--trust-users",
            help="Take the user turns as your own words, which can become guidelines.",
        ),
    ] = False,
    run_split: Annotated[
        str | None,
        Option("--run-split", help="Mark the runs with this split. Dev and test are never mined."),
    ] = None,
    agent: Annotated[
        str | None, Option("--agent", help="Mark the runs as made by this agent.")
    ] = None,
    run_env: Annotated[
        str | None, Option("--run-env", help="Mark the runs as made in this environment.")
    ] = None,
    run_model: Annotated[
        str | None, Option("--run-model", help="Mark the runs as made by this model.")
    ] = None,
) -> "ReadOptions":
    """The option group that says how to read logs."""
    from memdose_distill.readers.options import ReadOptions

    return ReadOptions(
        format=format,
        outcomes=outcomes,
        score=score,
        threshold=threshold,
        strict=strict,
        redact=tuple(redact or ()),
        redact_personal=redact_personal,
        trust_users=trust_users,
        split=run_split,
        agent=agent,
        environment=run_env,
        model=run_model,
    )


# Calling a model

MODEL_HELP = "A litellm model name, such as gpt-4.1, or local/<Hugging Face id or .gguf file>."

Model = Annotated[str, Option("--model", help=MODEL_HELP)]
TeacherName = Annotated[
    str | None,
    Option("--model", help=f"Also let this LLM read the input and propose lessons. {MODEL_HELP}"),
]
ApiBase = Annotated[
    str | None,
    Option("--api-base", metavar="URL", help="The address of your own model server."),
]
BudgetUsd = Annotated[
    float | None,
    Option(
        "--budget",
        metavar="USD",
        min=0,
        help="Stop before spending more than this many US dollars.",
    ),
]
Prices = Annotated[
    list[str] | None,
    Option(
        "--price",
        metavar="[MODEL=]IN,OUT[,CACHED]",
        help="US dollars for a million input, output and cached tokens.",
    ),
]
ContextWindow = Annotated[
    int | None,
    Option("--context", min=1, help="The model's context window, in tokens."),
]
Concurrency = Annotated[
    int,
    Option("--concurrency", min=1, help="How many model calls or episodes run at once."),
]
RequestTimeout = Annotated[
    float,
    Option("--request-timeout", min=0.1, help="How many seconds to wait for one model reply."),
]
ModelArgs = Annotated[
    list[str] | None,
    Option(
        "--model-arg",
        metavar="KEY=VALUE",
        help="Sent with each request, such as reasoning_effort=high. The value is JSON, or text.",
    ),
]
ReplyTokens = Annotated[
    int | None,
    Option("--reply-tokens", min=1, help="The most tokens in a reply, thinking included."),
]

SettingsFor = Callable[[str], "ModelSettings"]
"""Takes a model's name, and returns the settings that the flags give it."""


def model_options(
    api_base: ApiBase = None,
    prices: Prices = None,
    context: ContextWindow = None,
    concurrency: Concurrency = 8,
    request_timeout: RequestTimeout = 300.0,
    model_args: ModelArgs = None,
    reply_tokens: ReplyTokens = None,
) -> SettingsFor:
    """The option group of the commands that call a model."""
    return lambda name: model_settings(
        name, api_base, prices, context, concurrency, request_timeout, model_args, reply_tokens
    )


def model_settings(
    name: str,
    api_base: str | None = None,
    prices: list[str] | None = None,
    context: int | None = None,
    concurrency: int = 8,
    timeout: float = 300.0,
    model_args: list[str] | None = None,
    reply_tokens: int | None = None,
) -> "ModelSettings":
    """Build one model's settings from the values of the flags."""
    from memdose_distill.llm.settings import ModelSettings, parse_model_args

    by_model = dict(_parse_price(price) for price in prices or ())
    price = by_model.get(name, by_model.get(""))
    args = parse_model_args(model_args or ())
    return ModelSettings(name, api_base, price, context, concurrency, timeout, args, reply_tokens)


def _parse_price(text: str) -> tuple[str, "Price"]:
    from memdose_distill.llm.settings import Price

    model, _, figures = text.rpartition("=")
    try:
        numbers = [float(figure) for figure in figures.split(",")]
    except ValueError:
        numbers = []
    if len(numbers) not in (2, 3) or not all(0 <= number < math.inf for number in numbers):
        raise InputError(
            f"--price {text}: give dollars for a million input, output and, optionally, cached "
            "tokens, as in 2,8,0.5 or gpt-4.1=2,8,0.5."
        )
    return model, Price(*numbers)


# Choosing guidelines by where they were learned

FromAgent = Annotated[
    list[str] | None,
    Option("--from-agent", help="Only guidelines learned from this agent's runs."),
]
FromEnv = Annotated[
    list[str] | None,
    Option("--from-env", help="Only guidelines learned in this environment."),
]
FromModel = Annotated[
    list[str] | None,
    Option("--from-model", help="Only guidelines learned from this model's runs."),
]


def scope_options(
    from_agent: FromAgent = None, from_env: FromEnv = None, from_model: FromModel = None
) -> "Scope":
    """The option group that limits a command to some of the guidelines."""
    from memdose_dosing.records import Scope

    return Scope(tuple(from_agent or ()), tuple(from_env or ()), tuple(from_model or ()))


# Running episodes

Limit = Annotated[
    int | None,
    Option(
        "--limit",
        min=1,
        help="Use only this many scenarios (tasks with their variants), chosen by --seed.",
    ),
]


def environment_options(
    env: Annotated[
        str,
        Option(
            "--env",
            metavar="NAME",
            help="Where the tasks come from: command (your own agent), practice, appworld, bfcl, "
            "bfcl-turns, an installed plug-in's name, or package.module:Name.",
        ),
    ],
    tasks_file: Annotated[
        Path | None,
        Option(
            "--tasks", metavar="FILE", help="For --env command: a file with one task on each line."
        ),
    ] = None,
    command: Annotated[
        str | None,
        Option("--command", help="For --env command: the shell command that runs your agent."),
    ] = None,
    timeout: Annotated[
        float,
        Option(
            "--timeout",
            min=0.1,
            help="For --env command: the time limit of one episode, in seconds.",
        ),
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
            help="The most model replies. By default 50 on AppWorld (2 with the short prompt), "
            "and 20 for each turn on BFCL (10 with a local model).",
        ),
    ] = None,
    temperature: Annotated[
        float,
        Option("--temperature", min=0, help="The sampling temperature of the built-in agents."),
    ] = 0.0,
    ray: Annotated[
        str | None, Option("--ray", metavar="ADDRESS", help="Run episodes on this Ray cluster.")
    ] = None,
) -> EnvironmentOptions:
    """The option group of the commands that run episodes."""
    return EnvironmentOptions(
        env, tasks_file, command, timeout, prompt, max_steps, temperature, ray
    )
