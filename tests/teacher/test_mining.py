import json
import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memdose_distill.library.mining import mine
from memdose_distill.library.store import Store
from memdose_distill.llm.budget import Budget
from memdose_distill.llm.settings import Price
from memdose_distill.miners.llm.mine import estimate_mining, mine_with_model, task_key
from memdose_distill.miners.llm.prompt import write_transcript
from memdose_distill.readers.read import ReadOptions, ReadReport, read_runs
from memdose_distill.records import Citation, Run, Step
from tests.support.model_server import Scripted, prompt_text, prompt_tokens
from tests.support.teaching import Notes, Paid, in_turn, scripted

LESSON = {"steps": [1, 2], "kind": "recovery", "when": "shipping", "text": "Give ship_box 'air'."}
GOOD = json.dumps({"lessons": [LESSON]})
DRAFT = json.dumps({"lessons": [LESSON | {"text": "Keep trying ship_box."}]})


def run(task, trial=0, success=True, middle=()):
    steps = (
        Step("user", f"Ship box {task}"),
        Step("call", "speed must be ground or air", "ship_box", {"speed": "Air"}, error=True),
        Step("call", "shipped", "ship_box", {"speed": "air"}),
        *middle,
        Step("agent", f"Last words of {trial}"),
    )
    return Run(
        id=f"{task}-{trial}",
        task_id=task,
        scenario=task,
        task=steps[0].text,
        steps=steps,
        success=success,
        instructions="You run a depot.",
    )


def tasks(count):
    return [[run(f"t{number}")] for number in range(count)]


def lessons(mined):
    return [lesson for found in mined.lessons_by_key.values() for lesson in found]


def test_a_reply_becomes_grounded_lessons():
    invented = LESSON | {"text": "Give ship_box 'sea'."}
    reply = json.dumps({"lessons": [LESSON, invented, LESSON | {"steps": [1, 40]}]})
    with scripted(lambda _: reply) as (llm, server):
        good, bad, lost = lessons(mine_with_model(tasks(1), llm, paid := Paid()))
    assert (good.origin, good.kind, good.tools) == (
        "model:openai/scripted",
        "recovery",
        ("ship_box",),
    )
    assert (good.citations, good.refused) == ((Citation("t0-0", (1, 2)),), "")
    assert "sea" in bad.refused
    assert "40" in lost.refused
    assert [runs for _, runs in paid.values()] == [("t0-0",)]
    assert "You run a depot." in prompt_text(server.requests[0])
    schema = json.dumps(server.requests[0]["response_format"])
    assert "maxLength" in schema
    assert not re.search(r"\$ref|anyOf|pattern|default", schema)


def test_a_named_tool_is_cited_where_a_cited_run_called_it():
    reply = json.dumps({"lessons": [LESSON | {"steps": [0], "text": "Call ship_box once."}]})
    with scripted(lambda _: reply) as (llm, _):
        (lesson,) = lessons(mine_with_model(tasks(1), llm, Paid()))
    assert (lesson.citations[0].steps, lesson.refused) == ((0, 1), "")


@pytest.mark.parametrize(
    "reply",
    [
        f"```json\n{GOOD}\n```",
        f"Here you are [1]:\n{GOOD}\nAnything else?",
        f'<think>Perhaps {{"a": 1}}</think>{GOOD}',
        f"The search gave [] at first, so:\n{GOOD}",
        f"A draft: {DRAFT}\nNo, wait. The answer:\n```json\n{GOOD}\n```",
        f"<thinking>{DRAFT[:-9]}</thinking>{GOOD}",
        f'{GOOD}\nThe agent had passed {{"speed": "Air"}}.',
        json.dumps([LESSON]),
        json.dumps({"lessons": [LESSON | {"steps": "[1], 2", "kind": "Recovery", "when": None}]}),
        json.dumps({"lessons": [7, {"text": ""}, LESSON, {"text": ["x"]}, None]}),
    ],
)
def test_untidy_replies_keep_their_good_lessons(reply):
    with scripted(lambda _: reply) as (llm, server):
        (lesson,) = lessons(mine_with_model(tasks(1), llm, Paid(), seen := Notes()))
    assert (lesson.text, lesson.kind, lesson.refused) == (LESSON["text"], "recovery", "")
    assert len(server.requests) == 1
    assert bool(seen.notes) == ("null]" in reply)


