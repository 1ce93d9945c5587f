"""Runs a DSPy program through `LLMClient`, with short prompts and strict parsing of replies.

DSPy's own clients, cache and retries are not used. Nor is its JSON adapter, which repairs a
cut-off reply, and loses a whole list because of one bad item.

A program has one predictor, with strings as inputs and lists of pydantic models as outputs.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, get_args

import dspy
import pydantic
from dspy import lm15
from dspy.adapters.base import Prompt
from pydantic_core import to_json

from memdose_distill.llm.client import LLMClient
from memdose_distill.llm.errors import BadReply
from memdose_distill.llm.messages import extract_json
from memdose_distill.llm.settings import JSON_TEMPERATURES, MAX_CONDITION_LENGTH
from memdose_dosing.text import estimate_tokens


def schema_limit(**limit: Any) -> Any:
    """Put a limit such as `maxLength` in a field's schema, without rejecting a reply over it."""
    return pydantic.Field(json_schema_extra=limit)


def _split_numbers(value: Any) -> Any:
    items = value if isinstance(value, list) else [value]
    return [
        number
        for item in items
        for number in (re.findall(r"\d{1,9}", item) if isinstance(item, str) else [item])
    ]


NumberList = Annotated[list[int], pydantic.BeforeValidator(_split_numbers)]
"""An output field of numbers. It also accepts `"[3]"`, `"3, 4"` and a single number."""

Condition = Annotated[
    str,
    pydantic.BeforeValidator(lambda value: value or ""),
    schema_limit(maxLength=MAX_CONDITION_LENGTH),
]
"""An output field that says when some advice applies. It also accepts `null`."""


class _CutOff(BadReply):
    """The reply reached its token limit."""


