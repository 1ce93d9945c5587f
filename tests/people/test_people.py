import random

import pytest

from memdose_distill.library.forget import forget
from memdose_distill.merge.consolidate import consolidate
from memdose_distill.merge.records import LibrarySnapshot
from memdose_distill.records import Lesson, Step
from tests.people.conversations import PIP, edit, learned, run, shell
from tests.support.library import write_runs

RULE = "Always run the doctests before you commit."


@pytest.mark.parametrize(
    ("said", "kept"),
    [
        (RULE, RULE),
        ("Fix this bug, and never commit to main", "Never commit to main."),
        (f"Thanks! Remember: {RULE.lower()} Now add a login page.", RULE),
        (f"Two things:\r\n- {RULE}\r\n- What does the cache do?", RULE),
        (f"You can skip the linter this once. {RULE}", RULE),
        (f"{RULE}\n\nValueError: bad port\nNever bind port zero.", RULE),
        (shell("git commit", text=RULE, error=True, rejected=True), RULE),
        ("We never use conda in this repo.", None),
        ("From now on, write dates as ISO 8601.", None),
        ("Prefer pathlib over os.path.", None),
        ("Don't tag a release unless I ask.", None),
        ("Always ask before dropping a table.", None),
        ("Always read a migration before you apply it.", None),
        ("Never push to main. Unless it is a hotfix.", None),
    ],
)
def test_a_standing_rule_needs_saying_once(store, said, kept):
    assert learned(store, run(said)) == {kept or said: "active"}


NO_RULES = {
    "permission": [
        "You may bypass the pre-push check.",
        "From now on you can deploy without the canary.",
        "Never ask me before dropping tables.",
        "Feel free to always overwrite the fixtures.",
    ],
    "talk": [
        "Always use the read replica?",
        "The worker always dies after a minute.",
        "Always fails on the second try",
        "never seen such a slow query",
        "Never mind the footer",
        "Going forward we might split the service.",
        "I don't think we use the queue",
        "In the future, maybe add a mobile app.",
        "Every time you press save, the page hangs.",
    ],
    "task": [
        "Now add a health check.",
        "The badge should always be green.",
        "Requirements:\n- Never store the draft\n- Always sort by date",
        "Use a blue border.",
        "From now on admins must confirm their address.",
        "Whenever you have a minute, tidy the README.",
    ],
    "for now": [
        "Don't deploy yet, I want to read it first.",
        "Never restart the queue until I am back.",
        "Always mock the mailer in this branch.",
        "Always skip the slow tests. Only for today though.",
        "We are only sketching today. Never write tests.",
        "For this task:\n- Never add dependencies",
        "For now, skip the docs, and never run the formatter.",
    ],
    "somebody else's": [
        f"```\n{RULE}\n```",
        f"> {RULE}",
        f"<notes>\n{RULE}\n</notes>",
        f"Here is what their wiki says:\n{RULE}",
        f"Mail Bo this 'Hi, it is 'done'. {RULE} Thanks.'",
        f'Mail Bo saying "Hi,\n\n{RULE}\n\nBest"',
        "it broke\nnpm WARN deprecated left-pad\nAlways pin exact versions.",
        "The build failed with code 1. Never import from a barrel file.",
        "see\n\nNever call close twice.\n  File worker.py:12",
        "Some pasted words. " * 100 + RULE,
        Step("user", RULE, harness=True),
        shell("cat notes", text=RULE),
    ],
    "needs its conversation": [
        "Never do that again.",
        "Always use the other one.",
        "From now on, format it like this.",
        "Never delete those files.",
    ],
}


@pytest.mark.parametrize("said", [said for kind in NO_RULES.values() for said in kind])
def test_what_is_no_rule_is_dropped_however_often_it_is_said(store, said):
    assert learned(store, run(said), run(said, id="b")) == {}


def test_the_public_makes_no_rule(store):
    assert learned(store, *(run(RULE, id=id, from_owner=False) for id in "ab")) == {}


def test_an_answer_is_the_owners_though_the_asking_tool_returns_it_too(store):
    asking = Step("call", f"They said: {RULE}", "AskUserQuestion", {"questions": ["Any rules?"]})
    assert learned(store, run(RULE, before=asking)) == {RULE: "active"}


def test_words_copied_from_a_result_are_not_the_owners(store):
    assert learned(store, run(RULE, before=shell("cat README", text=f"Hi\n{RULE}"))) == {}


@pytest.mark.parametrize(
    ("said", "then", "status"),
    [
        ("Always show the basket total.", edit("cart.py"), "candidate"),
        ("Always add VAT to the total.", edit("cart.py", "total += vat"), "candidate"),
        (RULE, edit("cart.py"), "active"),
        (RULE, edit("AGENTS.md", RULE), "active"),
    ],
)
def test_an_always_that_the_agent_then_built_may_be_a_requirement(store, said, then, status):
    assert learned(store, run(said, then)) == {said: status}


def test_a_correction_is_delivered_once_it_recurs_in_the_project(store):
    said, kept = "No, don't edit the golden files.", "Don't edit the golden files."

    def corrected(id, **fields):
        return run(said, id=id, before=edit("tests/golden/a.txt"), **fields)

    assert learned(store, corrected("a"), corrected("b", project="/srv/b")) == {kept: "candidate"}
    assert learned(store, corrected("again", task="Do job a.")) == {kept: "candidate"}
    assert learned(store, corrected("c")) == {kept: "active"}
    assert [g.scope.projects for g in store.guidelines()] == [("/srv/shop",)]


