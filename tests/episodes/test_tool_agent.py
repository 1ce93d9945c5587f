"""The tool-calling agent under a grammar, with scripted replies in place of a local model."""

import json
from types import SimpleNamespace

import jsonschema
import pytest

from memdose_distill.llm.errors import ContextExceeded
from memdose_distill.records import Step
from memdose_eval.agents.tool_agent import GrammarTools, Tool, ToolAgent

PARAMETERS = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
PICK = '{"name": "pick", "arguments": {"n": 1}}'
END = '{"name": "end_turn", "arguments": {}}'


def agent_saying(*replies):
    asked, waiting = [], list(replies)

    def reply(messages, schema, **_):
        asked.append((messages, schema))
        if not waiting:
            raise ContextExceeded("full")
        return SimpleNamespace(text=waiting.pop(0))

    toolbox, talk = GrammarTools([Tool("pick", "Picks.", PARAMETERS)]), SimpleNamespace(reply=reply)
    agent = ToolAgent(
        toolbox.instructions,
        lambda messages: toolbox.ask(talk, messages, 0),
        lambda tool, arguments: Step("call", "ok", tool, arguments, tool != "pick"),
        max_steps=3,
    )
    return agent, asked


def test_the_model_sees_given_turns_as_it_would_have_written_them():
    agent, asked = agent_saying(PICK, END)
    agent.replay("First.", [Step("call", "", "pick", {"n": 1})])

    assert agent.answer("Second.")

    messages, schema = asked[-1]
    said = [message["content"] for message in messages[1:]]
    assert said == ["First.", PICK, "Result: ok", END, "Second.", PICK, "Result: ok"]
    valid = jsonschema.Draft202012Validator(schema).is_valid
    others = PICK.replace("pick", "drop"), PICK.replace("1", '"x"'), PICK.replace('"n"', '"m"')
    assert [valid(json.loads(text)) for text in (PICK, END, *others)] == [1, 1, 0, 0, 0]


def test_a_reply_that_was_cut_off_is_a_bad_step_and_the_model_may_go_on():
    agent, _ = agent_saying(PICK[:20], PICK, END)
    assert agent.answer("Pick.")
    assert [step.error for step in agent.steps if step.kind == "call"] == [True, False]


@pytest.mark.parametrize("replies", [[PICK] * 3, [PICK]])
def test_running_out_of_steps_or_context_leaves_the_turn_unfinished(replies):
    assert not agent_saying(*replies)[0].answer("Pick.")


def test_an_opening_that_does_not_fit_is_no_wrong_answer():
    with pytest.raises(ContextExceeded):
        agent_saying()[0].answer("Pick.")