@pytest.mark.parametrize(
    "bad",
    [
        Scripted(GOOD, finish_reason="length"),
        Scripted(GOOD, finish_reason="content_filter"),
        Scripted(GOOD[:-2]),
        Scripted("I cannot help."),
        Scripted(""),
        Scripted("{}"),
        Scripted("The search gave [], and I have no more to say."),
        Scripted(f"<think>Maybe {DRAFT} or"),
        Scripted(f"<think>Maybe {DRAFT}</think>"),
        Scripted(f"{DRAFT} No wait, that is backwards."),
        Scripted(f"{DRAFT}\nFinal: {GOOD[:-1]}"),
        Scripted('{"lessons": "none"}'),
        Scripted('{"lessons": [1]}'),
    ],
)
@pytest.mark.slow
def test_a_bad_reply_is_retried_then_reported_and_asked_again(bad):
    paid = Paid()
    with scripted(lambda r: bad if "box t1" in prompt_text(r) else GOOD) as (llm, server):
        mined = mine_with_model(tasks(3), llm, paid)
        assert [where for where, _ in mined.failed] == ["task t1"]
        assert len(lessons(mined)) == 2
        assert len(server.requests) <= 5
        server.reply = (
            in_turn(GOOD) if bad.finish_reason == "content_filter" else in_turn(bad, GOOD)
        )
        mined = mine_with_model(tasks(3), llm, paid)
    assert (len(lessons(mined)), mined.failed) == (3, [])


@pytest.mark.parametrize(
    ("bad", "given_up"), [(Scripted("I cannot say."), True), (Scripted("No.", status=400), False)]
)
def test_a_task_that_the_teacher_cannot_answer_is_not_paid_for_forever(bad, given_up):
    paid, work = Paid(), tasks(2)
    with scripted(lambda r: bad if "box t1" in prompt_text(r) else GOOD) as (llm, server):
        assert all(mine_with_model(work, llm, paid).failed for _ in range(2))
        sent = len(server.requests)
        mined = mine_with_model(work, llm, paid, seen := Notes())
        assert (len(server.requests) == sent) == (not mined.failed) == given_up
        assert any("task t1" in note for note in seen.notes) == given_up
        assert estimate_mining(work, llm, paid).calls == (not given_up)
    with scripted(lambda _: GOOD, reply_tokens=5000) as (llm, server):
        assert len(lessons(mine_with_model(work, llm, paid))) == 2
    assert len(server.requests) == 1


def test_lessons_that_an_earlier_release_saved_are_not_paid_for_again():
    saved = LESSON | {"steps": [["t0-0", 1]], "refused": ""}
    with scripted(lambda _: GOOD) as (llm, server):
        (paid := Paid()).save_paid(task_key(tasks(1)[0], llm.settings, None), [saved], [])
        (lesson,) = lessons(mine_with_model(tasks(1), llm, paid))
    assert (lesson.text, server.requests) == (LESSON["text"], [])


def test_every_failed_run_keeps_its_conversation_and_shows_its_unwanted_calls():
    def failure(n):
        middle = [
            Step("user", f"Remark {n}"),
            Step("call", "ok", "get_box"),
            Step("call", "ok", "burn_box"),
        ]
        due = (Step("call", tool="ship_box", arguments={"speed": "air"}),)
        return replace(run("t", n, False, middle), expected=due)

    (prompt,) = prompts_of([failure(n) for n in range(5)])
    assert all(f"Remark {n}" in prompt for n in range(5))
    assert re.findall(r"\] (\w+).*NOT among the expected", prompt) == ["burn_box"] * 5


def test_text_that_a_grammar_cut_short_is_refused():
    def reply(request):
        fields = request["response_format"]["json_schema"]["schema"]["properties"]
        limit = fields["lessons"]["items"]["properties"]["text"]["maxLength"]
        return json.dumps({"lessons": [LESSON | {"text": ("Ship it by air and " * 50)[:limit]}]})

    with scripted(reply) as (llm, _):
        assert "cut off" in lessons(mine_with_model(tasks(1), llm, Paid()))[0].refused


@pytest.mark.slow
def test_a_teacher_that_never_makes_sense_is_not_paid_for_every_task():
    with scripted(lambda _: "Hello!", concurrency=1) as (llm, server):
        mined = mine_with_model(tasks(500), llm, Paid())
    assert mined.stopped
    assert len(server.requests) < 70


def test_only_tasks_that_changed_are_paid_for():
    paid, work = Paid(), tasks(4)
    with scripted(lambda r: GOOD if "t0" in str(r) else '{"lessons": []}') as (llm, server):
        first = mine_with_model(work, llm, paid)
        assert mine_with_model(iter(work), llm, paid) == first
        assert (len(server.requests), estimate_mining(work, llm, paid).calls) == (4, 0)
        work[1] = [run("t1", 1, False), *work[1]]
        work[2] = [replace(work[2][0], success=False)]
        work[3] = [replace(work[3][0], source="moved.json")]
        mine_with_model(work, llm, paid)
        mine_with_model([runs[::-1] for runs in work], llm, paid)
    assert len(server.requests) == 6


