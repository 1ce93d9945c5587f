import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from memdose_distill.llm.budget import Budget
from memdose_distill.llm.errors import BudgetExhausted, JobStopped
from memdose_distill.llm.settings import ModelSettings, Price
from memdose_dosing.records import Outcome
from memdose_eval.environments.own_agent.environment import FunctionEnvironment
from memdose_eval.episodes.protocol import EpisodeError
from tests.support.own_agent import ADVICE, LINE, job, request_for

PRICED = ModelSettings("scripted", price=Price(2, 8, 0.5))


def attempt(result):
    return FunctionEnvironment(lambda request: result, PRICED).attempt(request_for())


def test_split_tokens_are_priced_with_and_without_the_cache():
    usage = attempt({"success": 1, "tokens": {"input": 1000, "output": 100, "cached": 800}}).usage
    assert (usage.tokens, usage.cost, usage.cost_uncached) == pytest.approx((1100, 0.0016, 0.0028))


def test_a_bare_total_never_gets_a_cost():
    usage = attempt({"success": True, "tokens": 1100}).usage
    assert (usage.tokens, usage.cost, usage.cost_uncached) == (1100, None, None)


def test_an_outcome_and_its_own_cost_are_taken():
    found = attempt(Outcome(False, tokens=9, score=0.5, cost=0.25))
    assert (found.success, found.score, found.usage.cost) == (False, 0.5, 0.25)


@pytest.mark.parametrize(
    "result",
    [None, True, [], {}, {"success": None}, {"success": "no"}, {"success": 0.5}]
    + [
        {"success": True, field: value}
        for field, values in {
            "score": [2, -1, "1", float("nan")],
            "cost": [-1, float("inf"), "free"],
            "tokens": [-1, "9", 10**400, {"input": 1}, {"input": 1, "output": 1, "cached": 2}],
            "messages": [7],
        }.items()
        for value in values
    ],
)
def test_a_result_that_needs_guessing_is_an_error(result):
    with pytest.raises(EpisodeError):
        attempt(result)


@pytest.mark.parametrize("role", ["system", "user"])
@pytest.mark.parametrize("dress", [str, partial(textwrap.indent, prefix="  > ")])
def test_echoed_guidelines_are_not_the_agents_own_words(role, dress):
    said = {"system": "Be brief.", "user": LINE["instruction"], "assistant": "Done."}
    said[role] += "\n\n" + dress(job().selection.text)
    messages = [{"role": who, "content": text} for who, text in said.items()]
    found = attempt({"success": True, "messages": messages})
    assert "Be brief." in found.instructions and LINE["instruction"] in found.steps[0].text
    assert ADVICE not in found.instructions + found.steps[0].text


@pytest.mark.parametrize("failure", [ValueError("bad\nday"), SystemExit(2), TimeoutError()])
def test_whatever_it_raises_is_an_error(failure):
    def broken(request):
        raise failure

    with pytest.raises(EpisodeError, match=f"broken raised {type(failure).__name__}"):
        FunctionEnvironment(broken, PRICED).attempt(request_for())


def test_a_call_past_the_time_limit_is_abandoned():
    release = threading.Event()
    with pytest.raises(EpisodeError, match="time limit"):
        FunctionEnvironment(lambda request: release.wait(), PRICED, timeout=0.05).attempt(
            request_for()
        )
    release.set()


def test_it_may_be_async_and_cannot_alter_the_task():
    async def greedy(request):
        return {"success": request["task"]["mine"]["expect"].pop()}

    env = FunctionEnvironment(greedy, PRICED)
    assert env.attempt(request_for()).success and env.attempt(request_for()).success


def test_functions_that_differ_do_not_share_episodes():
    def bound(prompt):
        return lambda request: {"success": prompt}

    def general(request, prompt):
        return {"success": prompt}

    functions = [bound("a"), bound("b"), partial(general, prompt="a"), partial(general, prompt="b")]
    functions += [lambda request: 1, lambda request: 2, bound("a")]
    prints = [FunctionEnvironment(f, PRICED).fingerprint(job().task) for f in functions]
    assert len(set(prints)) == 6 and prints[0] == prints[-1]


def test_the_budget_holds_with_episodes_in_flight():
    budget, charged = Budget(1.0), []

    def spend(request):
        charged.append(0.02 if request["dose"] == "none" else 0.09)
        cost = 0.02 if request["dose"] == "none" else 0.09
        threading.Event().wait(0.02)
        return {"success": True, "cost": cost}

    env = FunctionEnvironment(spend, PRICED, budget)
    with ThreadPoolExecutor(32) as pool:
        started = [
            pool.submit(env.attempt, request_for(dose)) for dose in ["none"] * 5 + ["full"] * 40
        ]
    assert {type(future.exception()) for future in started} == {type(None), BudgetExhausted}
    assert 0.8 < sum(charged) <= 1.0
    assert budget.spent == pytest.approx(sum(charged))


def test_one_cheap_episode_does_not_start_many_dear_ones_and_an_excess_is_said(caplog):
    budget, costs = Budget(1.0), iter([0.001, *[1.5] * 20])

    def spend(request):
        threading.Event().wait(0.05)
        return {"success": True, "cost": next(costs)}

    env = FunctionEnvironment(spend, PRICED, budget)
    with ThreadPoolExecutor(16) as pool:
        for _ in range(16):
            pool.submit(env.attempt, request_for())
    assert budget.spent == pytest.approx(1.501)
    assert "$1.5010, which is over the budget of $1" in caplog.text


def test_a_budget_is_refused_once_the_cost_proves_unknown():
    env = FunctionEnvironment(lambda request: Outcome(True, tokens=5), PRICED, Budget(9))
    assert env.attempt(request_for()).success
    with pytest.raises(JobStopped, match="cost is unknown"):
        env.attempt(request_for())


def test_a_budget_of_nothing_starts_nothing():
    with pytest.raises(BudgetExhausted):
        FunctionEnvironment(pytest.fail, PRICED, Budget(0)).attempt(request_for())


def test_a_model_that_litellm_does_not_know_is_only_a_label():
    result = {"success": True, "tokens": {"input": 9, "output": 1}}
    env = FunctionEnvironment(lambda request: result, ModelSettings("my-own-label"))
    env.check(job(line={**LINE, "instruction": "long " * 5000}))
    assert env.attempt(request_for()).usage.cost is None
