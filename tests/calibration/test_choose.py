"""`choose_dose` on scripted and simulated models."""

import json
from collections import Counter
from dataclasses import asdict, replace
from itertools import groupby
from statistics import fmean

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from memdose import InputError, Outcome, Task, choose_dose
from tests.support.simulated_models import DOSES, MODELS, WORLDS, right_dose, simulate

TOKENS = dict(zip(DOSES, (100, 110, 160), strict=True))


def tasks_in(scenarios, variants=3):
    return [Task(f"{s}_{v}", str(s)) for s in range(scenarios) for v in range(variants)]


def passing(*doses, tokens=TOKENS):
    return lambda task, dose: Outcome(dose in doses, tokens.get(dose))


def recording(run):
    calls = []

    def recorded(task, dose):
        calls.append((task.id, dose))
        return run(task, dose)

    return calls, recorded


@pytest.mark.parametrize("tokens", [TOKENS, {}])
@pytest.mark.parametrize(
    ("passes", "dose", "pattern"),
    [
        (("full",), "full", "headroom"),
        (("curated",), "curated", "selective"),
        (("curated", "full"), "curated", "selective"),
        (DOSES, "none", "saturated"),
        ((), "none", "floor"),
        (("none", "curated"), "none", "harmed"),
    ],
)
def test_plain_cases_are_settled_early(passes, dose, pattern, tokens):
    verdict = choose_dose(tasks_in(56), passing(*passes, tokens=tokens))
    assert (verdict.dose, verdict.pattern, verdict.conclusive) == (dose, pattern, True)
    assert verdict.gain_proven == (dose != "none")
    assert verdict.episodes <= 252


@pytest.mark.slow
def test_simulated_models_mostly_get_the_right_dose_at_half_a_grid():
    verdicts = [
        (choose_dose(*simulate(WORLDS["base"], rates, seed), seed=seed), rates)
        for rates in MODELS.values()
        for seed in range(40)
    ]
    assert fmean(v.dose == right_dose(rates) for v, rates in verdicts) >= 0.87
    assert fmean(v.episodes for v, _ in verdicts) <= 285  # 200 runs: 2 standard errors over 270


@pytest.mark.slow
def test_no_dose_is_often_proven_when_none_helps_however_long_the_rule_looks():
    verdicts = [
        choose_dose(*simulate(WORLDS["clustered"], (50, 50, 50), seed), confidence=0.99)
        for seed in range(100)
    ]
    proofs = [any(v.doses[dose].versus.gain_proven for dose in DOSES[1:]) for v in verdicts]
    assert fmean(proofs) <= 0.05


def test_four_scenarios_prove_nothing_however_clear():
    verdict = choose_dose(tasks_in(4), passing("curated"))
    assert (verdict.dose, verdict.conclusive, verdict.gain_proven) == ("curated", False, False)
    assert (verdict.episodes, verdict.ended, verdict.more_scenarios) == (36, "tasks", 4)
    assert not choose_dose(tasks_in(3, variants=60), passing("curated")).gain_proven


def test_a_tie_on_a_few_noisy_scenarios_is_not_conclusive():
    def run(task, dose):
        scenario, variant = map(int, task.id.split("_"))
        return Outcome(variant > 0 or scenario % 3 == DOSES.index(dose), TOKENS[dose])

    verdict = choose_dose(tasks_in(12), run)
    assert (verdict.dose, verdict.conclusive) == ("none", False)
    assert verdict.more_scenarios > 0


def test_the_seed_fixes_the_order_and_rounds_are_grouped_by_dose():
    orders = []
    for seed, tasks in ((0, tasks_in(30)), (0, tasks_in(30)), (1, tasks_in(30))):
        calls, run = recording(passing(*DOSES))
        assert choose_dose(tasks, run, seed=seed).episodes == len(calls) == len(set(calls))
        orders.append(calls)
    assert orders[0] == orders[1] != orders[2]
    assert [dose for dose, _ in groupby(orders[0][:72], key=lambda call: call[1])] == list(DOSES)


def test_every_scenario_is_tried_before_any_second_variant():
    calls, run = recording(passing("curated"))
    verdict = choose_dose(tasks_in(56), run)
    assert len({id.split("_")[0] for id, _ in [c for c in calls if c[1] == "none"][:56]}) == 56
    assert verdict.doses["curated"].versus.sgc_scenarios >= 8


