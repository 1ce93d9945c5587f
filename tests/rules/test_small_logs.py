"""Rules that only a few scenarios show, and look-alikes that are no rules."""

import pytest

from tests.support.evidence_runs import mine, python, run, shell, texts, tool

CLIPS = ["intro", "outro", "teaser", "recap"]


def each(steps):
    return [run(n, *steps(n, clip), task=f"Cut the {clip}.") for n, clip in enumerate(CLIPS)]


@pytest.mark.parametrize(
    ("wrong", "right", "expected"),
    [
        (["big", "wee", "mid", "vast"], ["large", "small", "medium", "large"], '"large", "medium"'),
        ([200, 250, 300, 900], [100, 50, 80, 100], "no greater than 100"),
        ([None] * 4, ["eu"] * 4, 'always pass `size` (as "eu" in every call'),
    ],
)
def test_four_fixes_explain_an_opaque_error(wrong, right, expected):
    def steps(n, clip):
        given = {"size": wrong[n]} if wrong[n] else {}
        return tool("cut", "400 Bad Request", k=clip, **given), tool("cut", k=clip, size=right[n])

    (text,) = texts(each(steps))
    assert expected in text
    assert text.endswith('(error: "400 Bad Request").')


def test_values_that_never_recur_are_the_tasks_own():
    assert not texts(each(lambda n, c: (tool("cut", "E7", clip="x"), tool("cut", clip=c))))


def test_three_failures_never_fixed_are_explained_by_three_working_calls():
    failing = [run(n, tool("ring", f"delivery refused, ref {n}", to=f"55{n}")) for n in range(3)]
    assert texts(failing) == []
    (text,) = texts([*failing, *(run(n, tool("ring", to=f"+55{n}")) for n in range(3, 6))])
    assert '`to` starting with "+"' in text


def test_a_mistyped_id_that_the_user_gave_is_no_rule():
    def slip(n):
        steps = tool("show", "not found", pet_id=f"P-99{n}"), tool("show", pet_id=f"P-10{n}")
        return run(n, *steps, task=f"Show P-10{n}.")

    assert texts([slip(n) for n in range(2)]) == []


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        ("level should be between 0 and 1", "no less than 0, no greater than 1."),
        ("level must not exceed 1 (got 40)", "no greater than 1."),
    ],
)
def test_a_stated_limit_is_given_whole_and_once(error, expected):
    assert texts([run(0, tool("dim", error, level=40))]) == [f"In dim, keep `level` {expected}"]


def test_a_key_error_is_the_tools_where_the_code_looks_nothing_up():
    def steps(_, clip):
        wrong = clip.title()
        return python(f"a.cut(c='{wrong}')", f"KeyError: '{wrong}'"), python(f"a.cut(c='{clip}')")

    assert texts(each(steps)) == ["In a.cut, pass `c` in lower case."]


def test_a_programs_operand_is_not_taken_for_a_subcommand():
    runs = each(lambda n, c: (shell(f"cut4 {c} --len {n}", "no"), shell(f"cut4 {c} --len {n}s")))
    assert texts(runs) == ['In cut4, pass `--len` ending with "s" (error: "no").']
    assert mine(runs[::-1]) == mine(runs)


def test_subcommands_used_once_each_stay_apart():
    runs = each(lambda n, c: [shell(f"reel {c} --{c}-mode a", f"--{c}-mode must be one of b, c")])
    assert [text.split(",")[0] for text in texts(runs)] == [f"In reel {c}" for c in sorted(CLIPS)]
