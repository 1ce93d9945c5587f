from hypothesis import given
from hypothesis import strategies as st

from memdose_dosing.text import clip, clip_middle, split_sentences


def test_sentences_end_at_punctuation_but_not_at_abbreviations_or_versions():
    text = 'Use v1.2, e.g. in CI. He said "stop!" Why?'
    assert split_sentences(text) == ["Use v1.2, e.g. in CI.", 'He said "stop!"', "Why?"]


@given(st.text("ab .?\n\u3002"), st.integers(3, 20))
def test_splitting_loses_nothing_and_clipping_keeps_its_limit(text, length):
    assert "".join("".join(split_sentences(text)).split()) == "".join(text.split())
    assert max(len(clip(text, length)), len(clip_middle(text, length))) <= length
