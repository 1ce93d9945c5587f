"""What passes and answer keys teach where no error does."""

import json
from dataclasses import replace

import pytest

from memdose_distill.records import Step
from tests.support.evidence_runs import mine, run, texts, tool

GUESTS = ["ana", "ben", "cho", "dev", "eli", "fay", "gus", "hal"]


def invited(n, source, looked_up):
    badge = f"B-{n}{n}7" if looked_up else "B-0000"
    first = [tool(source, result=json.dumps({"badge_id": badge}), guest=GUESTS[n])] * looked_up
    return run(n, *first, tool("admit", badge_id=badge), success=looked_up, task=GUESTS[n])


def test_an_argument_that_failing_runs_make_up_is_to_come_from_its_look_up():
    (lesson,) = mine([invited(n, "find_badge", n < 4) for n in range(8)])
    assert "`badge_id` for admit" in lesson.text and "first call find_badge" in lesson.text
    assert (lesson.checked.kept_worked, lesson.checked.broke_failed) == (4, 4)
    assert lesson.about_arguments and not lesson.by_request


def test_a_source_that_is_a_write_is_never_named():
    lessons = mine([invited(n, "issue_badge", n < 4) for n in range(8)])
    (lesson,) = (x for x in lessons if x.about_arguments)
    assert "issue_badge" not in f"{lesson.text} {lesson.when} {lesson.tools}"


def chat(n, *turns, success=True):
    steps = [s for text, names in turns for s in (Step("user", text), *map(tool, names))]
    return run(n, *steps, task=turns[0][0], success=success)


def test_a_call_made_after_the_run_was_lost_is_not_banned():
    lost = [run(n, tool("fix", "E1"), tool("give_up"), success=False) for n in range(9)]
    assert texts([*lost, *(run(n, tool("fix"), success=True) for n in range(9, 27))]) == []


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


def jobs(steps, count=6):
    """Requests to retire a van, among as many of another kind."""
    vans = [run(n, *steps(n), task=f"Retire van {n}", success=True) for n in range(count)]
    return vans + [chat(n, (f"Wash bus {n}", ["wash_bus"])) for n in range(count, 2 * count)]


def test_a_value_that_only_a_look_up_gives_is_taught_as_that_and_not_by_its_form():
    def steps(n):
        names, codes = [f"North {GUESTS[n]}", f"South {GUESTS[n]}"], [f"410{n}1", f"520{n}2"]
        yield Step("user", f"How far is {names[0]} from {names[1]}?")
        yield tool("get_route", "No route", start=names[0], end=names[1])
        for name, code in zip(names, codes, strict=True):
            yield tool("get_postcode", result=f'{{"postcode": "{code}"}}', town=name)
        yield tool("get_route", result='{"km": 12}', start=codes[0], end=codes[1])

    (lesson,) = mine([run(n, *steps(n), success=True) for n in range(5)])
    assert lesson.text.startswith("First call get_postcode for each of `end` and `start`, then")
    assert lesson.errors == ("No route",)


@pytest.mark.parametrize("passes", [False, True])
def test_an_argument_that_the_key_lacks_is_to_be_left_out_only_if_it_fails_the_task(passes):
    made, due = tool("bill", room=1, rush=True), tool("bill", room=1)
    runs = [replace(keyed(n, [made], [due]), success=passes and n > 1) for n in range(4)]
    assert texts(runs) == [
        "In bill, pass as `rush` what the request gives for it, if anything, and make none up."
    ] * (not passes)


def test_words_added_to_the_users_own_are_to_be_left_out():
    due = tool("bill", reason="late checkout")
    runs = [keyed(n, [tool("bill", reason=f"late checkout, room {n}")], [due]) for n in range(3)]
    assert any("pass just those words" in text for text in texts(runs))


def test_a_rule_about_a_tool_has_the_words_by_which_requests_ask_for_it():
    def steps(n):
        error = "`weight` must be at most 900"
        return tool("scrap_van", error, weight=1000 + n), tool("scrap_van", weight=900)

    (lesson,) = (x for x in mine(jobs(steps)) if "900" in x.text)
    assert lesson.cues == ("retir", "van")


def test_one_of_several_expected_calls_shows_no_constant():
    pages = [tool("list_rooms", floor=floor) for floor in range(3)]
    assert texts([keyed(n, [tool("list_rooms")], pages) for n in range(6)]) == []
    (text,) = texts([keyed(n, [tool("list_rooms")], pages[:1]) for n in range(6)])
    assert "always pass `floor` as 0" in text


@pytest.mark.parametrize("as_given_is_right", [False, True])
def test_a_number_in_another_currency_is_to_be_converted(as_given_is_right):
    def capped(n):
        amount, dollars = 1000 * (n + 2), 142.86 * (n + 2) // 1 + 0.25
        convert = tool("convert", result=json.dumps({"usd": dollars}), amount=amount)
        as_given, converted = tool("set_cap", cap=amount), tool("set_cap", cap=dollars)
        steps = (convert, converted) if n < 3 else (as_given,)
        expected = (convert, as_given if n >= 3 and as_given_is_right else converted)
        return run(n, *steps, task=f"Cap it at {amount:,} yuan", success=n < 3, expected=expected)

    found = texts([capped(n) for n in range(6)])
    assert any("another unit or currency" in text for text in found) != as_given_is_right
    assert not any("Never make up" in text for text in found)


@pytest.mark.parametrize("joined", [True, False])
def test_a_call_that_does_the_work_of_two_shows_no_form(joined):
    def mailed(n):
        right = [f"{name}@inn.test" for name in GUESTS[2 * n : 2 * n + 1 + joined]]
        made = tool("mail", to=", ".join(right) if joined else GUESTS[2 * n])
        return keyed(n, [made], [tool("mail", to=address) for address in right])

    assert any("full email address" in text for text in texts(map(mailed, range(4)))) != joined
