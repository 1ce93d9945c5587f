"""A rule is delivered only if runs went worse for breaking it, and only if it holds for all."""

import json
from dataclasses import replace

import pytest

from tests.support.evidence_runs import mine, run, shell, texts, tool


def failed(runs):
    return [replace(each, success=False) for each in runs]


def test_a_rule_that_no_run_broke_is_not_delivered():
    def steps(n):
        found = tool("find_loan", result=json.dumps({"loan_id": f"L-77{n}"}), reader=f"reader {n}")
        return found, tool("renew_loan", loan_id=f"L-77{n}")

    assert texts([run(n, *steps(n), success=n > 1) for n in range(9)]) == []


def test_a_made_up_value_is_known_without_outcomes():
    def steps(n):
        if n < 3:
            return [tool("renew_loan", "No such loan", loan_id=f"L-00{n}")]
        found = tool("find_loan", result=json.dumps({"loan_id": f"L-77{n}"}))
        return found, tool("renew_loan", loan_id=f"L-77{n}")

    assert any("first call find_loan" in t for t in texts([run(n, *steps(n)) for n in range(7)]))


def test_a_step_that_only_happens_to_come_before_the_working_calls_is_no_cure():
    refused = [run(n, tool("restock", "E31", shelf=2 * n + 1)) for n in range(6)]
    fine = [run(n, tool("get_stock"), tool("restock", shelf=2 * n - 12)) for n in range(6, 14)]
    assert texts(refused + fine) == []


def test_a_call_that_hard_tasks_need_is_not_banned():
    hard = [run(n, tool("rebook", trip=n), success=False) for n in range(12)]
    assert texts(hard + [run(n, tool("greet"), success=True) for n in range(12, 30)]) == []


def test_a_change_that_only_failing_runs_make_twice_is_to_be_made_once():
    once = [run(n, tool("charge", room=n), success=True) for n in range(4)]
    twice = [run(n, *[tool("charge", room=n)] * 2, success=True) for n in range(4, 8)]
    assert texts(once + twice) == []
    assert texts(once + failed(twice))[0].startswith("Once a call has made its change")


@pytest.mark.parametrize(
    ("error", "arguments"),
    [
        ("contact must be one of: mum, plumber", {"contact": "dad"}),
        ("pet must be one of: Old Tom, Biscuit", {"pet": "cat"}),
        ("amount must be at most 340", {"amount": 900}),
    ],
)
def test_one_customers_values_make_no_rule(error, arguments):
    assert texts(failed([run(0, tool("arrange", error, **arguments))])) == []


def test_one_customer_who_comes_back_is_still_one_customer():
    step = tool("pay", "card must be one of: visa-home, amex-work", card="debit", user_id="u-17")
    assert not any("amex" in text for text in texts([run(n, step) for n in range(4)]))


def test_a_customers_list_stays_out_of_a_rule_that_quotes_the_error():
    def steps(n):
        refused = tool("call", "contact must be one of: mum, plumber", contact="dad", user="u-1")
        return refused, tool("sync_phonebook"), tool("call", contact="dad", user="u-1")

    lessons = mine([run(n, *steps(n)) for n in range(4)])
    assert lessons and "plumber" not in repr(lessons)


def test_what_one_item_offers_is_no_rule_for_the_others():
    def step(n):
        return tool("buy", f"No red for SKU-{n}. Available: tan, jet", sku=f"SKU-{n}", shade="red")

    assert not any("exactly" in text for text in texts([run(n, step(n)) for n in range(5)]))


def refusals(**fields):
    error = "Archived rooms cannot be booked"
    return [run(n, tool("book", error, room=n), tool("book", room=9), **fields) for n in range(3)]


def test_a_rule_is_not_quoted_without_what_it_demands():
    errors = ["The room must be booked by Ann Lee", "The room must be booked by Bo Diaz"]
    runs = [run(n, tool("book", error, room=n), success=False) for n, error in enumerate(errors)]
    assert texts(runs) == []


@pytest.mark.parametrize("verb", ["get", "send"])
@pytest.mark.parametrize("looped, watches_all", [(3, False), (4, True)])
def test_a_loop_on_many_tools_is_a_habit_and_every_tool_is_watched(verb, looped, watches_all):
    names = [f"{verb}_{thing}" for thing in ("note", "card", "file", "order", "invoice")]
    runs = [run(n, *[tool(names[n % looped], id=n)] * 3, success=False) for n in range(8)]
    runs += [run(8 + n, tool(name, id=n), success=True) for n, name in enumerate(names)]
    (check,) = (lesson.check for lesson in mine(runs) if lesson.check)
    assert set(check.before) == set(names if watches_all else names[:looped])


def test_an_error_is_quoted_only_if_it_did_harm_and_the_prompt_does_not_say_it():
    (lesson,) = mine(refusals(success=False))
    assert lesson.text == 'When calling book, keep to its rule: "Archived rooms cannot be booked".'
    assert lesson.kind == "strategy"  # after the error it would say nothing new
    assert texts(refusals(success=True)) == texts(refusals()) == []
    assert texts(refusals(success=False, scenario="one")) == [lesson.text]
    assert texts(refusals(success=False)[:1]) == []
    prompt = "Be brief. A room that is archived cannot be booked."
    assert texts(refusals(success=False, instructions=prompt)) == []