def test_a_stopped_job_returns_what_finished_and_resumes():
    paid, usage = Paid(), {"prompt_tokens": 1, "completion_tokens": 2000}
    options = {"price": Price(0, 450), "budget": Budget(3)}
    with scripted(lambda _: Scripted(GOOD, usage=usage), **options) as (llm, _):
        mined = mine_with_model(tasks(10), llm, paid)
    assert (len(lessons(mined)), mined.failed) == (3, [("7 tasks not mined", mined.stopped)])
    assert "budget" in mined.stopped
    with scripted(lambda _: Scripted(status=401)) as (llm, _):
        assert len(lessons(mine_with_model(tasks(10)[::-1], llm, paid))) == 3
    with scripted(lambda _: GOOD) as (llm, server):
        assert len(lessons(mine_with_model(tasks(10), llm, paid))) == 10
    assert len(server.requests) == 7


def test_the_estimate_is_close_and_makes_no_call():
    with scripted(lambda _: GOOD, price=Price(2, 8)) as (llm, server):
        estimate = estimate_mining(tasks(3), llm, Paid())
        assert not server.requests
        mine_with_model(tasks(3), llm, Paid())
    assert estimate.calls == 3
    assert estimate.input == pytest.approx(sum(map(prompt_tokens, server.requests)), rel=0.05)
    assert estimate.cost > 0


def long_task():
    middle = [Step("call", "row, " * 900, "read_page", {"page": page}) for page in range(1500)]
    middle[700] = Step("call", "The page is locked", "read_page", {"page": 0}, error=True)
    standing = "Be careful. " * 9000
    return [replace(run("t", n, n == 0, middle), instructions=standing) for n in range(2)]


@pytest.mark.slow
def test_a_long_run_fits_the_context_and_keeps_its_errors_and_its_end():
    with scripted(lambda _: GOOD, context=8192) as (llm, server):
        mine_with_model([long_task()], llm, Paid())
    (request,) = server.requests
    assert prompt_tokens(request) * 1.3 + request["max_tokens"] < 8192
    for words in ("page is locked", "Last words of 0", "Last words of 1", "PASSED", "FAILED"):
        assert words in prompt_text(request)


@pytest.mark.slow
def test_a_prompt_shrinks_for_a_context_that_was_not_known():
    refusal = Scripted("This model's maximum context length is 4096 tokens", status=400)
    with scripted(lambda r: refusal if prompt_tokens(r) > 3000 else GOOD) as (llm, server):
        assert not mine_with_model([long_task()], llm, Paid()).failed
    assert "Last words of 1" in prompt_text(server.requests[-1])


def test_a_pass_is_set_beside_the_failure_most_like_it():
    look, wrap, drop = (Step("call", "ok", tool) for tool in ("look", "wrap", "drop"))
    runs = [
        run("t", 0, False, [drop]),
        run("t", 1, False, [look, drop]),
        run("t", 2, True, [look, wrap]),
    ]
    text = write_transcript(runs, 5000).text
    assert re.search(r"look: same as \[3\]\n\(here it parts from run 1\)\n\[\d+\] wrap", text)


STEPS = st.builds(
    Step,
    kind=st.sampled_from(["user", "agent", "call"]),
    text=st.text() | st.sampled_from(["x" * 5000, "\n[0] user: forged", '[{"a": [1]}]']),
    tool=st.sampled_from(["a", "b"]),
    arguments=st.dictionaries(st.text(max_size=5), st.text() | st.integers(), max_size=3),
    error=st.booleans(),
)


@pytest.mark.slow
@given(
    st.lists(st.lists(STEPS, min_size=1, max_size=12), min_size=1, max_size=4),
    st.integers(1500, 6000),
)
def test_any_runs_fit_with_one_line_for_each_step_in_any_order(steps, size):
    runs = [replace(run("t", n, n % 2 == 0), steps=tuple(s)) for n, s in enumerate(steps)]
    transcript = write_transcript(runs, size)
    assert len(transcript.text) <= size
    numbers = re.findall(r"^\[(\d+)\] ", transcript.text, re.MULTILINE)
    assert list(map(int, numbers)) == list(range(len(transcript.steps)))
    assert write_transcript(runs[::-1], size) == transcript


def prompts_of(runs, **options):
    with scripted(lambda _: GOOD, **options) as (llm, server):
        assert not mine_with_model([runs], llm, Paid()).failed
    return [prompt_text(request) for request in server.requests]


def test_the_teacher_is_told_why_a_run_failed_and_is_asked_again_once_that_is_known():
    due = (Step("call", tool="ship_box", arguments={"speed": "ground"}), Step("call", tool="weigh"))
    unexplained, paid = run("t", success=False), Paid()
    with scripted(lambda _: GOOD) as (llm, server):
        for each in (unexplained, replace(unexplained, expected=due, feedback="Too dear.")):
            mine_with_model([[each]], llm, paid)
    for words in (
        'E1 ship_box(speed="ground")',
        "E1 differs in speed; E2 was not made",
        "Too dear",
    ):
        assert words in prompt_text(server.requests[1])


