"""What an owner asks for in several conversations, and what they only hint at."""

import pytest

from memdose_distill.library.decisions import retire
from memdose_distill.records import Step
from memdose_dosing.checks import Call, History
from memdose_dosing.retrieval.embedder import load_embedder
from tests.people.conversations import delivered, each, edit, learned, run, shell

needs_embedder = pytest.mark.skipif(not load_embedder(), reason="the embedder is not available")

SQUASH = shell("gh pr merge 7 --squash")
ASKS = ["merge the PR, squash it", "squash merge the PR please", "can you squash merge the PR?"]


def ticket(queue):
    return Step("call", "ok", "create_ticket", {"title": "A fault", "queue": queue})


def tickets(queue):
    asks = ["open a ticket in {}", "that needs a ticket (queue: {})", "file a ticket, {} queue"]
    return [[ask.format(queue), ticket(queue)] for ask in asks]


def test_a_flag_that_is_asked_for_in_three_tasks_becomes_the_default(store):
    runs = each(*([ask, SQUASH] for ask in ASKS))
    assert delivered(store, *runs[:2]) == []
    [habit] = delivered(store, runs[2])
    assert habit.when == "about to run `gh pr merge` without `--squash`"
    assert (habit.support, "squash" in habit.text.lower()) == (3, True)
    held = {"gh pr merge 9": True, "git push && gh pr merge": True, "gh pr merge --squash": False}
    held |= {"gh pr view 9": False, "echo gh pr merge": False}
    for command, fires in held.items():
        assert habit.check.fires(History(), Call("Bash", {"command": command})) == fires, command


def test_a_value_that_the_owner_changes_stops_being_the_default(store):
    [old] = delivered(store, *each(*tickets("Heron")))
    assert "`queue` set to `Heron`" in old.when
    assert old.check.fires(History(), Call("create_ticket", {"title": "Another"}))
    first, *rest = each(*tickets("Otter"), start=3)
    assert delivered(store, first) == []
    [new] = delivered(store, *rest)
    assert "Otter" in new.text


@pytest.mark.parametrize(
    "later",
    [
        [["merge it", shell("gh pr merge 8")]] * 2,
        ["Forget what I said about squash merge."],
    ],
)
def test_a_habit_ends_when_it_is_dropped_or_taken_back(store, later):
    assert delivered(store, *each(*([ask, SQUASH] for ask in ASKS * 2)))
    assert delivered(store, *each(*later, start=6)) == []


@pytest.mark.parametrize(
    "conversation",
    [
        ["commit and push", shell("git commit -m done && git push")],
        ["force push it", shell("git push --force")],
        ["commit with no-verify", shell("git commit --no-verify")],
        ["do a hard reset", shell("git reset --hard")],
        ["show the comments", shell("gh pr view --comments")],
        ["squash merge it, just this once", SQUASH],
        ["squash merge it", shell("gh pr merge --squash", error=True)],
        ["run the deploy skill", Step("call", "ok", "Skill", {"skill": "deploy"})],
        ["squash merge it", SQUASH, "and the next", *[shell("gh pr merge 8")] * 2, SQUASH],
    ],
)
def test_a_routine_or_unsafe_request_is_no_habit(store, conversation):
    assert learned(store, *each(*[conversation] * 4)) == {}


@pytest.mark.parametrize("fields", [{"from_owner": False}, {"task": "The same job."}])
def test_a_habit_needs_the_owner_and_different_tasks(store, fields):
    assert learned(store, *each(*([ask, SQUASH] for ask in ASKS), **fields)) == {}


def test_the_agents_own_default_is_no_habit_though_the_owner_names_it(store):
    unasked = [["go on", SQUASH]] * 4
    assert learned(store, *each(*unasked, *([ask, SQUASH] for ask in ASKS))) == {}


def test_a_habit_that_began_late_lasts_after_the_owner_stops_asking(store):
    earlier, unasked = [["go on", shell("gh pr merge 1")]] * 9, [["go on", SQUASH]] * 9
    assert len(delivered(store, *each(*earlier, *([a, SQUASH] for a in ASKS), *unasked))) == 1


def test_a_retired_habit_stays_retired_when_it_is_asked_for_in_new_words(store):
    [habit] = delivered(store, *each(*([ask, SQUASH] for ask in ASKS)))
    retire(store, habit.id)
    assert delivered(store, *each(*[["squash the PR", SQUASH]] * 4, start=3)) == []


@needs_embedder
def test_one_correction_in_changing_words_is_delivered_once(store):
    runs = each(
        "No, avoid mocking the database in the tests.",
        "stop, let's not mock the database for tests",
        "nope, we don't mock our database in tests",
    )
    assert list(learned(store, *runs[:2]).values()) == ["candidate"]
    [rule] = delivered(store, runs[2])
    assert (rule.support, len(store.guidelines())) == (3, 1)


@needs_embedder
@pytest.mark.parametrize(
    "said",
    [
        [f"No, don't edit the {kind} files." for kind in ("golden", "lock", "snapshot")],
        [f"No, use {kind} for indentation." for kind in ("tabs", "spaces")],
        ["No, use mocks for the database.", "No, don't use mocks for the database."],
        [f"No, don't deploy to {place} on Fridays." for place in ("staging", "production")],
    ],
)
def test_sentences_that_are_only_alike_do_not_add_up(store, said):
    assert delivered(store, *each(*said)) == []


@needs_embedder
def test_a_request_that_corrects_nothing_gets_no_further_than_review(store):
    runs = each(*["Use a blue border."] * 5)
    assert learned(store, *runs[:2]) == {}
    assert learned(store, *runs[2:]) == {"Use a blue border.": "candidate"}


@needs_embedder
def test_a_short_answer_takes_its_meaning_from_the_question(store):
    def asked(question, answer):
        return [Step("agent", f"It is ready. {question}"), answer]

    runs = each(
        asked("Which region should I deploy to?", "Frankfurt"),
        asked("What region do you want me to deploy to?", "frankfurt please"),
        asked("Which region shall I deploy it to?", "Frankfurt"),
        *[asked("Shall I commit the changes?", "yes, commit")] * 3,
    )
    [(text, status)] = learned(store, *runs).items()
    assert ("region" in text, "frankfurt" in text.lower(), status) == (True, True, "candidate")


@pytest.mark.parametrize(
    "said",
    [
        "remember that the staging database is read-only",
        "let's make sure the messages are lower case everywhere",
        "the import failed again. please don't patch it by editing rows in the live database",
        shell("cat > db.py", text="can we use our query builder?", error=True, rejected=True),
    ],
)
def test_a_softly_worded_wish_waits_for_review(store, said):
    assert list(learned(store, run(said, edit("app.py"))).values()) == ["candidate"]


def test_without_the_embedder_habits_and_exact_repeats_are_still_found(store, monkeypatch):
    monkeypatch.setenv("MEMDOSE_EMBEDDER", "none")
    runs = each(*([ask, SQUASH, "No, don't edit the golden files."] for ask in ASKS))
    assert len(delivered(store, *runs)) == 2
