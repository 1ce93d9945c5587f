"""A scripted teacher's lessons count only once the log, or a person, agrees."""

import json
import random
import re
from dataclasses import replace

import pytest

from memdose_distill.library.decisions import add, approve, edit
from memdose_distill.library.failures import failures
from memdose_distill.library.mining import mine
from memdose_distill.library.store import Store
from memdose_distill.merge.consolidate import consolidate
from memdose_distill.merge.records import LibrarySnapshot, Source
from memdose_distill.merge.replays import replay_checks
from memdose_distill.merge.support import support_by_id
from memdose_distill.records import Citation, Lesson, Step
from memdose_dosing.checks import Check
from tests.support.model_server import prompt_text
from tests.support.teaching import FALSE, LOANS, TRUE, UNCHECKED, loan_check, loan_run, scripted


@pytest.fixture
def store(tmp_path):
    with Store.open(tmp_path, create=True) as store:
        yield store


def teach(store, runs, replies, ruling=None):
    """Mine with a teacher that has a reply, or a list of lessons, for some jobs' numbers."""

    def reply(request):
        prompt = prompt_text(request)
        if "tidy a numbered list" in prompt:
            return json.dumps(ruling or {"merges": []})
        own = replies.get(int(re.search(r"Job (\d+)", prompt)[1]), [])
        own = own(prompt) if callable(own) else own
        return json.dumps({"lessons": own} if isinstance(own, list) else own)

    with scripted(reply) as (llm, server):
        assert not mine(store, runs, llm, server.progress).failed
    return server


def find(store, lesson):
    """The guideline that holds a lesson, and its support."""
    snapshot = store.snapshot()
    (record,) = (
        record
        for record in snapshot.entries.values()
        if any(x.text == lesson["text"] for x in snapshot.lessons_of(record))
    )
    return record.guideline, support_by_id(snapshot)[record.id]


@pytest.mark.slow
def test_the_log_decides_what_is_delivered(store):
    teach(store, LOANS, {0: [TRUE, FALSE, UNCHECKED]})
    true, evidence = find(store, TRUE)
    assert (true.status, true.check.to_json(), true.support) == ("active", TRUE["check"], 3)
    assert evidence.tested
    false, evidence = find(store, FALSE)
    assert (false.deliverable, false.check, evidence.awaits_review) == (False, None, False)
    assert [citation.run for citation in evidence.objections] == [run.id for run in LOANS[3:]]
    unchecked, evidence = find(store, UNCHECKED)
    assert (unchecked.deliverable, evidence.tested, evidence.awaits_review) == (False, False, True)


def test_a_false_lesson_is_not_saved_by_being_taught_often(store):
    teach(store, LOANS, {n: [FALSE, FALSE | {"check": None}] for n in range(8)})
    assert not find(store, FALSE)[0].deliverable


def test_a_lesson_that_most_runs_break_and_pass_is_false_though_the_others_all_pass(store):
    lone = loan_run(9, "lost")
    teach(store, [*LOANS, lone], {0: [FALSE | {"check": loan_check("open|recalled")}]})
    assert not find(store, FALSE)[0].deliverable


def test_an_untested_lesson_adds_no_words_to_a_tested_one(store):
    more = {"steps": [2], "text": TRUE["text"] + " Charge the borrower double."}
    teach(store, LOANS, {0: [TRUE], 1: [more]}, {"merges": [{"members": [0, 1]}]})
    guideline, _ = find(store, more)
    assert (guideline.text, guideline.deliverable) == (TRUE["text"], True)


@pytest.mark.parametrize("passes", [0, 1, 2])
def test_one_failed_scenario_is_enough_only_if_passing_ones_could_have_broken_it(store, passes):
    teach(store, LOANS[2 : 3 + passes], {2: [TRUE]})
    assert find(store, TRUE)[0].deliverable == (passes == 2)


def test_an_untested_lesson_needs_a_second_scenario_or_a_person(store):
    trial = replace(LOANS[0], id="again", task_id="variant")
    teach(store, [*LOANS, trial], {0: [UNCHECKED]})
    guideline, _ = find(store, UNCHECKED)
    assert not guideline.deliverable
    assert approve(store, guideline.id).deliverable


def test_the_teacher_sees_a_lesson_only_once_two_scenarios_have_taught_it(store):
    def covered(prompt):
        label = re.search(r"^(G\d+) .*due date", prompt, re.MULTILINE)[1]
        diagnosis = {"steps": [2], "cause": "No date.", "verdict": "covered", "guideline": label}
        return {"diagnoses": [diagnosis], "lessons": []}

    teach(store, LOANS[:1], {0: [UNCHECKED]})
    assert "due date" not in str(teach(store, LOANS[1:2], {1: [UNCHECKED]}).requests)
    guideline, evidence = find(store, UNCHECKED)
    assert (guideline.status, guideline.support, evidence.tested) == ("active", 2, False)
    teach(store, LOANS[2:3], {2: covered})
    assert any(g.guideline and "t02" in g.runs for g in failures(store).groups)


