"""Rules that only a comparison of calls or of runs can give."""

import random

import pytest

from memdose_distill.records import Citation
from tests.support.evidence_runs import mine, python, run, shell, texts, tool


def recovering(count):
    colours = ["red", "teal", "plum", "gold", "jade", "rose"]
    return [
        run(n, tool("dye", "E7", colour=colour.title()), tool("dye", colour=colour))
        for n, colour in enumerate(colours[:count])
    ]


def test_a_fix_explains_an_opaque_error():
    (lesson,) = mine(recovering(3))
    assert lesson.text == 'In dye, pass `colour` in lower case (error: "E7").'
    assert (lesson.when, lesson.tools) == ("calling dye", ("dye",))
    assert lesson.citations == tuple(Citation(f"r{n}", (0, 1)) for n in range(3))


def test_more_runs_keep_the_rule_id_and_count_against_it():
    (before,) = mine(recovering(3))
    (after,) = mine([*recovering(6), run(9, tool("dye", colour="Blue"))])
    assert after.rule == before.rule
    assert after.against == (Citation("r9", (0,)),)


def test_another_environment_does_not_contradict_a_rule():
    others = [run(n, tool("dye", colour="Blue"), environment="other") for n in range(10, 30)]
    assert mine([*recovering(3), *others]) == mine(recovering(3))


def test_the_form_of_a_value_is_learned_from_results_and_sibling_tools():
    failing = [
        run(n, python(f"a.text(phone='55-{n}')", f"Exception: No user with phone 55-{n}."))
        for n in range(2)
    ]
    listing = run(5, tool("list", result='[{"phone": "5501"}, {"phone": "5502"}]'))
    siblings = [run(n, python(f"a.add(phone='55{n}')")) for n in (6, 7)]
    for others in ([listing], siblings):
        (text,) = texts([*failing, *others])
        assert "`phone` as digits only" in text


def test_a_change_made_during_an_outage_is_no_rule():
    lucky = [
        run(n, tool("get", "Oops", key=f"k{n}"), tool("get", key=f"k{n}", fresh=True))
        for n in range(5)
    ]
    assert texts([*lucky, *(run(n, tool("get", key=f"k{n}")) for n in range(5, 20))]) == []


def test_one_step_before_several_tools_is_one_rule():
    runs = [
        run(n, tool(name, "denied", k=n), tool("badge"), tool(name, k=n))
        for n, name in enumerate(["lift", "drop"] * 3)
    ]
    assert texts(runs) == ['Call badge before drop or lift (error: "denied").']


def test_a_missing_program_is_replaced_by_what_worked():
    steps = shell("python a.py", "sh: python: command not found"), shell("python3 a.py")
    assert texts([run(n, *steps) for n in range(2)])[0].startswith(
        "Run `python3 a.py`, not `python a.py`"
    )


def test_repeating_is_waste_but_polling_is_not():
    def thrice(last):
        steps = [tool("status", result=result, job="j") for result in ("wait",) * 3 + (last,)]
        return [run(n, *steps) for n in range(4)]

    assert "a call to status straight after it has worked" in texts(thrice("wait"))[0]
    assert texts(thrice("done")) == []
    assert texts([run(n, *[tool("status", job="j")] * 2) for n in range(4)]) == []


@pytest.mark.parametrize("polled", [False, True])
def test_repeating_many_tools_is_a_habit_unless_some_tool_is_polled(polled):
    steps = [tool(f"get_{what}") for what in ("tide", "wind", "moon", "sun") for _ in range(3)]
    steps += [tool("get_job", result=result) for result in ("wait", "done")] * polled
    (lesson,) = (x for x in mine([run(n, *steps) for n in range(4)]) if "same result" in x.text)
    assert len(lesson.tools) == 4 * polled


def test_values_that_a_tool_hands_out_are_no_fixed_vocabulary():
    def steps(n):
        code = ["OSL", "BGO", "TRD"][n % 3]
        yield tool("sail", "Bad port", port="NOR")
        yield tool("find_port", result=f'{{"port": "{code}"}}')
        yield tool("sail", port=code)

    assert not any("OSL" in text for text in texts([run(n, *steps(n)) for n in range(12)]))


def test_names_that_exist_and_end_alike_teach_no_ending():
    def steps(n):
        yield tool("copy", "No such file or directory", source=f"folder{'abcd'[n]}")
        yield tool("copy", source=f"{'wxyz'[n] * 4}.txt", times=2)

    assert not any(".txt" in text for text in texts([run(n, *steps(n)) for n in range(4)]))


def trials(seed, passes):
    """Twenty chance habits, of which `peek` is commoner on the easy tasks."""
    rng = random.Random(seed)
    for number in range(160):
        task = number // 4
        chances = {f"idle{i}": 0.5 for i in range(19)} | {"peek": 0.9 if task % 2 else 0.1}
        names = [name for name, chance in chances.items() if rng.random() < chance]
        rng.shuffle(names)
        success = rng.random() < passes(task, names)
        steps = map(tool, [*names, "finish"])
        yield run(number, *steps, task_id=f"t{task}", scenario=f"t{task}", success=success)


@pytest.mark.slow
def test_chance_habits_and_easy_tasks_give_no_rule():
    found = [texts(list(trials(s, lambda task, _: 0.8 if task % 2 else 0.2))) for s in range(12)]
    assert sum(map(bool, found)) <= 1, found


def test_an_outage_in_unfamiliar_words_is_known_by_its_passing():
    def retried(n):
        return tool("get", "The wheel must spin before a get", k=n), tool("get", k=n)

    assert texts([run(n, *retried(n)) for n in range(5)]) == []


def test_a_step_taken_by_chance_before_a_retry_is_no_rule():
    fail, work, look = tool("get", "Oops", k=1), tool("get", k=1), tool("look")
    plain = [run(n, look, fail, work) for n in range(12)]
    assert texts([*plain, *(run(n, fail, look, work) for n in range(12, 15))]) == []