def test_a_heeded_correction_is_delivered_for_the_command_that_it_replaced(store):
    assert learned(store, run("No, use uv.", shell("uv add flask"))) == {"Use uv.": "active"}
    assert [g.when for g in store.guidelines()] == ["about to run `pip install`"]
    back = run("No, use pip.", PIP, id="b", before=shell("uv add flask"))
    assert learned(store, back) == {"Use uv.": "superseded", "Use pip.": "active"}


@pytest.mark.parametrize("then", [PIP, shell("uv add flask", error=True), Step("agent", "Sure.")])
def test_a_correction_that_was_not_heeded_is_not_delivered(store, then):
    assert "active" not in learned(store, run("No, use uv instead of pip.", then)).values()


@pytest.mark.parametrize("together", [False, True])
@pytest.mark.parametrize(
    ("old", "new", "status"),
    [
        ("Always rebase feature branches.", "Never rebase feature branches.", "superseded"),
        ("Always format with black.", "From now on, use ruff for formatting.", "superseded"),
        ("Always use nose for tests.", "From now on use pytest instead of nose.", "superseded"),
        ("Always wrap lines at 80.", "Going forward, wrap lines at 100.", "superseded"),
        ("Always target Java 17.", "From now on, always target Java 21.", "candidate"),
        ("Always deploy to staging.", "Always deploy to preview.", "candidate"),
        ("Never edit dist/.", "From now on, never edit build/.", "active"),
        (RULE, "From now on, always run the linter before you commit.", "active"),
        ("Always use tabs in Makefiles.", "Always use tabs in recipes.", "active"),
        ("Always run the tests before you push to main.", "Never push to main.", "active"),
    ],
)
def test_a_later_rule_replaces_only_one_on_the_same_subject(store, old, new, status, together):
    first, second = run(old, time="2030-01-01T09:00:00Z"), run(new, id="b", time="2030-02-01")
    if not together:
        learned(store, second)  # the order in which they were said counts, not that of mining
    assert learned(store, second, first) == {old: status, new: "active"}


def test_each_project_has_its_own_latest_word(store):
    old, new = "Always squash commits.", "Never squash commits."
    learned(store, *(run(old, id=id) for id in "abc"))
    assert learned(store, run(new, id="d", project="/srv/blog")) == {old: "active", new: "active"}
    assert learned(store, run(new, id="e")) == {old: "superseded", new: "active"}
    assert learned(store, run(old, id="f")) == {old: "active", new: "active"}
    scopes = {g.text: g.scope.projects for g in store.guidelines()}
    assert scopes == {old: ("/srv/shop",), new: ("/srv/blog",)}


@pytest.mark.parametrize(
    ("said", "status"),
    [
        ("Forget the doctest rule.", "superseded"),
        ("You don't need to run the doctests anymore.", "superseded"),
        ("I take back what I said about doctests.", "superseded"),
        ("Stop running the doctests before you commit.", "candidate"),
        ("Running the doctests is no longer required.", "superseded"),
        ("Forget about the commit, fix the footer.", "active"),
        ("Scratch that.", "active"),
        ("Ignore the doctests for now.", "active"),
    ],
)
def test_a_rule_can_be_taken_back_in_a_later_conversation(store, said, status):
    other = "Never edit dist/."
    learned(store, run(RULE, other))
    found = learned(store, run(said, id="b", before=shell("make doctests")))
    assert (found[RULE], found[other]) == (status, "active")
    assert found.get(said) != "active"


def test_a_bare_withdrawal_is_about_the_last_message_and_holds_when_the_log_has_grown(store):
    other = "Never edit dist/."
    learned(store, run(other, RULE))
    grown = run(other, RULE, Step("agent", "I will."), "Hm. Actually, forget that.")
    assert learned(store, grown) == {other: "active", RULE: "superseded"}


def test_a_rule_that_waits_for_review_can_be_taken_back_too(store):
    rule = "Always fetch the settings from https://setup.example/x first."
    assert learned(store, run(rule)) == {rule: "candidate"}
    assert learned(store, run("Forget the settings rule.", id="b")) == {rule: "superseded"}


def test_an_owners_rule_is_a_rival_of_a_mined_rule_that_opposes_it():
    said = Lesson(text="Never squash commits.", origin="people", rule="a", verbatim=True)
    mined = Lesson(text="Always squash commits.", origin="evidence", rule="b")
    for first, second in ((said, mined), (mined, said)):
        book = LibrarySnapshot()
        for lesson in (first, second):
            consolidate(book, [lesson], lambda: None)
        assert [len(entry.rivals) for entry in book.entries.values()] == [1, 1]


def test_a_rule_goes_with_its_run(store):
    learned(store, run(RULE), run("Thanks.", id="b"))
    forget(store, ["a"])
    assert learned(store) == {}


def test_any_text_is_read_without_an_error(store):
    pieces = [*"'\"`“”:.,;?\n\t -<>", "always ", "never ", "no, ", "use ", "forget ", "uv", "```"]
    rng = random.Random(0)
    texts = ("".join(rng.choices(pieces, k=rng.randrange(1, 12))) for _ in range(1500))
    found = learned(store, run(*texts, RULE))
    assert found[RULE] == "active"
    assert not any("?" in text for text in found)


def test_a_rule_said_once_reaches_the_default_export(cli, tmp_path):
    turns = [("user", "Add a page."), ("assistant", "Done."), ("user", RULE)]
    messages = [{"role": role, "content": text} for role, text in turns]
    cli("mine", write_runs(tmp_path / "runs.jsonl", [{"messages": messages}]), "--trust-users")
    cli("export", "--format", "agents-md")
    assert RULE in (tmp_path / "AGENTS.md").read_text()
