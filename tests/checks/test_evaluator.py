import copy
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memdose_distill.records import Run, Step
from memdose_distill.replay import replay
from memdose_dosing.checks import MAX_FULL_SEARCHES, Call, Check, History, format_warning
from memdose_dosing.errors import InputError

ORDER = {"status": "shipped", "placed": "2026-03-02", "items": [{"sku": "A-12"}, {"sku": "B-7"}]}


def shop():
    history = History()
    history.add_user("Hello, my voucher is SPRING5.")
    history.add_call(Call("shop.get_order", {"order_id": 7}, json.dumps(ORDER)))
    history.add_call(Call("get_order", {"order_id": 8}, "{'status': 'open', 'paid': True}"))
    history.add_user("Please CANCEL it.")
    history.add_call(Call("refund", {"order_id": 7}, "Error: no item Z-9", failed=True))
    return history


def fires(test, history, **arguments):
    return Check.from_json({"before": "cancel", "if": [test]}).fires(
        history, Call("mcp__shop__cancel", arguments)
    )


@pytest.mark.parametrize(
    ("test", "arguments", "expected"),
    [
        ({"called": "get_order"}, {}, True),
        ({"called": "refund"}, {}, False),
        ({"called": ["refund", "get_order"], "turn": True}, {}, False),
        ({"called": "get_order", "same": "order_id"}, {"order_id": "7"}, True),
        ({"called": "get_order", "same": "order_id"}, {"order_id": 9}, False),
        ({"called": "depot.get_order", "same": "order_id"}, {"order_id": 7}, False),
        ({"arg": "force"}, {"force": False}, True),
        ({"arg": "force"}, {}, False),
        ({"arg": "amount", "gt": 5, "lt": 9}, {"amount": "6.5"}, True),
        ({"arg": "amount", "gt": 5}, {"amount": "many"}, False),
        ({"arg": "cards[]", "matches": "^gift", "more_than": 1}, {"cards": ["gift1", "x"]}, False),
        ({"arg": "length(cards)", "gt": 0}, {"cards": 3}, False),
        ({"seen": "sku", "in": "get_order"}, {"sku": "A-12"}, True),
        ({"seen": "sku", "in": "get_order"}, {"sku": "A-1"}, False),
        ({"seen": "skus"}, {"skus": ["B-7", "Z-9"]}, False),
        ({"seen": "voucher"}, {"voucher": "spring5"}, True),
        ({"seen": "voucher", "turn": True}, {"voucher": "SPRING5"}, False),
        ({"seen": "voucher", "in": "get_order"}, {"voucher": "SPRING5"}, False),
        ({"seen": "voucher"}, {}, True),
        ({"result": "get_order", "path": "status", "matches": "shipped"}, {}, False),
        ({"result": "get_order", "path": "paid", "matches": "true"}, {}, True),
        (
            {"result": "get_order", "same": "order_id", "path": "placed", "lt": "2026-04"},
            {"order_id": 7},
            True,
        ),
        ({"user": "cancel", "turn": True}, {}, True),
        ({"user": "voucher", "turn": True}, {}, False),
        ({"user": "voucher"}, {}, True),
        ({"error": "no item"}, {}, True),
        ({"unresolved": True}, {}, True),
    ],
)
def test_each_test_and_its_opposite(test, arguments, expected):
    assert fires(test, shop(), **arguments) is expected
    assert fires(test | {"not": True}, shop(), **arguments) is not expected


def test_errors_end_with_the_turn_and_a_warning_is_neither_an_error_nor_a_turn():
    history = shop()
    assert fires({"error": "no item"}, history)
    history.add_user("Stop hook feedback:\n" + format_warning(["Redo it."], reply=True))
    history.add_call(Call("cancel", {}, "Denied: " + format_warning(["Look first."]), True))
    assert history.warned_of("Redo it.") and history.warned_of("Look first.")
    assert history.unresolved == {"refund"}
    assert not fires({"called": "cancel"}, history)
    history.add_user("Thanks.")
    assert not history.warned_of("Look first.")
    assert not fires({"error": "no item"}, history)


@pytest.mark.parametrize(
    ("check", "message"),
    [
        ("{", "not valid JSON"),
        ({"before": "a"}, '"before" and "if"'),
        ({"before": [], "if": []}, '"before" must be a tool'),
        ({"before": "a", "if": [{"arg": "x"}, {"calld": "b"}]}, "test 2 must be"),
        ({"before": "a", "if": [{"user": "x", "gt": 1}]}, 'does not take "gt"'),
        ({"before": "a", "if": [{"arg": "x[", "gt": 1}]}, '"arg" is not a JMESPath'),
        ({"before": "a", "if": [{"arg": "size(x)"}]}, "size"),
        ({"before": "a", "if": [{"user": "(?=x)"}]}, '"user" is not an RE2'),
        ({"before": "a", "if": [{"result": "b"}]}, 'needs a "path"'),
        ({"before": "a", "if": [{"arg": "x", "not": "yes"}]}, "true or false"),
        ({"before": "reply", "if": [{"arg": "x"}]}, "a reply has none"),
    ],
)
def test_a_malformed_check_is_refused_with_its_place(check, message):
    with pytest.raises(InputError, match=message) as raised:
        Check.from_json(check, "pack.json, g-1")
    assert str(raised.value).startswith("pack.json, g-1")


ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text("ab[]*.@(\ud800", max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=4,
)


