import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memdose_dosing.errors import InputError
from memdose_dosing.inject import cache_marks, inject, remove_guidelines
from memdose_dosing.records import Guideline
from memdose_dosing.render import render
from memdose_dosing.serving import dose_request
from tests.packs.dialects import DIALECTS, responses, written
from tests.packs.examples import PAYMENT_TASK

SYSTEM = {"role": "system", "content": "You are a travel agent.\n- Be kind.\n"}
USER = {"role": "user", "content": PAYMENT_TASK}
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": ""}}
BLOCKS = {"role": "user", "content": [IMAGE, {"type": "text", "text": PAYMENT_TASK}]}
LATER = [
    {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "f", "input": {}}]},
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "E4012"}]},
    {"role": "assistant", "content": None},
    {"role": "user", "content": "Now wake me up at seven."},
]


def marked(text, **mark):
    return {"type": "text", "text": text, "cache_control": {"type": "ephemeral", **mark}}


def test_plain_strings_stay_plain_and_the_prompt_comes_first(pack):
    chosen = pack.select(PAYMENT_TASK)
    system, user = pack.apply([SYSTEM, USER], "weak")
    assert system["content"] == f"{SYSTEM['content']}\n\n{chosen.core_text}"
    assert user["content"] == f"{chosen.retrieved_text}\n\n{PAYMENT_TASK}"
    assert pack.apply([SYSTEM, LATER[-1]], "weak")[0] == system


@pytest.mark.parametrize("model", [None, "weak", "strong", "claude-new"])
@pytest.mark.parametrize("opening", [[SYSTEM, USER], [USER], [BLOCKS], [SYSTEM, USER, BLOCKS]])
def test_applying_is_repeatable_stable_across_steps_and_leaves_the_input(pack, model, opening):
    messages = [*opening, *LATER]
    before = copy.deepcopy(messages)
    dosed = pack.apply(messages, model)
    assert messages == before != dosed
    assert [m["role"] for m in dosed] == [m["role"] for m in messages]
    assert pack.apply(dosed, model) == dosed == [*pack.apply(opening, model), *LATER]


texts = st.text("ab -\n", min_size=1, max_size=12)
parts = st.lists(texts.map(lambda text: Guideline(id=text, text=text)), max_size=3)


@given(parts, parts, parts, parts, texts, st.booleans())
def test_a_new_dose_replaces_the_old_whatever_the_texts(a, b, c, d, prompt, system):
    roles = ["system", "user"] if system else ["user"]
    messages = [{"role": role, "content": prompt} for role in roles]
    old, new = render(a, b, "curated"), render(c, d, "curated")
    assert inject(inject(messages, old), new) == inject(messages, new)
    assert remove_guidelines(inject(messages, new)) == messages


@pytest.mark.parametrize(
    ("model", "marks"),
    [
        ("claude-x", 1),
        ("bedrock/anthropic.claude-x", 1),
        ("openai/claude-x", 0),
        ("openai:claude-x", 0),
        ("gpt-4.1", 0),
    ],
)
def test_only_claude_gets_a_cache_mark(pack, model, marks):
    system, user = pack.apply([SYSTEM, USER], model)
    assert (len(cache_marks(system)), cache_marks(user)) == (marks, [])


@pytest.mark.parametrize("blocks", [[marked("a")] * 4, [marked("a", ttl="1h")]])
def test_no_mark_is_added_that_anthropic_would_refuse(pack, blocks):
    messages = [SYSTEM, {"role": "user", "content": blocks}]
    assert cache_marks(pack.apply(messages, "claude-x")) == cache_marks(messages)


@pytest.mark.parametrize("dose", ["curated", "curated:recall=turn"])
@pytest.mark.parametrize(("ttl", "marks"), [("5m", 1), ("1h", 0)])
def test_no_short_mark_goes_before_a_requests_own_long_one(pack, dose, ttl, marks):
    request = {
        "system": "s",
        "messages": [USER],
        "cache_control": {"type": "ephemeral", "ttl": ttl},
    }
    dosed = dose_request(pack, request, "claude-x", "claude-x", dose)
    assert len(cache_marks(dosed["system"])) == marks


