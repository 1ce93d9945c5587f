"""Which part of a reply the code agent runs."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memdose_distill.llm.messages import Reply
from memdose_distill.records import Usage
from memdose_eval.agents.code_agent import Observation, find_code, has_whole_code, run_code_agent
from memdose_eval.agents.prompts import CUT_OFF, full_prompt, short_prompt

BEFORE = [
    "I will look first.",
    '```json\n{"id": 3}\n```',
    '```json {"id": 3}```',
    "The output was:\n```\n[{'id': 3}]\n```",
    "```\nTraceback (most recent call last):\n  KeyError: 'id'\n```",
    "> ```\n> ok: 3\n> ```",
    "I must write one ```python block.",
    "```text\nprint(0)\n```",
]
FORMS = [
    "```python\n{}\n```",
    "Here: ```Python \r\n{}\r\n```",
    "```py\n{}```",
    "```python\n{}``` That is all.",
    "````python\n{}\n````",
    "```\n{}\n```",
]
CODE = ["print(1)", "for n in rows:\n    print(n)", 'send(body="""Run:\n```\nls\n```\n""")']
AFTER = ["", "\nOutput:\n```\n1\n```", "\nThen:\n```\nprint(2)\n```"]


@given(
    *[st.lists(st.sampled_from(BEFORE), max_size=3)], *map(st.sampled_from, (FORMS, CODE, AFTER))
)
def test_the_code_is_found_whatever_surrounds_it(before, form, code, after):
    reply = "\n".join([*before, form.format(code)]) + after
    assert find_code(reply).code == code
    assert has_whole_code(reply)


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        ("1. First:\n   ```python\n   a = 1\n   print(a)\n   ```", "a = 1\nprint(a)"),
        ("```python print(1)```", "print(1)"),
        ("```python\nprint(1)", "print(1)"),  # ended by a stop sequence
        ("```python\nprint(1\n```\nOr:\n```python\nprint(2)\n```", "print(1"),
        ('```json\n{"a": 1}\n```\nDone.', None),
        ("```python\n```", None),
    ],
)
def test_odd_blocks(reply, code):
    found = find_code(reply)
    assert (found and found.code) == code


def test_code_that_was_cut_off_is_never_run():
    cut = "```python\nfor note in notes:\n    delete(note)"
    replies = iter([Reply(cut, "length", Usage()), Reply("```python\ndone()", "stop", Usage())])
    asked, ran = [], []

    def ask(messages):
        asked.append(messages)
        return next(replies)

    run_code_agent(
        [], short_prompt([]), ask, lambda c: ran.append(c) or Observation("", False, True), None
    )
    assert (ran, asked[-1][-1]["content"], has_whole_code(cut)) == (["done()"], CUT_OFF, False)


def test_the_worked_example_is_python_and_is_kept_from_the_miners():
    prompt = full_prompt({"notes": "Keeps notes."})
    blocks = prompt.system.removeprefix(prompt.instructions).split("```python")[1:]
    assert [has_whole_code(f"```python{rest}") for rest in blocks] == [True] * 4
    assert "library" not in prompt.instructions.replace("standard library", "")