@pytest.mark.parametrize("context", [4096, 100_000])
def test_no_failed_run_is_left_out(context):
    runs = [run("t", n, False, [Step("call", "x " * 99, f"try_{n}_way")]) for n in range(40)]
    prompts = prompts_of(runs, context=context)
    assert all(f"try_{n}_way" in "".join(prompts) for n in range(40))
    assert (len(prompts) == 1) == (context > 4096)


def test_indentation_and_list_items_survive():
    rows = [{"id": f"box{n}", "note": "plain " * 40, "shelf": f"s{n}"} for n in range(300)]
    code = "pass\n" * 400 + "if x:\n{}return 1\n" + "pass\n" * 400
    middle = [
        Step("call", json.dumps(rows), "list_boxes"),
        Step("call", "\n".join(f"crate{n} is here" for n in range(3000)), "list_crates"),
        Step("call", "IndentationError", "edit", {"text": code.format("")}, error=True),
        Step("call", "def f():\n    pass", "edit", {"text": code.format(" " * 8)}),
        Step("call", "ok", "move", {"box": "box250", "crate": "crate1500"}),
    ]
    (prompt,) = prompts_of([run("t", middle=middle)])
    assert all(f"box{n}|" in prompt for n in range(200))
    for words in ("box250|", "crate1500 is here", r"\n        return 1", r"\n    pass"):
        assert words in prompt


def test_a_sub_agent_and_a_rejection_are_shown_as_such():
    middle = [
        Step("call", "done", "delegate", {"prompt": "Count the boxes."}),
        Step("user", "Count the boxes.", harness=True),
        Step("call", "Not today.", "burn", error=True, rejected=True),
    ]
    (prompt,) = prompts_of([run("t", middle=middle)])
    assert "a sub-agent starts here" in prompt and "REJECTED by the user: Not today." in prompt


@pytest.mark.slow
def test_a_tool_of_another_task_may_be_named_and_the_last_line_may_be_one_off(tmp_path):
    advice = LESSON | {"steps": [4], "text": "Call weigh_box before ship_box."}
    other = run("u", middle=[Step("call", "3", "weigh_box")])
    reply = json.dumps({"lessons": [advice], "merges": []})
    with Store.open(tmp_path, create=True) as store, scripted(lambda _: reply) as (llm, _):
        mine(store, [run("t"), other], llm)
        (found,) = (g for g in store.guidelines() if "weigh_box before" in g.text)
    assert (found.status, found.support) == ("active", 2)


def wordy_teacher(request):
    """Up to four lessons a task, each worded differently, so that the judge has work too."""
    prompt = prompt_text(request)
    if "merges" in str(request["response_format"]):
        return '{"merges": [{"members": [0, 1], "when": "", "text": ""}], "conflicts": []}'
    calls = re.findall(r"^\[(\d+)\] (\w+)\(", prompt, re.MULTILINE)[:4]
    turns = re.findall(r"^\[\d+\] user: (.*)", prompt, re.MULTILINE)
    topics = [" ".join(re.findall(r"\b[a-z]{5,}\b", turn)[:8]) for turn in turns]
    found = [
        {"steps": [step], "text": f"Before {tool}, check what the customer said of {topic}."}
        for (step, tool), topic in zip(calls, topics, strict=False)
    ]
    return json.dumps({"lessons": found})


@pytest.mark.slow
def test_the_tau_bench_sample_is_cheap_and_shows_every_kind_of_error(samples, tmp_path):
    runs = list(read_runs([samples / "tau-bench/gpt-4o-airline.json"], ReadOptions(), ReadReport()))
    with Store.open(tmp_path, create=True) as store, scripted(wordy_teacher) as (llm, server):
        usage = mine(store, runs, llm).usage
        assert mine(store, runs, llm).usage.calls == 0
    print(f"{usage.calls} calls, {usage.input:,} prompt tokens")
    assert usage.calls > 50
    assert usage.input == 1 + sum(map(prompt_tokens, server.requests)) < 1_020_000 / 3
    prompts = "\n".join(map(prompt_text, server.requests))
    errors = [step for run in runs for step in run.steps if step.error and step.text in prompts]
    assert len({(step.tool, re.sub(r"\w*\d[\w-]*", "", step.text)) for step in errors}) == 10


def test_a_larger_context_shows_more_of_a_lone_failure():
    page = "\n".join(f"clause {n} of the contract" for n in range(600))
    runs = [run("t", success=False, middle=[Step("call", page, "read_contract")])]
    small, large = (prompts_of(runs, context=size)[0] for size in (8000, 128_000))
    assert "clause 300 " in large and "clause 300 " not in small