def test_an_early_stop_weighs_a_large_scenario_by_its_tasks():
    large = [Task(f"L{s}_{v}", f"L{s}") for s in range(40) for v in range(9)]

    def run(task, dose):
        return Outcome(task.id.startswith("L") == (dose == "full"))

    assert choose_dose([*large, *tasks_in(80, 1)], run, ["none", "full"]).dose == "full"


def test_a_tie_on_few_scenarios_is_undetermined_and_says_what_finding_out_takes():
    verdict = choose_dose(tasks_in(20), passing(*DOSES))
    assert (verdict.dose, verdict.pattern) == ("none", "undetermined")
    assert verdict.more_episodes == 9 * verdict.more_scenarios
    assert verdict.more_tokens == 3 * verdict.more_scenarios * sum(TOKENS.values())
    assert (
        choose_dose(tasks_in(20 + verdict.more_scenarios), passing(*DOSES)).pattern == "saturated"
    )


@pytest.mark.slow
def test_the_words_say_no_more_than_the_intervals_and_the_quoted_gain_is_less_flattering():
    seen, quoted = [], []
    for seed in range(60):
        verdict = choose_dose(*simulate(WORLDS["base"], (50, 50, 50), seed, 19))
        gains = [verdict.doses[dose].versus for dose in DOSES[1:]]
        assert verdict.pattern != "harmed" or any(each.harm_proven for each in gains)
        assert verdict.pattern != "saturated" or all(each.interval[1] <= 6 for each in gains)
        if versus := verdict.doses[verdict.dose].versus:
            seen.append(versus.gain)
            quoted.append(verdict.expected_gain)
    assert fmean(quoted) < 0.8 * fmean(seen)


def test_pass_k_is_the_chance_that_k_trials_all_pass():
    results = iter([True, True, False] * 2)
    verdict = choose_dose(
        [Task("a")],
        lambda task, dose: Outcome(dose == "none" or next(results)),
        DOSES[:2],
        trials=3,
        grid=True,
    )
    assert verdict.doses["curated"].own.pass_k == (66.67, 33.33, 0)


def test_a_hopeless_dose_is_dropped_and_shown_on_shared_tasks():
    tasks, run = simulate(WORLDS["base"], (60, 64, 5), seed=1)
    doses = choose_dose(tasks, run, confidence=0.99).doses
    assert doses["full"].dropped
    assert doses["full"].own.tasks < doses["none"].own.tasks / 2
    assert {result.shared.tasks for result in doses.values()} == {doses["full"].own.tasks}


def test_the_grid_runs_everything_once():
    calls, run = recording(passing("curated"))
    assert choose_dose(tasks_in(20), run, grid=True).conclusive
    assert len(calls) == len(set(calls)) == 180


def test_identical_repeats_change_nothing_and_are_soon_stopped():
    tasks, run = simulate(WORLDS["base"], (50, 56, 52), seed=2, scenarios=20)
    once, often = (choose_dose(tasks, run, grid=True, trials=trials) for trials in (1, 10))
    assert often.deterministic
    assert often.episodes < 1.25 * once.episodes
    assert (often.dose, often.confidence) == (once.dose, once.confidence)
    assert often.doses["curated"].versus == once.doses["curated"].versus


def test_repeats_of_a_noisy_model_narrow_the_interval():
    rng = np.random.default_rng(0)

    def width(trials):
        run = lambda task, dose: Outcome(rng.random() < 0.5)  # noqa: E731
        low, high = (
            choose_dose(tasks_in(20), run, grid=True, trials=trials).doses["full"].versus.interval
        )
        return high - low

    assert width(6) < 0.7 * width(1)


def test_money_outranks_tokens_and_a_clearly_cheaper_large_dose_wins_a_tie():
    cached = {"none": 0.05, "curated": 0.06, "full": 0.02}
    verdict = choose_dose(
        tasks_in(56), lambda t, dose: Outcome(True, TOKENS[dose], cost=cached[dose])
    )
    assert (verdict.dose, verdict.pattern) == ("full", "saturated")
    assert verdict.doses["full"].versus.cost_change == -60


def test_noise_in_tokens_does_not_make_a_larger_dose_look_cheaper():
    rng = np.random.default_rng(0)
    run = lambda task, dose: Outcome(True, int(TOKENS[dose] * rng.lognormal(0, 0.8)))  # noqa: E731
    assert Counter(choose_dose(tasks_in(56), run).dose for _ in range(20)) == {"none": 20}