def test_later_runs_take_a_lesson_back_with_no_teacher(store):
    teach(store, LOANS, {0: [TRUE]})
    mine(
        store,
        [loan_run(n, "recalled", success=True) for n in range(10, 40)]
        + [loan_run(n, "open", success=False) for n in range(40, 43)],
    )
    assert not find(store, TRUE)[0].deliverable


def test_one_mistake_from_three_tasks_is_one_guideline(store):
    texts = [
        TRUE["text"],
        "Read the state first, and stop if it is recalled.",
        "Decline to extend what was recalled.",
    ]
    teach(store, LOANS, {n: [TRUE | {"text": text}] for n, text in enumerate(texts)})
    assert len({find(store, {"text": text})[0].id for text in texts}) == 1


@pytest.mark.parametrize("check", [None, loan_check("open")])
def test_a_false_lesson_does_not_take_a_true_one_out(store, check):
    rival = {"steps": [2], "text": "Send a recalled loan to renew_loan anyway.", "check": check}
    conflict = {"conflicts": [{"first": 0, "second": 1}]}
    teach(store, LOANS, {n: [rival] for n in range(1, 8)} | {0: [TRUE]}, conflict)
    assert (find(store, TRUE)[0].status, find(store, rival)[0].deliverable) == ("active", False)


@pytest.mark.parametrize(
    "check",
    [
        "{not json",
        {"before": "renew_loan", "if": [{"user": "(?!x)"}]},
        {"before": "renew_loan", "if": [{"arg": "loan", "matches": "^L004$"}]},
    ],
)
def test_a_check_that_is_malformed_or_holds_a_tasks_id_leaves_its_lesson_untested(store, check):
    teach(store, LOANS, {0: [TRUE | {"check": check}]})
    guideline, evidence = find(store, TRUE)
    assert (guideline.deliverable, evidence.replay, evidence.awaits_review) == (False, None, True)


def test_failures_shows_what_the_teacher_said(store, cli):
    def said(verdict, lessons=()):
        diagnosis = {"steps": [2], "cause": f"Cause {verdict}.", "verdict": verdict}
        return {"diagnoses": [diagnosis], "lessons": lessons}

    teach(store, LOANS, {0: said("lesson", [TRUE]), 1: said("nothing"), 2: said("expected_wrong")})
    groups = {group.runs: group for group in failures(store).groups}
    assert [bool(groups[run.id,].guideline) for run in LOANS[:3]] == [True, False, False]
    assert "expected answer is wrong" in groups["t02",].summary
    assert "step 2: Cause expected_wrong." in cli("failures", "--library", store.folder).out


def test_the_teacher_is_sent_no_password_and_no_private_guideline(store):
    add(store, "Greet each borrower by name.")
    edit(store, add(store, "Waive fines for the mayor.").id, private=True)
    said = ["My password is hunter22.", "Use 'ann2031' as the password.", "My passcode is 482913."]
    said += ['Log in, my password being "p@ssw0rd".']
    server = teach(store, [loan_run(n, "recalled", asked=s) for n, s in enumerate(said)], {})
    sent = json.dumps(server.requests)
    assert "Greet each borrower" in sent
    assert not re.search("mayor|hunter22|ann2031|482913|p@ssw0rd", sent)


def test_nothing_about_an_owners_conversation_is_paid_for_forever(store):
    run = loan_run(0, "open")
    correction = Step("user", "No, that is wrong, it was the other loan.")
    run = replace(run, steps=(*run.steps, correction, Step("agent", "Sorry.")), from_owner=True)
    with scripted(lambda _: "I cannot say.") as (llm, _):
        mined = [mine(store, [run], llm) for _ in range(3)]
    assert [len(each.failed) for each in mined] == [2, 2, 0]
    assert mined[-1].usage.calls == 0


@pytest.mark.parametrize("seed", range(10))
def test_replaying_as_runs_come_and_go_equals_replaying_once(seed):
    chance, runs, read = random.Random(seed), {}, []
    check = Check.from_json(TRUE["check"])
    lesson = Lesson(text=TRUE["text"], origin="model:x", citations=(Citation("t00"),), check=check)

    def read_runs(ids):
        read.extend(ids)
        return [runs[id] for id in ids]

    snapshot = LibrarySnapshot()
    consolidate(snapshot, [lesson], lambda: None)
    for version in range(1, 8):
        numbers = chance.sample(range(12), 3)
        new = [
            loan_run(n, chance.choice(["recalled", "open"]), chance.random() < 0.5) for n in numbers
        ]
        snapshot.sources.pop(f"t{chance.randrange(12):02}", None)
        for run in new:
            runs[run.id] = run
            snapshot.sources[run.id] = Source(
                digest="", task_id=run.id, scenario=run.id, tools=("renew_loan",), since=version
            )
        read.clear()
        replay_checks(snapshot, read_runs)
        assert sorted(read) == sorted(run.id for run in new)
        fresh = snapshot.copy()
        fresh.entries = {id: replace(r, replays=()) for id, r in fresh.entries.items()}
        replay_checks(fresh, read_runs)
        assert fresh.entries == snapshot.entries
