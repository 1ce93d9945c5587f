import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memdose_distill.grounding.ground import screen
from memdose_distill.readers.options import ReadOptions, ReadReport
from memdose_distill.readers.read import read_runs
from memdose_distill.records import Step
from tests.support.evidence_runs import mine, run, texts
from tests.support.planted import generate, score
from tests.support.planted_domains import HARBOUR, TUNED


@pytest.mark.parametrize("domain", [*TUNED, HARBOUR], ids=lambda domain: domain.name)
@pytest.mark.slow
def test_planted_rules_are_found_and_little_else(domain):
    lessons = mine(list(generate(domain, 400)))
    result = score(domain, lessons)
    assert result.recall >= 0.9 and result.precision >= 0.9, result
    assert not any(screen(lesson).doubt for lesson in lessons)


@pytest.mark.slow
def test_the_order_of_runs_changes_nothing():
    # Enough runs of one domain to overflow the samples.
    runs = [*generate(TUNED[0], 900), *generate(TUNED[1], 100), *generate(TUNED[2], 100)]
    lessons = mine(runs)
    assert max(Counter(lesson.rule for lesson in lessons).values()) == 1
    assert mine(random.Random(0).sample(runs, len(runs))) == lessons


FRAGMENTS = st.sampled_from(
    [
        *("a", "b", " ", "\n", ": ", "; ", "{", "}", "'", '"', "(", ")", "…", "1", "-", "--a", "."),
        *("must be ", "one of ", "at most ", "not found", "cannot ", "missing ", "is required"),
        *('{"message": ', "a.b(a=1)", "not enough ", "Call b_c first", "match regex ", "^(a$"),
    ]
)
TEXT = st.lists(FRAGMENTS, max_size=8).map("".join)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=4,
)
STEPS = st.builds(
    Step,
    st.just("call"),
    TEXT,
    st.sampled_from(["a", "b", "python", "bash"]),
    st.dictionaries(st.sampled_from(["a", "a.b", "code", "command", ""]), VALUES, max_size=2),
    st.booleans(),
)


@given(st.lists(st.lists(STEPS, max_size=4), max_size=4))
@pytest.mark.slow
def test_any_log_is_mined_and_citations_point_at_steps(logs):
    runs = {r.id: r for r in (run(n, *steps) for n, steps in enumerate(logs * 3))}
    for lesson in mine(list(runs.values())):
        assert lesson.text and lesson.when and lesson.citations
        for citation in (*lesson.citations, *lesson.against):
            assert max(citation.steps) < len(runs[citation.run].steps)


def read(path):
    return list(read_runs([str(path)], ReadOptions(), ReadReport()))


def test_the_airline_sample_gives_rules_without_its_values(samples):
    found = texts(read(samples / "tau-bench"))
    assert any("certificate cannot be used" in text for text in found)
    assert not any("check what you pass" in text for text in found)
    assert any("book_reservation" in text and "does not add up" in text for text in found)
    assert not any(character.isdigit() for text in found for character in text)


def test_coding_sessions_teach_neither_the_harness_rules_nor_the_tasks_faults(samples):
    assert texts(read(samples / "claude-code")) == []
    assert texts(read(samples / "swe-agent") + read(samples / "mini-swe-agent")) == []
