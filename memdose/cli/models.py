"""The option group of the commands that call a model."""

from collections.abc import Callable

from memdose.cli import options
from memdose_distill.llm.settings import ModelSettings

Reach = Callable[[str], ModelSettings]
"""Gives the settings for a model's name."""


def model_options(
    api_base: options.ApiBase = None,
    prices: options.Prices = None,
    context: options.ContextWindow = None,
    concurrency: options.Concurrency = 8,
    request_timeout: options.RequestTimeout = 300.0,
    model_args: options.ModelArgs = None,
    reply_tokens: options.ReplyTokens = None,
) -> Reach:
    return lambda name: options.model_settings(
        name, api_base, prices, context, concurrency, request_timeout, model_args, reply_tokens
    )
