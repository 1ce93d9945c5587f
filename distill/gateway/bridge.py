"""Runs DSPy programs through the gateway, with short prompts and a strict reading of replies.

DSPy's own clients, cache and retries stay out of it. So does its JSON adapter, which repairs a
cut-off reply, and loses a whole list for one bad item.
"""

import json
from collections.abc import Mapping
from functools import cache
from typing import Any, get_args

import dspy
import pydantic
from dspy.adapters.base import Prompt
from dspy.lm15 import Message, Request, Response, Usage
from pydantic_core import to_json

from distill.gateway.errors import ModelError
from distill.gateway.gateway import Gateway
from distill.gateway.replies import BadReply, CutOff, json_in, plain_schema
from dosing.tokens import estimate_tokens

TEMPERATURES = (0.0, 0.4, 0.8)
"""One for each attempt: at 0, a model would only repeat a bad reply."""


def ask(program: Any, gateway: Gateway, max_tokens: int, **inputs: str) -> dict[str, list[Any]]:
    """The output fields, each a list. An item that could not be read is left as it came."""
    signature = program.predictors()[0].signature
    problem = BadReply()
    for temperature in TEMPERATURES:
        chosen = None if gateway.keeps_own_temperature else temperature
        engine = _Engine(gateway, schema_of(signature), max_tokens, chosen)
        lm = dspy.BaseLM(gateway.settings.name, cache=False, num_retries=0, engine=engine)
        # A context does not reach other threads, and `dspy.configure` would reach the user's.
        with dspy.context(lm=lm, adapter=_Adapter(), trace=None, disable_history=True):
            try:
                return dict(program(**inputs).items())
            except (dspy.DSPyError, BadReply) as error:
                failure = engine.failure or error  # DSPy wraps what an engine raises
        if not isinstance(failure, BadReply):
            raise failure
        problem = failure
        if isinstance(failure, CutOff):
            room = (gateway.context_window or 1 << 20) - prompt_tokens(program, inputs) * 3 // 2
            max_tokens = max(max_tokens, min(2 * max_tokens, room))
    raise ModelError(
        f"{gateway.settings.name} gave no usable reply in {len(TEMPERATURES)} tries: {problem}."
    )


def prompt_tokens(program: Any, inputs: Mapping[str, str]) -> int:
    (predictor,) = program.predictors()
    signature = predictor.signature
    turns = (text for _, text in _turns(signature, predictor.demos, inputs))
    return estimate_tokens(
        signature.instructions + "".join(turns) + json.dumps(schema_of(signature))
    )


@cache
def schema_of(signature: Any) -> dict[str, Any]:
    fields: dict[str, Any] = {
        name: (field.annotation, pydantic.Field(max_length=_most_items(field)))
        for name, field in signature.output_fields.items()
    }
    schema: dict[str, Any] = plain_schema(
        pydantic.create_model("Reply", **fields).model_json_schema()
    )
    return schema


def _most_items(field: Any) -> int | None:
    return next((m.max_length for m in field.metadata if hasattr(m, "max_length")), None)


def _user_text(signature: Any, inputs: Mapping[str, str]) -> str:
    return "\n\n".join(
        f"# {field.json_schema_extra['desc']}\n{inputs[name]}"
        for name, field in signature.input_fields.items()
        if inputs.get(name)
    )


def _turns(signature: Any, demos: list[Any], inputs: Mapping[str, str]) -> list[tuple[str, str]]:
    """Each demonstration as a question and its answer, and then the real question."""
    turns = []
    for demo in demos:
        if answer := {name: demo[name] for name in signature.output_fields if name in demo}:
            turns += [
                ("user", _user_text(signature, demo)),
                ("assistant", to_json(answer).decode()),
            ]
    return [*turns, ("user", _user_text(signature, inputs))]


class _Engine:
    def __init__(
        self, gateway: Gateway, schema: dict[str, Any], max_tokens: int, temperature: float | None
    ) -> None:
        self._gateway, self._schema = gateway, schema
        self._max_tokens, self._temperature = max_tokens, temperature
        self.failure: Exception | None = None

    def complete(self, request: Any) -> Any:
        try:
            return self._complete(request)
        except Exception as error:
            self.failure = error
            raise

    def _complete(self, request: Request) -> Response:
        messages = [{"role": "system", "content": request.system}]
        messages += [{"role": turn.role, "content": turn.text} for turn in request.messages]
        reply = self._gateway.answer(
            messages,
            max_tokens=self._max_tokens,
            temperature=self._temperature,
            schema=self._schema,
        )
        if reply.finish_reason == "length":  # a local model: the gateway deals with the others
            raise CutOff(f"the reply was cut off at {reply.limit} tokens (see --reply-tokens)")
        if not reply.text.strip():
            raise BadReply("the reply is empty")
        return Response(
            id=None,
            model=request.model,
            message=Message.assistant(reply.text),
            finish_reason="stop",
            usage=Usage(input_tokens=reply.usage.input, output_tokens=reply.usage.output),
        )


class _Adapter(dspy.Adapter):  # type: ignore[misc]
    def format(self, signature: Any, demos: list[Any], inputs: dict[str, Any]) -> Any:
        turns = (getattr(Message, role)(text) for role, text in _turns(signature, demos, inputs))
        return Prompt(system=signature.instructions, messages=tuple(turns))

    def parse(self, signature: Any, completion: str) -> dict[str, Any]:
        fields = signature.output_fields
        reply = json_in(completion, fields.keys())
        if isinstance(reply, list):
            reply = {next(iter(fields)): reply}
        if not any(isinstance(reply.get(name), list) for name in fields):
            raise BadReply(f"the reply has no list named '{next(iter(fields))}'")
        return {name: _items(reply.get(name) or [], field) for name, field in fields.items()}


def _items(given: Any, field: Any) -> list[Any]:
    (shape,) = get_args(field.annotation)
    items = []
    for item in given if isinstance(given, list) else [given]:
        try:
            items.append(shape.model_validate(item))
        except pydantic.ValidationError:
            items.append(item)
    if items and not any(isinstance(item, shape) for item in items):
        raise BadReply("no item of the reply has the fields that were asked for")
    return items