def test_an_error_that_names_a_state_is_quoted_only_with_a_way_to_foresee_it():
    def loaded(n, *first):
        full = tool("load", f"not enough room in van V-{n}1", van=f"V-{n}1")
        steps = *first, full, tool("load", van=f"V-{n}2")
        return run(n, *steps, success=False, task="Load it." if first else f"V-{n}1 or V-{n}2")

    assert texts([loaded(n) for n in range(3)]) == []
    (text,) = texts([loaded(n, tool("list_vans", result=f"V-{n}1 V-{n}2")) for n in range(3)])
    assert "check `van` against the result of list_vans" in text


def test_an_error_that_comes_of_a_made_up_value_is_left_to_the_rule_on_its_source():
    def guessed(n):
        step = tool("admit", "Wrong badge. Please use a badge of the staff", badge_id=f"B-{n}00")
        return run(n, step, success=False)

    def looked_up(n):
        steps = tool("find_badge", result=f"B-{n}77"), tool("admit", badge_id=f"B-{n}77")
        return run(n, *steps, success=True)

    (text,) = texts([*map(guessed, range(4)), *map(looked_up, range(4, 8))])
    assert text.startswith("Never make up `badge_id`")


@pytest.mark.parametrize(
    ("agent", "name", "learned"),
    [
        ("claude-code", "Patch", 0),
        ("claude-code", "mcp__wiki__patch", 1),
        ("gemini-cli", "read_many_files", 0),
        ("gemini-cli", "amend_page", 1),
        ("copilot-cli", "wiki-patch", 1),
    ],
)
def test_a_harness_explains_its_own_tools_but_not_those_that_users_add(agent, name, learned):
    steps = tool(name, "line must be an integer", line="4"), tool(name, line=4)
    assert len(texts([run(n, *steps, agent=agent) for n in range(3)])) == learned


def test_one_slip_that_cost_nothing_is_no_rule():
    slip = run(0, tool("note", "'title' is a required property"), tool("note", title="a"))
    assert texts([slip]) == []
    assert texts(failed([slip])) == ["In note, always pass `title`."]


def test_a_step_is_named_only_if_the_agent_has_it():
    refused = tool("weigh", "The scale is asleep. Call wake_scale first.")
    assert texts([run(n, refused) for n in range(3)]) == []
    (text,) = texts([run(n, refused, tools={"wake_scale": ""}) for n in range(3)])
    assert text.startswith("Call wake_scale before weigh")


@pytest.mark.parametrize("name", ["", " "])
def test_an_argument_without_a_name_is_never_named(name):
    def steps(n):
        return tool("sort", "E2", shelf=n, **{name: "x"}), tool("sort", shelf=n)

    assert texts([run(n, *steps(n)) for n in range(5)]) == []


@pytest.mark.parametrize(
    ("path", "said"),
    [("/home/odile/site/bin/gem", "./bin/gem"), ("/Users/odile/.rbenv/gem", "~/.rbenv/gem")],
)
def test_a_command_is_given_without_the_home_folder(path, said):
    steps = shell("rake assets", "cannot load such file"), shell(f"{path} rake assets")
    (text,) = texts([run(n, *steps, project="/home/odile/site") for n in range(3)])
    assert text.startswith(f"Run `{said} rake assets`")


@pytest.mark.parametrize("output", ["Exit code 1", "rg: lib: No such file or directory"])
def test_a_search_that_finds_nothing_teaches_nothing(output):
    def steps(word):
        return shell(f"rg {word} lib", output), shell(f"rg -i {word} lib")

    assert texts([run(word, *steps(word)) for word in ("kelp", "reef", "tide")]) == []


def test_a_command_that_worked_once_is_still_replaced_from_the_start():
    steps = shell("jest", "Cannot use import outside a module"), shell("bin/spec jest")
    (text,) = texts([run(0, shell("jest")), *(run(n, *steps) for n in range(1, 9))])
    assert text.startswith("Run `bin/spec jest`, not `jest`")


def test_a_command_that_fails_in_two_ways_is_replaced_once():
    errors = ["Cannot use import outside a module", "Preset was not found"]
    (lesson,) = mine(
        [run(n, shell("jest", errors[n % 2]), shell("bin/spec jest")) for n in range(6)]
    )
    assert len(lesson.errors) == 2 and len(lesson.citations) == 6


def test_a_fixing_command_is_learned_though_the_agent_sometimes_edits_by_hand():
    def steps(n):
        mend = shell("yarn run tidy") if n % 3 else tool("Edit", path="a.ts")
        return shell("yarn run check", "Code style issues"), mend, shell("yarn run check")

    (text,) = texts([run(n, *steps(n)) for n in range(9)])
    assert "run `yarn run tidy`, then try it again" in text


def test_a_rarer_message_of_success_is_no_refusal():
    def saved(result, path):
        return tool("save", result=result, path=path)

    usual = [run(n, saved("The page is saved", f"{n}.md"), success=True) for n in range(8)]
    moved_on = [
        run(n, saved("A new page was started", f"{n}.txt"), saved("The page is saved", f"{n}.md"))
        for n in range(8, 13)
    ]
    negative = [run(n, saved("Saved, no links", f"{n}.txt"), success=True) for n in range(8, 13)]
    assert texts(usual + moved_on) == texts(usual + negative) == []