def test_partial_credit_alone_is_no_gain():
    def run(task, dose):
        passed = int(task.scenario) % 2 == 0
        return Outcome(passed, TOKENS[dose], 1.0 if passed else 0.7 * (dose == "full"))

    assert choose_dose(tasks_in(56), run).dose == "none"


@pytest.mark.slow
def test_partial_credit_that_tracks_passes_saves_episodes():
    def episodes(keep):
        total = 0
        for seed in range(25):
            tasks, run = simulate(WORLDS["near-credit"], MODELS["selective"], seed)
            blind = lambda task, dose, run=run: replace(run(task, dose), score=None)  # noqa: E731
            total += choose_dose(tasks, run if keep else blind).episodes
        return total

    assert episodes(keep=True) < episodes(keep=False)


def test_sgc_can_choose_another_dose_than_tgc():
    def run(task, dose):
        scenario, variant = map(int, task.id.split("_"))
        return Outcome(scenario % 2 == 0 if dose == "curated" else variant > 0, TOKENS[dose])

    assert choose_dose(tasks_in(56), run).dose == "none"
    by_sgc = choose_dose(tasks_in(56), run, metric="sgc")
    assert (by_sgc.dose, by_sgc.gain_proven) == ("curated", True)


def test_any_list_of_doses():
    assert choose_dose(tasks_in(20), passing(*DOSES), DOSES[::-1]).dose == "none"
    verdict = choose_dose(tasks_in(20), passing("large"), ["small", "large"])
    assert (verdict.dose, verdict.baseline, verdict.pattern) == ("large", "small", "headroom")
    alone = choose_dose(tasks_in(20), passing("full"), ["full"])
    assert (alone.dose, alone.gain_proven, alone.episodes) == ("full", False, 24)


def test_an_exception_is_retried_then_raised_and_never_scored(caplog):
    calls = Counter()

    def flaky(task, dose):
        calls[task.id, dose] += 1
        if task.id == "0_0" and calls[task.id, dose] < 3:
            raise TimeoutError("provider")
        return Outcome(True)

    assert choose_dose(tasks_in(4), flaky).doses["none"].own.tgc == 100
    assert "TimeoutError" in caplog.text
    calls.clear()
    with pytest.raises(TimeoutError):
        choose_dose(tasks_in(4), flaky, retries=1)


@pytest.mark.parametrize(
    "wrong",
    [
        {"tasks": []},
        {"tasks": [Task("a"), Task("a")]},
        {"doses": []},
        {"doses": ["none", "none"]},
        {"margin": 3},
        {"margin": float("nan")},
        {"confidence": 95},
        {"metric": "f1"},
        {"trials": 0},
        {"run": lambda task, dose: True},
        {"run": lambda task, dose: Outcome(None)},
        {"run": lambda task, dose: Outcome(True, score=80)},
        {"run": lambda task, dose: Outcome(True, tokens=float("nan"))},
    ],
)
def test_bad_input_is_refused(wrong):
    with pytest.raises(InputError):
        choose_dose(**{"tasks": tasks_in(2), "run": passing()} | wrong)


@pytest.mark.filterwarnings("error")
@given(
    sizes=st.lists(st.integers(1, 9), min_size=1, max_size=25),
    rates=st.lists(st.sampled_from([0, 0.1, 0.5, 1]), min_size=1, max_size=6),
    metric=st.sampled_from(["tgc", "sgc"]),
    trials=st.integers(1, 3),
    margin=st.sampled_from([0, 0.03, 0.5]),
    seed=st.integers(0, 99),
)
def test_any_shape_of_input_gives_a_sound_verdict(sizes, rates, metric, trials, margin, seed):
    rng = np.random.default_rng(seed)
    tasks = [Task(f"{s}_{v}", str(s)) for s, size in enumerate(sizes) for v in range(size)]

    def run(task, dose):
        score = rng.choice([None, rng.random()])
        return Outcome(rng.random(1)[0] < rates[int(dose)], rng.integers(0, 3), score)

    doses = [str(number) for number in range(len(rates))]
    verdict = choose_dose(tasks, run, doses, margin, seed, metric=metric, trials=trials)
    json.dumps(asdict(verdict), allow_nan=False)
    assert verdict.dose in doses
    assert verdict.episodes <= verdict.grid_episodes
    for result in verdict.doses.values():
        assert result.own.tgc_interval[0] <= result.own.tgc <= result.own.tgc_interval[1]
        if versus := result.versus:
            assert versus.interval[0] <= versus.gain <= versus.interval[1]
            assert versus.interval[0] < versus.interval[1]
