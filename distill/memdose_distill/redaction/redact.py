"""Remove secrets from a run before it is stored or shown to a model."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

from memdose_distill.records import Run, Step
from memdose_distill.redaction import named, positional, shapes
from memdose_distill.redaction.named import is_placeholder, may_be_choice, names_secret, secret_part
from memdose_distill.redaction.personal import PERSONAL_FIELD, mark_personal_data, personal_fields
from memdose_distill.redaction.spans import MARK, Echoes, Span, Text, replace_spans
from memdose_distill.redaction.spans import MARKS as MARKS
from memdose_dosing.errors import InputError
from memdose_dosing.storage import digest

_FINDERS = (
    named.named_secrets,
    named.labelled_in_text,
    named.cookie_values,
    named.secrets_in_other_languages,
    shapes.shaped_secrets,
    shapes.private_keys,
    shapes.card_numbers,
    positional.positional_secrets,
)
_LABELS = ("task_id", "scenario", "model", "agent", "environment", "dose", "pack", "project")
_GENERATED_ID = re.compile(r"[0-9a-f]{10}~[0-9a-f.]+")
_RENAMED = re.compile(rf".*{MARKS.pattern}.*-[0-9a-f]{{10}}")
_BATCH_CHARACTERS = 2**20
"""A scan copies its text several times, so a long session is scanned in parts."""
_BATCH_OVERLAP = 4
"""Texts that a batch repeats from the one before it."""


class Redactor:
    """Replaces secrets, and their echoes in the same run, with a mark. Doing it twice is harmless.

    `patterns` are the user's own regular expressions. `personal` also hides personal data.
    """

    def __init__(self, patterns: Iterable[str] = (), personal: bool = False) -> None:
        self._patterns = [_compile(pattern) for pattern in patterns]
        self._personal = personal
        # Every run of an agent repeats its system prompt.
        self._in_instructions = lru_cache(maxsize=16)(self._secrets)

    def text(self, text: str, known: Echoes | None = None) -> str:
        """Redact a text. `known` finds the secrets that were found elsewhere."""
        if known:
            text = replace_spans(text, ((span, MARK) for span in known.spans(text)))
        return self._hide(text, Echoes(self._secrets(text)))

    def run(self, run: Run, secrets: set[str] | None = None) -> Run:
        """Redact all that a run holds. One with nothing to hide is given back as it is.

        Args:
            run: A run, or a part of one.
            secrets: What `secrets_in` found, in this part and in the others.
        """
        found = self.secrets_in(run) if secrets is None else secrets
        return self._labels(self._redacted(run, found))

    def _labels(self, run: Run) -> Run:
        """Names and ids are stored too. A hash keeps apart those that the mark would make equal."""
        labels = {name: getattr(run, name) for name in _LABELS}
        tools = sorted({step.tool for step in run.steps})
        together = "\n".join([run.id, run.source, *labels.values(), *tools])
        if not (self._patterns or self._personal or self._spans(together)):
            return run

        def rename(label: str) -> str:
            hidden = label if _RENAMED.fullmatch(label) else self.text(label)
            return label if hidden == label else f"{hidden}-{digest(label, length=10)}"

        name, tilde, content = run.id.partition("~")  # the second part changes as a log grows
        renamed = {tool: rename(tool) for tool in tools}
        hidden: dict[str, Any] = {field: rename(label) for field, label in labels.items()}
        return replace(
            run,
            id=run.id if _GENERATED_ID.fullmatch(run.id) else rename(name) + tilde + content,
            source=self.text(run.source),
            steps=tuple(replace(step, tool=renamed[step.tool]) for step in run.steps),
            **hidden,
        )

    def secrets_in(self, run: Run) -> set[str]:
        """Find the secrets that a run holds, for a caller that looks for them elsewhere."""
        calls_due, answer = _expected(run)
        texts, secrets = [run.task, run.feedback, answer], set[str]()
        for step in (*run.steps, *calls_due):
            texts.append(step.text)
            texts.extend(_joined_word_lists(step.arguments))
            secrets.update(named.labelled_in_arguments(step.arguments))
            for name, value in _leaves(step.arguments):
                # A variable such as STRIPE_KEY is judged as it would be in a shell.
                told = name.endswith("_KEY") or name.lower() == "cookie"
                if _is_card(name, value) or not shapes.is_card_number(value):
                    texts.append(f"{name}={value}" if told else value)
                if secret := self._in_field(name, value):
                    secrets.add(secret)
        # A few long scans settle the usual case, in which there is nothing to hide.
        for batch in _batches(texts):
            secrets |= self._secrets(batch)
        secrets |= self._in_instructions(run.instructions)
        if run.tools:
            secrets |= self._in_instructions("\n".join(text for _, text in _leaves(run.tools)))
        return secrets

    def _redacted(self, run: Run, secrets: set[str]) -> Run:
        if not (secrets or self._personal or self._patterns):
            return run
        # A password that is also a tool's allowed value goes only where it is named as one.
        allowed = allowed_values(run)
        echoes, public = Echoes(secrets - allowed), Echoes(secrets & allowed)
        calls_due, answer = _expected(run)

        def hide(text: str) -> str:
            if self._personal or self._patterns or echoes.any_in(text) or public.any_in(text):
                return self._hide(text, echoes)
            return text

        def hidden(steps: tuple[Step, ...]) -> tuple[Step, ...]:
            return tuple(
                replace(s, text=hide(s.text), arguments=self._arguments(s.arguments, hide, allowed))
                for s in steps
            )

        return replace(
            run,
            task=hide(run.task),
            instructions=hide(run.instructions),
            steps=hidden(run.steps),
            expected=hidden(calls_due) or hide(answer) or run.expected,
            feedback=hide(run.feedback),
            tools=_texts_hidden(run.tools, hide),
        )

    def _in_field(self, name: str, value: str) -> str:
        if self._personal and PERSONAL_FIELD.fullmatch(name) and not is_placeholder(value):
            return value
        return secret_part(name, value) if names_secret(name) else ""

    def _arguments(
        self, value: Any, hide: Callable[[str], str], allowed: set[str], name: str = ""
    ) -> Any:
        if isinstance(value, Mapping):
            return {
                hide(str(k)): self._arguments(v, hide, allowed, str(k)) for k, v in value.items()
            }
        if isinstance(value, list | tuple):
            return [self._arguments(item, hide, allowed, name) for item in value]
        if isinstance(value, str):
            secret = "" if value in allowed and may_be_choice(name) else self._in_field(name, value)
            return value.removesuffix(secret) + MARK if secret else hide(value)
        if type(value) is int and self._in_field(name, str(value)):
            return MARK
        return hide(str(value)) if type(value) is int and _is_card(name, str(value)) else value

    def _spans(self, text: str) -> list[Span]:
        given = Text(text)
        spans = [span for find in _FINDERS for span in find(given)]
        spans = [(start, end) for start, end in spans if not is_placeholder(text[start:end])]
        for pattern in self._patterns:
            spans += [found.span() for found in pattern.finditer(text) if found[0]]
        if self._personal:
            spans += personal_fields(text)
        return spans

    def _secrets(self, text: str) -> frozenset[str]:
        return frozenset(text[start:end] for start, end in self._spans(text))

    def _hide(self, text: str, echoes: Echoes) -> str:
        marks = [
            ((start, end), "[CARD]" if shapes.is_card_number(text[start:end]) else MARK)
            for start, end in (*self._spans(text), *echoes.spans(text))
        ]
        text = replace_spans(text, marks)
        return mark_personal_data(text) if self._personal else text


def _expected(run: Run) -> tuple[tuple[Step, ...], str]:
    return (run.expected, "") if isinstance(run.expected, tuple) else ((), run.expected or "")


def _batches(texts: list[str]) -> Iterator[str]:
    """Join texts into batches that overlap, since a secret may be named in the text before it."""
    start = size = 0
    for end, text in enumerate(texts, 1):
        size += len(text)
        if size > _BATCH_CHARACTERS or end == len(texts):
            yield "\n".join(texts[max(start - _BATCH_OVERLAP, 0) : end])
            start, size = end, 0


def _is_card(name: str, value: str) -> bool:
    return shapes.is_card_number(value) and not name.lower().endswith(("id", "ids"))


def _joined_word_lists(arguments: Mapping[str, Any]) -> Iterator[str]:
    """A list of words may be a command, whose password is known by the words before it."""
    for value in arguments.values():
        if isinstance(value, list | tuple) and all(isinstance(word, str) for word in value):
            yield " ".join(value) if any(word.startswith("-") for word in value) else ""


def _compile(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern, re.MULTILINE)
    except re.error as failure:
        raise InputError(f"--redact {pattern}: not a regular expression ({failure}).") from None


def _leaves(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield name, value
    elif type(value) is int:
        yield name, str(value)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _leaves(item, name)
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield "", str(key)
            yield from _leaves(item, str(key))


def _texts_hidden(value: Any, hide: Callable[[str], str]) -> Any:
    """For a schema, where what stands under `password` describes one and is none."""
    if isinstance(value, Mapping):
        return {hide(key): _texts_hidden(item, hide) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_texts_hidden(item, hide) for item in value]
    return hide(value) if isinstance(value, str) else value


_LISTED = re.compile(
    r"(?:one of|choose from|should be|must be|(?:valid|allowed|supported|accepted) \w+(?: are)?)"
    r"""[: \[({]+((?:["'`]?[\w.+-]{1,40}["'`]?(?:,? or |, ?| ?\| ?))+["'`]?[\w.+-]{1,40})""",
    re.IGNORECASE,
)


def allowed_values(run: Run) -> set[str]:
    """Find the values that a schema lists or an error offers. They are worth learning."""
    lists = (found for step in run.steps if step.error for found in _LISTED.findall(step.text))
    offered = {value.rstrip(".") for found in lists for value in re.findall(r"[\w.+-]+", found)}
    return offered | set(_enumerated(run.tools))


def _enumerated(schema: Any) -> Iterator[str]:
    if isinstance(schema, Mapping):
        listed = schema.get("enum")
        yield from map(str, listed if isinstance(listed, list) else ())
        schema = list(schema.values())
    for item in schema if isinstance(schema, list) else ():
        yield from _enumerated(item)
