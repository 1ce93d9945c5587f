"""Options that several commands share, so that each has one name and one meaning."""

import math
from pathlib import Path
from typing import Annotated

from typer import Option

from memdose_distill.llm.settings import ModelSettings, Price, parse_model_args
from memdose_dosing.errors import InputError
from memdose_dosing.guideline import Scope

DEFAULT_LIBRARY = Path(".memdose")

LibraryDir = Annotated[
    Path, Option("--library", envvar="MEMDOSE_LIBRARY", metavar="DIR", help="The library's folder.")
]
AsJson = Annotated[bool, Option("--json", help="Print the result as one JSON value.")]
DryRun = Annotated[bool, Option("--dry-run", help="Estimate tokens and cost, and spend nothing.")]
Seed = Annotated[int, Option("--seed", help="Fixes every random choice.")]

MODEL_HELP = "A litellm model name, or local/<hub id or .gguf file>."
ApiBase = Annotated[
    str | None,
    Option("--api-base", metavar="URL", help="A model server of your own."),
]
BudgetUsd = Annotated[
    float | None,
    Option("--budget", metavar="USD", min=0, help="Spend at most this."),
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
    Option("--context", min=1, help="The model's context, in tokens."),
]
Concurrency = Annotated[
    int,
    Option("--concurrency", min=1, help="Calls or episodes at once."),
]
RequestTimeout = Annotated[
    float,
    Option("--request-timeout", min=0.1, help="Seconds for one request."),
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

FromAgent = Annotated[
    list[str] | None,
    Option("--from-agent", help="Only guidelines that this agent taught."),
]
FromEnv = Annotated[
    list[str] | None,
    Option("--from-env", help="Only those taught in this environment."),
]
FromModel = Annotated[
    list[str] | None,
    Option("--from-model", help="Only those that this model taught."),
]


def scope(
    agents: list[str] | None, environments: list[str] | None, models: list[str] | None
) -> Scope:
    return Scope(tuple(agents or ()), tuple(environments or ()), tuple(models or ()))


def model_settings(
    name: str,
    api_base: str | None = None,
    prices: list[str] | None = None,
    context: int | None = None,
    concurrency: int = 8,
    timeout: float = 300.0,
    model_args: list[str] | None = None,
    reply_tokens: int | None = None,
) -> ModelSettings:
    by_model = dict(_parse_price(price) for price in prices or ())
    price = by_model.get(name, by_model.get(""))
    args = parse_model_args(model_args or ())
    return ModelSettings(name, api_base, price, context, concurrency, timeout, args, reply_tokens)


def _parse_price(text: str) -> tuple[str, Price]:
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
