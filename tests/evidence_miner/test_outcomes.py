"""What passes, answer keys and feedback teach where no error does."""

import json
import random

import pytest

from distill.run import Step
from tests.support.evidence_runs import mine, run, texts, tool

GUESTS = ["ana", "ben", "cho", "dev", "eli", "fay", "gus", "hal"]


def invited(n, source, looked_up):
    badge = f"B-{n}{n}7" if looked_up else "B-0000"
    first = [tool(source, result=json.dumps({"badge_id": badge}), guest=GUESTS[n])] * looked_up
    return run(n, *first, tool("admit", badge_id=badge), success=looked_up, task=GUESTS[n])


def test_an_argument_that_failing_runs_make_up_is_to_come_from_its_look_up():
    (lesson,) = mine([invited(n, "find_badge", n < 4) for n in range(8)])
    assert "`badge_id` for admit" in lesson.text and "result of find_badge" in lesson.text
    assert (lesson.checked.kept_worked, lesson.checked.broke_failed) == (4, 4)
    assert lesson.about_arguments and not lesson.by_request


def test_passes_alone_teach_a_source_but_not_for_every_task():
    (lesson,) = mine([invited(n, "find_badge", True) for n in range(4)])
    assert lesson.by_request


def test_a_source_that_is_a_write_is_never_named():
    (lesson,) = mine([invited(n, "issue_badge", n < 4) for n in range(8)])
    assert "issue_badge" not in f"{lesson.text} {lesson.when} {lesson.tools}"


def chat(n, *turns, success=True):
    steps = [s for text, names in turns for s in (Step("user", text), *map(tool, names))]
    return run(n, *steps, task=turns[0][0], success=success)


def test_a_procedure_is_learned_by_turn_without_one_tasks_extras():
    def turns(n):
        extra = ["send_flowers"] * (n == 0)
        yield f"Tell me the weather for {GUESTS[n]}", ["sign_in", "get_weather"]
        if n < 5:
            yield f"Now retire the van of {GUESTS[n]}", ["drain_tank", *extra, "scrap_van"]

    (lesson,) = mine([chat(n, *turns(n)) for n in range(8)])
    assert lesson.text == "Call drain_tank, then scrap_van."
    assert "retire the van" in lesson.when and not any(name in lesson.when for name in GUESTS)
    assert lesson.by_request and all("retire" in request for request in lesson.requests)


def test_look_ups_that_the_agent_makes_anywhere_are_no_part_of_a_procedure():
    rng = random.Random(0)

    def turn(n):
        idle = ["whoami", *(name for name in ("get_news", "list_notes") if rng.random() < 0.6)]
        if n % 2:
            return f"Retire van {n}", [*idle, "drain_tank", "scrap_van"]
        return f"Wash bus {n}", [*idle, "wash_bus"]

    assert texts([chat(n, turn(n)) for n in range(24)]) == ["Call drain_tank, then scrap_van."]


def test_a_call_made_after_the_run_was_lost_is_not_banned():
    lost = [run(n, tool("fix", "E1"), tool("give_up"), success=False) for n in range(9)]
    assert texts([*lost, *(run(n, tool("fix"), success=True) for n in range(9, 27))]) == []


def test_steps_that_like_requests_often_do_without_are_no_procedure():
    answers = [["drain_tank", "scrap_van"], ["scrap_van"], ["sell_van"]]
    assert texts([chat(n, (f"Retire van {n}", answers[n % 3])) for n in range(12)]) == []


def test_a_write_that_only_failing_runs_make_is_banned_but_chance_ones_are_not():
    def log(seed, harmful):
        rng = random.Random(seed)
        for n in range(100):
            names = [f"touch{'abcdefghij'[i]}" for i in range(10) if rng.random() < 0.15]
            passed = rng.random() < 0.7 and harmful not in names
            yield run(n, *map(tool, names), success=passed, task=f"Job {n}")

    assert sum(bool(texts(list(log(seed, None)))) for seed in range(10)) <= 1
    assert [text.split(" unless")[0] for text in texts(list(log(2, "toucha")))] == [
        "Do not call toucha"
    ]


def keyed(n, made, expected):
    task = f'Bill room {n} for "late checkout"'
    return run(n, *made, task=task, success=False, expected=tuple(expected))


@pytest.mark.parametrize(
    ("made", "right", "said"),
    [
        (lambda n: 10.5 + n, lambda n: 1050 + 100 * n, "multiply by 100"),
        (lambda n: f"0{n + 1}/11/2031", lambda n: f"2031-11-0{n + 1}", "YYYY-MM-DD"),
        (lambda n: "Late Checkout", lambda n: "late checkout", "as the user wrote it"),
    ],
)
def test_an_argument_that_is_wrong_in_one_way_teaches_the_way(made, right, said):
    runs = [keyed(n, [tool("bill", x=made(n))], [tool("bill", x=right(n))]) for n in range(4)]
    (text,) = texts(runs)
    assert said in text and not any(str(right(n)) in text for n in range(4))


def test_a_tasks_own_answer_reaches_no_guideline():
    def steps(n):
        right = tool("bill", payer=GUESTS[n], fee=7300 + n)
        return [tool("bill", "E4" * (n % 2), payer="zed", fee=1)], [right]

    said = " ".join(f"{x.text} {x.when}" for x in mine([keyed(n, *steps(n)) for n in range(8)]))
    assert not any(answer in said for answer in (*GUESTS, "730"))


def test_the_key_shows_the_fix_that_the_agent_never_found():
    def steps(n):
        return [tool("ring", "Nobody there", to=f"555-010{n}")], [tool("ring", to=f"555010{n}")]

    assert "`to` as digits only" in texts([keyed(n, *steps(n)) for n in range(3)])[0]


def test_a_call_that_the_key_keeps_lacking_gets_a_caution():
    wrong = [keyed(n, [tool("waive_fee", room=n)], []) for n in range(4)]
    right = [
        run(n, tool("waive_fee", room=n), success=True, expected=(tool("waive_fee", room=n),))
        for n in range(4, 8)
    ]
    (text,) = texts(wrong + right)
    assert text.startswith("Before you call waive_fee, check")


@pytest.mark.parametrize(
    ("feedback", "learned"),
    [
        ("The reply must quote the booking reference. Room {n} was fine.", True),
        ("The final state did not match the expected one.", False),
        ("The agent never said: 4{n}0", False),
    ],
)
def test_feedback_that_recurs_and_says_what_to_do_is_kept(feedback, learned):
    runs = [run(n, tool("book"), success=False, feedback=feedback.format(n=n)) for n in range(4)]
    assert ["booking reference" in text for text in texts(runs)] == [True] * learned
