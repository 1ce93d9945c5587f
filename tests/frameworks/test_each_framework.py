"""What must hold in all three frameworks, sync and async: checks, and true records."""

import sqlite3
from contextlib import closing
from functools import partial

import pytest

import memdose
from memdose_distill.library.inbox import FOLDER
from memdose_dosing.pack import Pack
from tests.support.checked import LOOK_FIRST
from tests.support.frameworks import (
    BAD_DATE,
    CHECKS,
    CRASH,
    FRAMEWORKS,
    GOOD_DATE,
    LOOK,
    MEND_FIRST,
    REFUND,
    runs,
    story,
)
from tests.support.model_server import Scripted, prompt_text

pytestmark = pytest.mark.slow


@pytest.fixture(
    params=[(framework, sync) for framework in FRAMEWORKS for sync in (True, False)],
    ids=lambda param: f"{param[0].__name__}-{'sync' if param[1] else 'async'}",
)
def agent(request, shop):
    framework, sync = request.param
    return partial(framework, shop, sync=sync)


def test_a_call_is_held_once_and_the_model_sees_why(shop, agent):
    def repeat(request):
        assert shop.ran == []
        assert LOOK_FIRST.text in request["messages"][-1]["content"]
        return REFUND

    shop.will(REFUND, repeat, "Done.")
    assert agent(**CHECKS)("Refund 7.") == "Done."
    assert shop.ran == ["refund"]
    (run,) = runs()
    assert story(run) == ["Refund 7.", "held refund", "refund", "Done."]
    assert not any(step.error for step in run.steps)


def test_a_parallel_call_is_held_alone_and_all_are_recorded_in_the_models_order(shop, agent):
    shop.will([REFUND, LOOK, GOOD_DATE], REFUND, "Done.")
    agent(**CHECKS)("Refund 7.")
    assert sorted(shop.ran) == ["book", "get_order", "refund"] and shop.ran[-1] == "refund"
    assert story(runs()[0]) == ["Refund 7.", "held refund", "get_order", "book", "refund", "Done."]


def test_a_look_up_in_an_earlier_turn_or_beside_the_call_is_enough(shop, agent):
    say = agent(**CHECKS)
    shop.will([LOOK, REFUND], "Done.", REFUND, "Done.")
    say("Refund 7.")
    say("Again.")
    (run,) = runs()
    assert story(run) == ["Refund 7.", "get_order", "refund", "Done.", "Again.", "refund", "Done."]
    assert run.tokens == 40


def test_a_reply_is_held_once_where_the_framework_allows_it(shop, agent):
    say = agent(**CHECKS)
    shop.will(BAD_DATE, "All booked.", "I could not book it.", "Bye.")
    if agent.func.__name__ == "openai_agents":
        assert say("Book it.") == "All booked."
        return
    assert say("Book it.") == "I could not book it."
    assert MEND_FIRST.text in prompt_text(shop.requests[-1])
    say("Thanks.")
    assert story(runs()[0]) == [
        *("Book it.", "book failed", "All booked.", "held reply", "I could not book it."),
        *("Thanks.", "Bye."),
    ]


def test_a_fault_in_a_check_lets_the_call_run_and_shows_in_status(shop, agent, cli, monkeypatch):
    def broken(*given, **named):
        raise RuntimeError("A bug.")

    monkeypatch.setattr(Pack, "check", broken)
    shop.will(REFUND, "Done.")
    assert agent(**CHECKS)("Refund 7.") == "Done."
    assert story(runs()[0]) == ["Refund 7.", "refund", "Done."]
    assert "unchecked: unexpected RuntimeError: A bug." in cli("status", "--library", "library").out


def test_a_run_that_ends_at_a_limit_is_recorded_and_takes_an_outcome(shop, agent):
    shop.will(*[BAD_DATE] * 9)
    with pytest.raises(Exception, match=r"(?i)limit|max turns"):
        agent()("Book it.", limit=3)
    memdose.Library().record_outcome("t", False)
    (run,) = runs()
    assert (story(run), run.success) == (["Book it.", *["book failed"] * 3], False)


def test_a_tool_that_ends_the_run_with_an_exception_is_recorded_with_it(shop, agent):
    shop.will([CRASH, GOOD_DATE])
    with pytest.raises(Exception, match="till is closed"):
        agent()("Pay.")
    (run,) = runs()
    assert story(run) == ["Pay.", "crash failed", "book"]
    assert run.steps[1].text == "ValueError: The till is closed."


def test_the_steps_before_an_outage_are_kept_once(shop, agent):
    say = agent()
    shop.will(GOOD_DATE, Scripted("No.", status=400), "Done.")
    with pytest.raises(Exception, match="No"):
        say("Book it.")
    assert story(runs()[0]) == ["Book it.", "book"]
    say("Go on.")
    assert story(runs()[0]) == ["Book it.", "book", "Go on.", "Done."]


def test_a_busy_library_loses_nothing(shop, agent):
    library = memdose.Library()
    shop.will(GOOD_DATE, "Done.")
    with closing(sqlite3.connect(library.path / "library.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        agent()("Book it.")
        assert runs() == []
    assert memdose.mine().runs == 1
    assert story(runs()[0]) == ["Book it.", "book", "Done."]


def test_no_secret_reaches_the_inbox(shop, agent):
    library = memdose.Library(redact=r"ACME-\d+")
    shop.will(("login", {"password": "tr0ub4dor3x"}), "I used tr0ub4dor3x.")
    agent(library=library)("Use tr0ub4dor3x for ACME-4471.")
    written = [path.read_text() for path in (library.path / FOLDER).glob("*.json")]
    assert written and not any(word in str(written) for word in ("tr0ub4dor3x", "ACME-4471"))
