from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memdose_distill.llm.budget import Budget, cost_from_table
from memdose_distill.llm.client import LLMClient
from memdose_distill.llm.errors import BudgetExhausted, ModelError
from memdose_distill.llm.models import ModelInfo
from memdose_distill.llm.settings import ModelSettings, Price
from memdose_dosing.errors import InputError
from tests.support.model_server import Scripted, prompt_text
from tests.support.teaching import say, scripted

DOLLAR_A_TOKEN = Price(0, 1_000_000)


def spend_all(llm, calls):
    def one(_):
        try:
            return say(llm).usage.cost
        except BudgetExhausted:
            return 0

    with ThreadPoolExecutor(8) as pool:
        return sum(pool.map(one, range(calls)))


def writing(tokens):
    return lambda _: Scripted("x", usage={"prompt_tokens": 1, "completion_tokens": tokens})


def test_cached_tokens_cost_their_own_price():
    usage = {"prompt_tokens": 1000, "completion_tokens": 10}
    usage["prompt_tokens_details"] = {"cached_tokens": 800}
    with scripted(lambda _: Scripted("x", usage=usage), price=Price(2, 8, 0.5)) as (llm, _):
        say(llm)
        say(llm)
    bill = llm.usage
    assert (bill.calls, bill.input, bill.cached, bill.output) == (2, 2000, 1600, 20)
    assert bill.cost == pytest.approx(2 * (200 * 2 + 800 * 0.5 + 10 * 8) / 1e6)
    assert bill.cost_uncached == pytest.approx(2 * (1000 * 2 + 10 * 8) / 1e6)


def test_anthropic_cache_reads_and_writes_are_counted_and_priced():
    body = """{"id": "m", "type": "message", "role": "assistant", "model": "claude-sonnet-4-5",
        "content": [{"type": "text", "text": "Hi"}], "stop_reason": "end_turn",
        "usage": {"input_tokens": 100, "output_tokens": 10,
                  "cache_read_input_tokens": 2000, "cache_creation_input_tokens": 1000}}"""
    with scripted(lambda _: Scripted(body=body), name="claude-sonnet-4-5") as (llm, server):
        usage = say(llm, seed=1).usage
    assert (usage.input, usage.cached) == (3100, 2000)
    assert usage.cost == pytest.approx((100 * 3 + 2000 * 0.3 + 1000 * 3.75 + 10 * 15) / 1e6)
    assert len(server.requests) == 1


def test_a_long_prompt_is_priced_in_its_tier():
    row = {"input_cost_per_token": 1, "output_cost_per_token": 10}
    row |= {"input_cost_per_token_above_200k_tokens": 2}
    assert cost_from_table(ModelInfo("p", row), 200_000, 1, 0, 0).cost == 200_010
    assert cost_from_table(ModelInfo("p", row), 200_001, 1, 0, 0).cost == 400_012


@pytest.mark.parametrize("name", ["anthropic/claude-invented", "openai/invented", "local/a/b"])
def test_an_unknown_price_is_unknown_and_cannot_keep_a_budget(name):
    with LLMClient(ModelSettings(name)) as llm:
        assert llm.price is None
        assert llm.estimate_cost(1000, 1000).cost is None
    with pytest.raises(InputError, match="--price"), LLMClient(ModelSettings(name), Budget(1)):
        pass


def test_a_known_model_has_its_price_and_context():
    with LLMClient(ModelSettings("openai/gpt-4.1")) as llm:
        assert llm.estimate_cost(1_000_000, 0).cost == pytest.approx(2)
        assert llm.context_window > 1_000_000


def test_missing_usage_is_estimated_and_said_once():
    with scripted(lambda _: Scripted("x" * 40, usage={}), price=Price(1, 1)) as (llm, server):
        say(llm)
        usage = say(llm, "y" * 400).usage
    assert usage.input >= 100
    assert usage.output == 10
    assert usage.cost > 0
    assert ["estimates" in note for note in server.notes] == [True]


def test_the_budget_holds_with_many_calls_in_flight():
    budget = Budget(35)
    with scripted(writing(10), delay=0.05, price=DOLLAR_A_TOKEN, budget=budget) as (
        llm,
        server,
    ):
        assert spend_all(llm, 30) == budget.spent == 30
    assert len(server.requests) == 3


def test_calls_wait_for_reservations_rather_than_give_up():
    budget = Budget(25)
    with scripted(writing(1), delay=0.02, price=DOLLAR_A_TOKEN, budget=budget) as (llm, _):
        assert spend_all(llm, 30) == 16  # the next could cost 10, and 9 are left


def test_a_provider_that_counts_more_than_expected_raises_the_reservations():
    with scripted(writing(40), price=DOLLAR_A_TOKEN, budget=Budget(100)) as (llm, _):
        say(llm)
        assert spend_all(llm, 10) == 40


def test_clients_share_a_budget():
    budget = Budget(15)
    with scripted(writing(10), price=DOLLAR_A_TOKEN, budget=budget) as (llm, _):
        say(llm)
    with scripted(writing(10), price=DOLLAR_A_TOKEN, budget=budget) as (llm, server):
        assert spend_all(llm, 2) == len(server.requests) == 0


@pytest.mark.slow
def test_a_request_that_timed_out_counts_as_spent():
    def reply(request):
        return Scripted("", delay=30 if "Hello" in prompt_text(request) else 0)

    budget = Budget(1000)
    options = {"price": DOLLAR_A_TOKEN, "budget": budget, "reply_tokens": 10}
    with scripted(reply, timeout=1, **options) as (llm, _):  # noqa: SIM117
        with pytest.raises(ModelError):
            say(llm)
    assert budget.spent == 30


@given(st.integers(0, 100), st.lists(st.tuples(st.integers(0, 30), st.floats(0, 1), st.booleans())))
def test_spending_never_passes_the_cap(cap, calls):
    budget, held = Budget(cap), []
    for worst, share, settle_one in calls:
        try:
            if budget.reserve(worst):
                held.append((worst, int(worst * share)))
        except BudgetExhausted:
            assert budget.spent + worst > cap
        if settle_one and held:
            budget.settle(*held.pop(0))
        assert budget.spent + sum(worst for worst, _ in held) <= cap