def run_program(
    program: Any, llm: LLMClient, max_tokens: int, **inputs: str
) -> dict[str, list[Any]]:
    """Run a DSPy program, and ask again at a higher temperature if its reply is unusable.

    Args:
        program: A `dspy.Module`.
        llm: The client that makes the calls.
        max_tokens: The size of the answer. It is doubled after a reply that is cut off.
        inputs: The program's input fields.

    Returns:
        Each output field as a list. An item that fails validation is left as plain JSON.

    Raises:
        ModelError: No reply was usable.
        JobStopped: No further call should be made.
    """
    schema = _reply_schema(program.predictors()[0].signature)
    for temperature in JSON_TEMPERATURES:
        engine = _Engine(
            llm, schema, max_tokens, None if llm.needs_default_temperature else temperature
        )
        lm = dspy.BaseLM(llm.settings.name, cache=False, num_retries=0, engine=engine)
        # Entered for each call: a context does not reach other threads, and `dspy.configure`
        # would change the user's own settings.
        with dspy.context(lm=lm, adapter=_Adapter(), trace=None, disable_history=True):
            try:
                return dict(program(**inputs).items())
            except (dspy.DSPyError, BadReply) as error:
                failure = engine.failure or error
        if not isinstance(failure, BadReply):
            raise failure
        if isinstance(failure, _CutOff):
            higher = 2 * max_tokens
            if llm.context_window:  # The prompt may be half as long again as its estimate.
                higher = min(higher, llm.context_window - prompt_tokens(program, inputs) * 3 // 2)
            max_tokens = max(max_tokens, higher)
    raise BadReply(
        f"{llm.settings.name} gave no usable reply in {len(JSON_TEMPERATURES)} tries: {failure}."
    )


def prompt_tokens(program: Any, inputs: Mapping[str, str]) -> int:
    """Estimate the size of the prompt that `run_program` would send."""
    (predictor,) = program.predictors()
    signature = predictor.signature
    turns = "".join(text for _, text in _turns(signature, predictor.demos, inputs))
    return estimate_tokens(signature.instructions + turns + json.dumps(_reply_schema(signature)))


def _reply_schema(signature: Any) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, field in signature.output_fields.items():
        max_items = next((m.max_length for m in field.metadata if hasattr(m, "max_length")), None)
        fields[name] = (field.annotation, pydantic.Field(max_length=max_items))
    schema = pydantic.create_model("Reply", **fields).model_json_schema()
    return _portable_schema(schema, schema.get("$defs", {}))


def _portable_schema(node: Mapping[str, Any], definitions: Mapping[str, Any]) -> dict[str, Any]:
    """Remove references, titles and defaults from a schema, and require every field.

    OpenAI's strict mode, llama.cpp's grammars and the other providers all accept that form.
    """
    if "$ref" in node:
        return _portable_schema(definitions[node["$ref"].rpartition("/")[2]], definitions)
    schema = {key: node[key] for key in ("type", "enum", "maxLength", "maxItems") if key in node}
    if "items" in node:
        schema["items"] = _portable_schema(node["items"], definitions)
    if "properties" in node:
        fields = {name: _portable_schema(f, definitions) for name, f in node["properties"].items()}
        schema |= {"properties": fields, "required": list(fields), "additionalProperties": False}
    return schema


def _turns(signature: Any, demos: list[Any], inputs: Mapping[str, str]) -> list[tuple[str, str]]:
    """The prompt's roles and texts: each demonstration with its answer, then the real question."""
    turns = []
    for demo in demos:
        if answer := {name: demo[name] for name in signature.output_fields if name in demo}:
            turns += [("user", _question(signature, demo)), ("assistant", to_json(answer).decode())]
    return [*turns, ("user", _question(signature, inputs))]


def _question(signature: Any, inputs: Mapping[str, str]) -> str:
    return "\n\n".join(
        f"# {field.json_schema_extra['desc']}\n{inputs[name]}"
        for name, field in signature.input_fields.items()
        if inputs.get(name)
    )


@dataclass
class _Engine:
    """What DSPy calls in place of its own HTTP client."""

    llm: LLMClient
    schema: dict[str, Any]
    max_tokens: int
    temperature: float | None
    failure: Exception | None = None
    """What `complete` raised. DSPy wraps it in an exception of its own."""

    def complete(self, request: Any) -> Any:
        messages = [{"role": "system", "content": request.system}]
        messages += [{"role": turn.role, "content": turn.text} for turn in request.messages]
        try:
            reply = self.llm.answer(
                messages,
                max_tokens=self.max_tokens,
                temperature=self.temperature,
                schema=self.schema,
            )
            # The client returns a cut-off or empty reply only from a local model.
            if reply.is_cut_off:
                raise _CutOff(f"the reply was cut off at {reply.limit} tokens (see --reply-tokens)")
            if not reply.text.strip():
                raise BadReply("the reply is empty")
        except Exception as error:
            self.failure = error
            raise
        return lm15.Response(
            id=None,
            model=request.model,
            message=lm15.Message.assistant(reply.text),
            finish_reason="stop",
            usage=lm15.Usage(input_tokens=reply.usage.input, output_tokens=reply.usage.output),
        )


class _Adapter(dspy.Adapter):  # type: ignore[misc]
    """What DSPy calls to write the prompt and to parse the reply."""

    def format(self, signature: Any, demos: list[Any], inputs: dict[str, Any]) -> Any:
        turns = _turns(signature, demos, inputs)
        messages = tuple(getattr(lm15.Message, role)(text) for role, text in turns)
        return Prompt(system=signature.instructions, messages=messages)

    def parse(self, signature: Any, completion: str) -> dict[str, Any]:
        fields = signature.output_fields
        reply = extract_json(completion, fields.keys())
        if isinstance(reply, list):  # A bare list is the first field that its items fit.
            fitting = (
                n for n, f in fields.items() if any(map(_is_valid, _parse_valid_items(reply, f)))
            )
            reply = {next(fitting, next(iter(fields))): reply}
        if not any(isinstance(reply.get(name), list) for name in fields):
            raise BadReply(f"the reply has no list named {' or '.join(map(repr, fields))}")
        parsed = {
            name: _parse_valid_items(reply.get(name) or [], field) for name, field in fields.items()
        }
        items = [item for each in parsed.values() for item in each]
        if items and not any(map(_is_valid, items)):
            raise BadReply("no item of the reply has the fields that were asked for")
        return parsed


def _is_valid(item: Any) -> bool:
    return isinstance(item, pydantic.BaseModel)


def _parse_valid_items(value: Any, field: Any) -> list[Any]:
    (item_class,) = get_args(field.annotation)
    items = []
    for item in value if isinstance(value, list) else [value]:
        try:
            items.append(item_class.model_validate(item))
        except pydantic.ValidationError:
            items.append(item)
    return items