def test_the_task_can_follow_examples(pack):
    example = [{"role": "user", "content": "Say hi."}, {"role": "assistant", "content": "Hi."}]
    dosed = pack.apply([SYSTEM, *example, USER], task=PAYMENT_TASK)
    assert dosed[1:3] == example
    assert "book_trip" in dosed[3]["content"]


def test_an_sdk_reply_object_is_passed_through(pack):
    from openai.types.chat import ChatCompletionMessage

    reply = ChatCompletionMessage(role="assistant", content="Done.")
    assert pack.apply([USER, reply])[1] is reply


@pytest.mark.parametrize(
    "messages", ["Book a flight", ["Book a flight"], USER, None, [], [USER | {"content": IMAGE}]]
)
def test_what_is_not_a_conversation_is_refused(pack, messages):
    with pytest.raises(InputError, match="message"):
        pack.apply(messages)


def test_a_request_counts_the_marks_on_its_tools(pack):
    request = {"system": [marked("s")], "messages": [USER], "tools": [marked("t")] * 3}
    dosed = dose_request(pack, request, "claude-x", "claude-x")
    assert len(dosed["system"]) == 2
    assert len(cache_marks(dosed["system"])) == 1


@pytest.mark.parametrize("added", ["\n- Never guess.", "\nNever guess.", " Never guess."])
@pytest.mark.parametrize("dose", ["curated", "full"])
def test_what_a_user_adds_to_a_dosed_prompt_stays(pack, dose, added):
    system, user = pack.apply([SYSTEM, USER], dose=dose)
    again = pack.apply([system | {"content": system["content"] + added}, user])
    assert again == pack.apply([SYSTEM | {"content": SYSTEM["content"] + added}, USER])


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("after", [("picture", ""), ("user", "Thanks!"), ("picture", "See this.")])
def test_the_task_is_found_in_each_dialect_whatever_follows_it(pack, dialect, after):
    messages = written(dialect, [("system", "Be kind."), ("picture", PAYMENT_TASK), after])
    dosed = pack.apply(messages)
    assert dosed[-1] == messages[-1]
    assert "book_trip" in str(dosed[-2])
    assert list(map(type, dosed)) == list(map(type, messages))
    assert remove_guidelines(dosed) == messages


def test_a_responses_picture_gains_a_block_of_its_own_dialect(pack):
    (dosed,) = pack.apply(written(responses, [("picture", "")]))
    assert [block["type"] for block in dosed["content"]] == ["input_text", "input_image"]


@pytest.mark.parametrize("dose", ["curated", "curated:recall=turn"])
def test_in_a_trimmed_history_a_tools_result_stays_first(pack, dose):
    result, _, request = dosed = pack.apply(LATER[1:], "claude-x", dose)
    assert [block["type"] for block in result["content"]] == ["tool_result", "text"]
    assert "create_alarm" in request["content"]
    assert remove_guidelines(dosed) == LATER[1:]


@pytest.mark.parametrize("dose", ["curated", "curated:recall=turn"])
@pytest.mark.parametrize(
    "wrapping",
    [
        "<system-reminder>\n{}\n</system-reminder>",
        "# AGENTS.md instructions for /srv/a\n\n<INSTRUCTIONS>\n{}\n</INSTRUCTIONS>",
        "<environment_context>{}</environment_context>",
    ],
)
def test_what_a_harness_puts_before_the_task_is_not_the_query(pack, dose, wrapping):
    """Claude Code's hooks reference: added context is wrapped in a system reminder."""
    rules = wrapping.format("Save each contact with add_contact, and run the tests. " * 40)
    blocks = [{"type": "text", "text": text} for text in (rules, PAYMENT_TASK)]
    for contents in ([blocks], [f"{rules}\n{PAYMENT_TASK}"], [rules, PAYMENT_TASK]):
        dosed = str(pack.apply([USER | {"content": content} for content in contents], dose=dose))
        assert "book_trip" in dosed
        assert "ten digits" not in dosed
