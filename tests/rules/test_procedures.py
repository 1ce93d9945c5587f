"""Steps that right answers take with a call, and that failing runs leave out."""

import random
from dataclasses import replace

import pytest

from memdose_distill.records import Step
from tests.support.evidence_runs import mine, run, texts, tool

RETIRE = "Call drain_tank, then scrap_van."


def chat(n, *turns, success=True):
    steps = [s for text, names in turns for s in (Step("user", text), *map(tool, names))]
    return run(n, *steps, task=turns[0][0], success=success)


def others():
    """Requests of another kind, and runs that scrapped a van without draining it."""
    washed = [chat(n, (f"Wash bus {n}", ["wash_bus"])) for n in range(50, 60)]
    return washed + [chat(n, (f"Retire van {n}", ["scrap_van"]), success=False) for n in (60, 61)]


def retired(count=6):
    return [chat(n, (f"Retire van {n}", ["drain_tank", "scrap_van"])) for n in range(count)]


def test_a_procedure_is_learned_by_turn_and_cites_only_the_runs_that_broke_it():
    def turns(n):
        yield "Tell me the weather", ["sign_in", "get_weather"]
        yield f"Now retire van {n}", ["drain_tank", *["send_flowers"] * (n == 0), "scrap_van"]

    (lesson,) = mine([chat(n, *turns(n)) for n in range(6)] + others())
    assert (lesson.when, lesson.text) == ("a request needs scrap_van", RETIRE)
    assert lesson.by_request and [citation.run for citation in lesson.citations] == ["r60", "r61"]


@pytest.mark.parametrize("calls", [[], ["find_van"], ["drain_tank", "scrap_van"]])
def test_runs_that_failed_in_another_way_did_not_break_it(calls):
    failed = [chat(n, (f"Retire van {n}", calls), success=False) for n in range(60, 65)]
    assert texts(retired() + others()[:-2] + failed) == []


def test_look_ups_that_the_agent_makes_anywhere_are_no_part_of_it():
    rng = random.Random(0)

    def turn(n):
        idle = ["whoami", *(name for name in ("get_news", "list_notes") if rng.random() < 0.6)]
        if n % 2:
            return f"Retire van {n}", [*idle, "drain_tank", "scrap_van"]
        return f"Wash bus {n}", [*idle, "wash_bus"]

    assert texts([chat(n, turn(n)) for n in range(24)] + others()[-2:]) == [RETIRE]


def test_a_step_that_passing_runs_often_do_without_is_no_procedure():
    bare = [chat(n, (f"Retire van {n}", ["scrap_van"])) for n in range(10, 14)]
    assert texts(retired() + bare + others()) == []


def test_a_step_from_an_earlier_turn_counts_as_taken():
    turns = ("Empty it", ["drain_tank"]), ("Retire the van", ["scrap_van"])
    assert texts(retired() + [chat(n, *turns) for n in range(10, 14)] + others()) == [RETIRE]


def test_the_parts_of_one_conversation_are_one_scenario():
    assert texts([replace(each, scenario="one") for each in retired()] + others()) == []


def test_it_gives_settings_and_what_is_handed_on_but_no_tasks_values():
    def steps(n):
        yield tool("drain_tank", level=0.5, van=n)
        yield tool("drain_tank", level=0, van=n, mode="Fast")
        yield tool("get_quote", result=f'{{"price": {n}41.5}}')
        yield tool("scrap_van", price=float(f"{n}41.5"), kind="steel")

    vans = [run(n, *steps(n), task=f"Retire van {n}", success=True) for n in range(1, 9)]
    assert texts(vans + others()) == [
        "Call drain_tank(level=0, …), then get_quote, then scrap_van with `price` from that result."
    ]


def test_a_condition_has_only_a_word_that_names_one_of_the_steps():
    def asked(n, text, names, success=True):
        return chat(n, (f"Yes, {text} {n}", names), success=success)

    runs = [asked(n, "ship the frozen crate", ["pack_frozen", "ship"]) for n in range(4)]
    runs += [asked(n, "ship the frozen crate", ["ship"], False) for n in (4, 5)]
    runs += [asked(n, "ship the box", ["ship"]) for n in range(6, 14)]
    (lesson,) = mine(runs)
    assert lesson.when == 'a request needs ship and mentions "frozen"'


def left_out(n, **fields):
    key = tool("scrap_van"), tool("return_plates")
    return run(n, key[0], task=f"Scrap van {n}", success=False, expected=key, **fields)


def test_a_step_that_only_the_key_has_is_named_unless_the_agent_lacks_it():
    assert texts([left_out(n) for n in range(4)]) == ["Call scrap_van, then return_plates."]
    assert texts([left_out(n, tools={"scrap_van": "Scraps it."}) for n in range(4)]) == []


def test_it_says_where_to_stop_only_if_runs_failed_by_going_on():
    key = tool("drain_tank"), tool("scrap_van")
    overran = [
        run(n, *key, tool(f"order_{'abc'[n - 20]}"), task="Retire it", success=False, expected=key)
        for n in (20, 21, 22)
    ]
    assert texts(retired() + others() + overran) == [
        f"{RETIRE} Make no further call unless the request asks for more."
    ]
