"""A scripted stand-in for a model on the practice set. It looks its answers up."""

from memdose_dosing.render import without_dose
from tests.support.engine import SOLUTIONS
from tests.support.model_server import prompt_text

MODEL = "openai/scripted"
_BY_INSTRUCTION = {definition.instruction: definition for definition in SOLUTIONS.values()}


def asked(request):
    """The definition of the task that a request is about."""
    text = without_dose(prompt_text(request))
    return next(d for instruction, d in _BY_INSTRUCTION.items() if instruction in text)


def block(code, finish=True):
    ending = "\napis.supervisor.complete_task()" if finish and "complete_task" not in code else ""
    return f"Here it is.\n```python\n{code}{ending}\n```"


def solve(request):
    if len(request["messages"]) == 1:  # the gateway asks whether the server is up at all
        return "OK"
    return block(asked(request).reference)
