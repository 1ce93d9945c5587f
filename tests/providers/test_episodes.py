"""The code agent and the commands, on the real engine, against simulated providers."""

import json

import pytest

from memdose_distill.library.store import Store
from memdose_distill.llm.settings import ModelSettings
from memdose_dosing.records import Guideline
from memdose_dosing.render import render
from memdose_eval.environments.registry import open_runner
from memdose_eval.episodes.jobs import Job
from memdose_eval.episodes.protocol import EnvironmentOptions
from tests.support.providers import anthropic
from tests.support.providers.base import Says
from tests.support.providers.openai import OpenAI
from tests.support.scripted_solver import block

pytestmark = pytest.mark.slow

CLAUDE, STEPS = "anthropic/claude-sonnet-5-5", 18
ADVICE = [Guideline(id=str(n), text=f"Rule {n}: {'mind the pages, ' * 10}") for n in range(60)]
DOSES = [
    render((), (), "none"),
    render(ADVICE[:5], ADVICE[5:8], "curated"),
    render(ADVICE, (), "full"),
]


def long_episode(turn):
    return Says(block(f"print('row {turn}, ' * 250)", finish=turn == STEPS - 1), thinks=50)


def least_possible(requests):
    """A bound that no placing of marks beats: each prefix is paid for in the cheapest way."""
    uses = {}
    for request in requests:
        before = 0
        for prefix, size in anthropic.prefixes(anthropic.blocks_of(request)):
            uses.setdefault(prefix, []).append(size - before)
            before = size
    return sum(
        sizes[0] * min(len(sizes), anthropic.WRITE + anthropic.READ * (len(sizes) - 1))
        for sizes in uses.values()
    )


def test_every_dose_pays_what_a_well_built_agent_would(practice, serve, tmp_path):
    """Anthropic's "Prompt caching": only what comes before a mark is cached."""
    server = serve(anthropic.Anthropic(long_episode))
    costs = []
    with (
        Store.open(tmp_path, create=True) as store,
        open_runner(
            EnvironmentOptions("practice"), ModelSettings(CLAUDE, server.api_base), store
        ) as runner,
    ):
        price = runner.environment.llm.price
        for dose in DOSES:
            server.cached.clear()
            [episode] = runner.run([Job(practice.tasks("train")[0], dose)])
            assert episode.usage.calls == STEPS
            paid = sum(map(anthropic.input_units, server.usages[-STEPS:]))
            least = least_possible(server.requests[-STEPS:])
            print(f"{dose.dose}: {paid / least:.3f} of the least, ${episode.usage.cost:.4f}")
            assert least <= paid + 1 < 1.1 * least
            read = anthropic.READ * episode.usage.cached
            billed = (paid - read) * price.input + episode.usage.cached * price.cached
            assert episode.usage.cost * 1e6 == pytest.approx(
                billed + episode.usage.output * price.output
            )
            costs.append(episode.usage.cost)
    assert costs == sorted(costs)
    assert json.dumps(server.requests[-1]).count('"signature"') == STEPS - 1


def test_a_full_context_voids_no_request_and_keeps_most_of_the_cache(practice, serve, tmp_path):
    server = serve(anthropic.Anthropic(long_episode))
    settings = ModelSettings(CLAUDE, server.api_base, context=14_000)
    with (
        Store.open(tmp_path, create=True) as store,
        open_runner(EnvironmentOptions("practice"), settings, store) as runner,
    ):
        [episode] = runner.run([Job(practice.tasks("train")[0], DOSES[0])])
    assert "removed to save room" in json.dumps(server.requests[-1])
    assert (episode.usage.calls, server.refused) == (STEPS, [])
    assert episode.usage.cached > 0.7 * episode.usage.input


def run(cli, server, model, *more, code=0):
    chosen = "--env", "practice", "--split", "train", "--limit", 1, "--concurrency", 1
    return cli("run", *chosen, "--model", model, "--api-base", server.api_base, *more, code=code)


def test_a_model_that_only_thinks_is_not_scored(practice, serve, cli):
    """On Claude, thinking counts against `max_tokens`."""
    server = serve(anthropic.Anthropic(lambda _: Says("Never.", thinks=10**6)))
    done = run(cli, server, CLAUDE, "--json", "--trials", 9, code=1)
    assert "--reply-tokens" in done.json["stopped"]
    assert done.json["tgc"] is None
    assert "spent $" in done.err and "on 7 calls" in done.err


def test_arguments_are_part_of_an_episodes_key_and_a_limit_is_not(practice, serve, cli, tmp_path):
    server = serve(OpenAI(lambda _: Says(block("pass"))))

    def resumed(*more):
        return run(cli, server, "gpt-5.2", "--json", *more).json["resumed"]

    assert [resumed(), resumed("--reply-tokens", 700)] == [0, 3]
    assert resumed("--model-arg", "reasoning_effort=low", "--reply-tokens", 700) == 0
    sent = {(r.get("reasoning_effort"), r["max_completion_tokens"]) for r in server.requests[-4:]}
    assert sent == {("low", 700)}
    (tmp_path / "memdose.toml").write_text('model-arg = ["reasoning_effort=low"]\nreply-tokens = 9')
    assert resumed() == 3
