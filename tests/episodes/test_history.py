from hypothesis import given
from hypothesis import strategies as st

from memdose_eval.agents.code_agent import Exchange, count_tokens, fit_conversation

OPENING = [{"role": "system", "content": "Rules."}, {"role": "user", "content": "The task."}]
turns = st.lists(st.integers(0, 6000).map(lambda n: Exchange("code", "o" * n + "END")), max_size=30)


@given(turns, st.integers(200, 5000))
def test_a_conversation_fits_and_keeps_its_opening_and_its_end(turns, room):
    messages = fit_conversation(OPENING, turns, room)

    assert messages[:2] == OPENING
    assert count_tokens(messages) <= room + 30  # the notes that say what was left out
    assert [m["role"] for m in messages[2:]] == ["assistant", "user"] * (len(messages) // 2 - 1)
    assert not turns or "END" in messages[-1]["content"]


@given(turns)
def test_nothing_is_left_out_while_there_is_room(turns):
    outputs = [message["content"] for message in fit_conversation(OPENING, turns, 10**6)[3::2]]
    assert outputs == [turn.observation for turn in turns]
