"""What is counted, against what each simulated provider billed."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from memdose_distill.llm.budget import Budget
from memdose_distill.llm.errors import BudgetExhausted
from memdose_distill.llm.settings import Price
from tests.support.providers.base import Says
from tests.support.providers.openai import Azure, OpenAI, OpenRouter
from tests.support.teaching import say

pytestmark = pytest.mark.slow

LONG = "word " * 8000


def at_list_price(server, given, written):
    return (
        sum(u["prompt_tokens"] * given + u["completion_tokens"] * written for u in server.usages)
        / 1e6
    )


def spend(llm, threads):
    def until_stopped(_):
        with suppress(BudgetExhausted):
            while True:
                llm.answer([{"role": "user", "content": "Go."}], max_tokens=2000)

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(until_stopped, range(threads)))


def test_a_reply_with_no_choices_is_billed(hosted):
    """The usage in a response is what was billed, whatever else it holds."""
    budget = Budget(1)
    model = hosted(OpenAI(lambda _: Says("x" * 4000)), "gpt-4.1", budget)
    model.server.drops_choices = 2
    reply = say(model.llm, max_tokens=2000)
    billed = pytest.approx(at_list_price(model.server, 2, 8))
    assert reply.usage.calls == 3
    assert (reply.usage.cost, model.llm.usage.cost, budget.spent) == (billed,) * 3


@pytest.mark.parametrize("price", [None, Price(4, 20, 0.4)])
def test_cache_writes_are_charged(hosted, price):
    """OpenAI's "Prompt caching": from gpt-5.6 on, `cache_write_tokens` cost 1.25 times input."""
    model = hosted(OpenAI(), "gpt-5.6", price=price)
    first, second = (say(model.llm, LONG).usage for _ in range(2))
    assert first.cost == pytest.approx((first.input * 5 + 20) / 1e6)
    assert second.cost == pytest.approx((first.input * 0.4 + 20) / 1e6)
    assert first.cost_uncached == pytest.approx((first.input * 4 + 20) / 1e6)
    assert model.llm.reprice(first) == first


@pytest.mark.parametrize("price", [None, Price(1, 1)])
def test_the_cost_that_openrouter_reports_is_the_cost(hosted, price):
    """OpenRouter's "Usage Accounting": `usage.cost` is what the account was charged."""
    model = hosted(OpenRouter(), "openrouter/some/model", price=price)
    usage = say(model.llm, LONG).usage
    assert usage.cost == model.llm.reprice(usage).cost == model.server.usages[0]["cost"]


def test_a_deployment_is_priced_as_the_model_that_answers(hosted):
    model = hosted(Azure(), "azure/my-deployment")
    assert say(model.llm).usage.cost == pytest.approx(at_list_price(model.server, 1.75, 14))


def test_a_budget_holds_for_a_thinking_model_and_is_nearly_all_used(hosted):
    budget = Budget(0.5)  # two calls' whole room
    model = hosted(
        OpenAI(lambda _: Says("Yes.", thinks=3000)), "gpt-5.2", budget, price=Price(2, 14)
    )
    spend(model.llm, 4)
    assert 0.4 < at_list_price(model.server, 2, 14) == pytest.approx(budget.spent)
    assert budget.spent <= 0.5


def test_a_reported_cost_keeps_a_budget_but_for_the_calls_in_flight(hosted):
    budget, name = Budget(0.5), "openrouter/some/model"
    model = hosted(OpenRouter(lambda _: Says("Yes.", thinks=3000)), name, budget, price=None)
    spend(model.llm, 4)
    costs = [usage["cost"] for usage in model.server.usages]
    assert 0.4 < sum(costs) == pytest.approx(budget.spent)
    assert budget.spent <= 0.5 + 4 * max(costs)