@given(
    kind=st.sampled_from(["called", "arg", "seen", "result", "user", "error", "unresolved"]),
    value=st.sampled_from(["a", "get_order", "@"]) | ANY_JSON,
    options=st.dictionaries(st.sampled_from(["path", "matches", "gt", "same"]), ANY_JSON),
    argument=ANY_JSON,
)
def test_any_check_is_refused_or_runs_on_any_call(kind, value, options, argument):
    try:
        check = Check.from_json({"before": "cancel", "if": [{kind: value, **options}]})
    except InputError as error:
        assert "test 1" in str(error)
    else:
        call = Call("cancel", {"a": argument})
        assert check.fires(shop(), call) is copy.deepcopy(check).fires(shop(), call)


LOOK_FIRST = Check.from_json({"before": "cancel", "if": [{"called": "get_order", "not": True}]})


def runs(scenarios, *, looked, success, error=False, result="done"):
    look = [Step("call", "{}", "get_order")] if looked else []
    steps = (Step("user", "Cancel it."), *look, Step("call", result, "cancel", error=error))
    return [
        Run(id=f"{s}{n}", task_id=s, scenario=s, task="Cancel it.", steps=steps, success=success)
        for n, s in enumerate(scenarios)
    ]


OTHERS = runs("abcdef", looked=True, success=True) + runs("gh", looked=True, success=False)


@pytest.mark.parametrize(
    ("log", "verdict"),
    [
        (runs("xyz", looked=False, success=False) + OTHERS, "holds"),
        (runs("xxxxxx", looked=False, success=False) + OTHERS, "untested"),
        (runs("xyz", looked=False, success=True) + OTHERS, "contradicted"),
        (runs("xy", looked=False, success=None, error=True), "holds"),
        (runs("xy", looked=False, success=None), "untested"),
        (
            runs("xyz", looked=False, success=False) + runs("abc", looked=True, success=False),
            "untested",
        ),
        (runs("xy", looked=False, success=True, result=format_warning(["Look."])), "untested"),
    ],
)
def test_the_log_decides_by_scenario_and_against_its_own_failure_rate(log, verdict):
    assert replay([LOOK_FIRST], log)[LOOK_FIRST].verdict() == verdict


def test_only_the_last_words_of_a_turn_are_a_reply():
    check = Check.from_json({"before": "reply", "if": [{"unresolved": True}]})
    failed, words = Step("call", "Error", "pay", error=True), Step("agent", "Hm.")
    steps = (failed, words, Step("call", "ok", "pay"), words, Step("user", "More."), failed, words)
    run = Run(id="r", task_id="t", scenario="t", task="Pay.", steps=steps)
    assert [firing.step for firing in replay([check], [run])[check].firings] == [6]


def test_a_number_is_seen_where_it_was_written_with_commas():
    history = History()
    history.add_user("Raise the limit to $12,500.50, from 9,000.")
    assert fires({"seen": "old"}, history, old=9000.0)
    assert fires({"seen": "new"}, history, new="12500.50")
    assert not fires({"seen": "new"}, history, new=1250)


PIECES = st.lists(st.sampled_from(["a", "B", "7", "-", " ", "\\n", "\\", "é", "_"]), max_size=5)


@given(st.lists(PIECES.map("".join), max_size=4), PIECES.map("".join), st.booleans())
def test_a_long_replay_sees_the_same_values_as_a_live_call(texts, value, this_turn):
    test, live, replayed = {"seen": "x", "turn": this_turn}, History(), History()
    for _ in range(MAX_FULL_SEARCHES):
        fires(test, replayed, x="other")
    for number, text in enumerate(texts):
        for history in (live, replayed):
            history.add_call(Call("get", {}, text)) if number % 2 else history.add_user(text)
        assert fires(test, replayed, x=value) == fires(test, live, x=value)


def test_only_the_same_call_straight_after_it_worked_is_a_repeat():
    history = History()
    history.add_call(Call("mcp__shop__cancel", {"order_id": 7}, "ok"))
    assert fires({"repeats": True}, history, order_id=7)
    assert not fires({"repeats": True}, history, order_id=8)
    history.add_call(Call("get_order", {"order_id": 7}, "ok"))
    assert not fires({"repeats": True}, history, order_id=7)
