"""What merges, what conflicts and what is left alone, seen through an import."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memdose_distill.merge.compare import conflict, repeats
from memdose_distill.merge.parse import parse_advice
from tests.support.library import take_in

LONG = (
    "For archive tasks: list every folder with paging, collect the owner of each document, compare "
    "the modified date against the retention policy, move expired documents from the {} into "
    "the {}, and report the total size freed{}."
)

CONFLICTS = [
    ("Always confirm before cancelling.", "Never confirm before cancelling."),
    ("Always X", "Never X"),
    ("Always wait until the job ends.", "Never wait until the job ends."),
    ("A before B", "B before A"),
    ("Call A before B.", "Call B before A."),
    ("Pass amounts in cents.", "Pass amounts in dollars."),
    ("Amounts are in cents.", "Give amounts in dollars."),
    ("Amounts are in cents, not dollars.", "Amounts are in dollars, not cents."),
    ("Set the timeout to 30 seconds.", "Set the timeout to 30 minutes."),
    ("Set the timeout to 30s.", "Set the timeout to 60s."),
    ("Convert dollars to cents.", "Convert cents to dollars."),
    ("Call get_user before update_user.", "Call update_user before get_user."),
    ("Run the linter before the tests.", "Run the linter after the tests."),
    ("Before deploying, run the migration.", "Deploy, then run the migration."),
    ("Retry at most 3 times.", "Retry at most five times."),
    ("Page numbers start at 0.", "Page numbers start at 1."),
    ("Use tabs instead of spaces.", "Use spaces rather than tabs."),
    ("Prefer tabs over spaces.", "Prefer spaces over tabs."),
    ("Sort results in ascending order.", "Sort results in descending order."),
    ("Cache the token.", "Don\u2019t cache the token."),
    ("Retry failed payments.", "Avoid retrying failed payments, because users are charged again."),
    ("When the queue is full, drop the job.", "When the queue is full, never drop the job."),
    ("Always pass --force to git push.", "Never pass --force to git push."),
    ("Always ask the user.", "NEVER ASK THE USER"),
    ("Refunds are allowed.", "Refunds are not allowed."),
    ("Turn on tracing before a release.", "Turn off tracing before a release."),
    ("Turn on tracing for the billing job.", "Turn tracing off for the billing job."),
    ("Restart the cache first during an upgrade.", "Restart the cache last during an upgrade."),
    ("Never skip the review before a release.", "Skip the review before a release."),
    ("Never ignore lint warnings.", "Ignore the lint warnings."),
    ("Always use the cache.", "Do not use the cache."),
    (
        LONG.format("inbox", "vault", ""),
        LONG.format("inbox", "vault", "").replace("move", "never move"),
    ),
]
REPEATS = [
    ("Always confirm before cancelling.", "ALWAYS CONFIRM BEFORE CANCELLING"),
    ("Call getUser before A.", "call getuser before a"),
    ("Confirm with the user before cancelling.", "Before cancelling, confirm with the user."),
    ("Log in before searching.", "Search only after logging in."),
    ("Confirm before cancelling.", "Never cancel without confirming."),
    ("Make sure to fetch every page.", "Always retrieve each page."),
    ("Do not guess ids.", "Never guess an id."),
    ("If the token has expired, log in again.", "Log in again when the token has expired."),
    ("Never skip the review before a release.", "Always do the review before a release."),
    ("Don't forget to close the file.", "Always close the file."),
    ("Don't cancel without confirming.", "Confirm before cancelling."),
    ("Retry twice.", "Retry 2"),
    ("退款前请先确认。", "退款前请先确认"),
    (LONG.format("inbox", "vault", ""), LONG.format("inbox", "vault", " in a short summary")),
]  # fmt: skip
APART = [
    ("Always call get_user first.", "Never call delete_user first."),
    ("Pass limit=20 to search_songs.", "Pass limit=50 to search_albums."),
    ("Call `login` with the email.", "Call `signup` with the email."),
    ("On error 404, create the record.", "On error 409, create the record."),
    ("Always refund business tickets.", "Never refund economy tickets."),
    ("If it is verified, show the balance.", "If it is not verified, never show the balance."),
    ("Move money from savings to checking.", "Move money from checking to savings."),
    ("Confirm before cancelling.", "Confirm before cancelling hotels."),
    ("Retry the request.", "Retry the request 3 times."),
    ("Split the fields on `,`.", "Split the fields on `;`."),
    ("Raise the worker limit to 5.", "Raise the worker limit by 5."),
    ("Copy the nightly reports to the archive.", "Copy the nightly reports from the archive."),
    ("Vote for the release candidate build.", "Vote on the release candidate build."),
    ("Always restart idle build agents nightly.", "Rarely restart idle build agents nightly."),
    ("Pass the first name to the search form.", "Pass the last name to the search form."),
    ("If tracing is on, rotate the log files.", "If tracing is off, rotate the log files."),
    ("Never skip the dry run before a deploy.", "Always start a dry run before a deploy."),
    ("Don't omit the unit of a weight.", "Always state the unit of a weight."),
    ("Never disable strict host key checks in CI.", "Always enable strict host key checks in CI."),
    ("Write it in C++.", "Write it in C#."),
    ("Use pnpm to install packages.", "Use yarn to install packages."),
    ("总是确认退款", "不要确认退款"),
    (LONG.format("inbox", "vault", ""), LONG.format("inbox", "trash", "")),
    (LONG.format("inbox", "vault", ""), LONG.format("vault", "inbox", "")),
    (LONG.format("inbox", "vault", ""), LONG.format("inbox", "vault", " unless asked otherwise")),
]  # fmt: skip


@pytest.mark.parametrize("pair", CONFLICTS)
def test_opposed_advice_survives_as_a_linked_conflict(store, pair):
    a, b = take_in(store, *pair)
    assert {a.text, b.text} == set(pair)
    assert (a.conflicts, b.conflicts) == ((b.id,), (a.id,))
    assert a.status == b.status == "candidate"


@pytest.mark.parametrize("pair", REPEATS)
def test_a_repeat_merges(store, pair):
    (merged,) = take_in(store, *pair)
    assert merged.text in pair
    assert len(store.snapshot().entries[merged.id].lessons) == 2


@pytest.mark.parametrize("pair", APART)
def test_different_advice_is_neither(store, pair):
    assert [(g.status, g.conflicts) for g in take_in(store, *pair)] == [("active", ())] * 2


def test_merges_do_not_chain(store):
    base = "Check the sender address and subject header of incoming {}messages"
    found = take_in(store, base.format(""), base.format("billing "), base.format("support "))
    assert {g.text for g in found} == {base.format("billing "), base.format("support ")}


WORDS = st.sampled_from(
    [
        "never",
        "before",
        "after",
        "if",
        "a",
        "B",
        "3",
        "cents",
        "get_x",
        ",",
        ":",
        ".",
        "(",
        "`",
        "é",
    ]
)


@given(st.lists(WORDS).map(" ".join) | st.text(), st.lists(WORDS).map(" ".join))
def test_any_two_texts_compare_the_same_both_ways(first, second):
    a, b = parse_advice(first), parse_advice(second)
    assert repeats(a, a) and not conflict(a, a)
    assert repeats(a, b) == repeats(b, a)
    assert bool(conflict(a, b)) == bool(conflict(b, a))
