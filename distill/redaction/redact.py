"""Remove secrets from a run before it is stored or shown to a model."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

from distill.redaction.allowed import allowed_values
from distill.redaction.keys import private_keys
from distill.redaction.labelled import labelled_in_arguments, labelled_in_text
from distill.redaction.languages import secrets_in_other_languages
from distill.redaction.named import (
    is_placeholder,
    may_be_choice,
    named_secrets,
    names_secret,
    secret_part,
)
from distill.redaction.settings import MARK, cookie_values
from distill.redaction.shapes import shaped_secrets, without_personal_data
from distill.redaction.text import Text
from distill.run import Run, Step
from dosing.digest import digest
from dosing.errors import InputError

MARKS = re.compile(r"\[(?:REDACTED|EMAIL|CARD|IBAN|SSN|PHONE)\]")
_FINDERS = (
    *(named_secrets, shaped_secrets, labelled_in_text),
    *(private_keys, cookie_values, secrets_in_other_languages),
)
_LABELS = ("task_id", "scenario", "model", "agent", "environment", "dose", "pack", "project")
_GENERATED = re.compile(r"[0-9a-f]{10}~[0-9a-f.]+")
_RENAMED = re.compile(rf".*{MARKS.pattern}.*-[0-9a-f]{{10}}")
_PERSONAL_FIELD = re.compile(
    r"(?:(?:first|last|full|middle|given|family)_?name|dob|date_of_birth|birthday|address\d?|street"
    r"|zip|zip_?code|postal_?code|phone|phone_?number|passport(?:_number)?|ssn)",
    re.IGNORECASE,
)
_PERSONAL_VALUE = re.compile(
    rf"""(["']{_PERSONAL_FIELD.pattern}["']: ?(["']))(?!\[[A-Z]+\])([^"'\n]{{1,200}})(?=\2)""", re.I
)
# The library redacts whatever it is given, which is usually what a reader redacted a moment ago.
_JUST_DONE: deque[Run] = deque(maxlen=4)


class Redactor:
    """Replaces secrets, and their echoes in the same run, with a mark. Doing it twice is harmless.

    `patterns` are the user's own regular expressions. `personal` also hides personal data.
    """

    def __init__(self, patterns: Iterable[str] = (), personal: bool = False) -> None:
        self._patterns = [_compile(pattern) for pattern in patterns]
        self._personal = personal
        # Every run of an agent repeats its system prompt.
        self._in_instructions = lru_cache(maxsize=16)(self._secrets)

    def text(self, text: str, known: re.Pattern[str] | None = None) -> str:
        """`known` matches secrets that were found elsewhere."""
        text = known.sub(MARK, text) if known else text
        return self._hide(text, echoes_of(self._secrets(text)))

    def run(self, run: Run) -> Run:
        if self._patterns or self._personal or not any(run is done for done in tuple(_JUST_DONE)):
            run = self._labels(self._redacted(run))
            _JUST_DONE.append(run)
        return run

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
            id=run.id if _GENERATED.fullmatch(run.id) else rename(name) + tilde + content,
            source=self.text(run.source),
            steps=tuple(replace(step, tool=renamed[step.tool]) for step in run.steps),
            **hidden,
        )

    def secrets_in(self, run: Run) -> set[str]:
        calls_due, answer = _expected(run)
        texts, secrets = [run.task, run.feedback, answer], set[str]()
        for step in (*run.steps, *calls_due):
            texts.append(step.text)
            secrets.update(labelled_in_arguments(step.arguments))
            for name, value in _leaves(step.arguments):
                # A variable such as STRIPE_KEY is judged as it would be in a shell.
                told = name.endswith("_KEY") or name.lower() == "cookie"
                texts.append(f"{name}={value}" if told else value)
                if secret := self._in_field(name, value):
                    secrets.add(secret)
        # One scan of the whole run settles the usual case, in which there is nothing to hide.
        secrets |= self._secrets("\n".join(texts)) | self._in_instructions(run.instructions)
        if run.tools:
            secrets |= self._in_instructions("\n".join(text for _, text in _leaves(run.tools)))
        return secrets

    def _redacted(self, run: Run) -> Run:
        secrets = self.secrets_in(run)
        if not (secrets or self._personal or self._patterns):
            return run
        # A password that is also a tool's allowed value goes only where it is named as one.
        allowed = allowed_values(run)
        echoes = echoes_of(secrets - allowed)
        calls_due, answer = _expected(run)

        def hide(text: str) -> str:
            if self._personal or self._patterns or any(secret in text for secret in secrets):
                return self._hide(text, echoes)
            return text

        if len(secrets) > 200:  # looking for each in turn would now cost more than it saves
            secrets = {""}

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
        if self._personal and _PERSONAL_FIELD.fullmatch(name) and not is_placeholder(value):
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
        return MARK if type(value) is int and self._in_field(name, str(value)) else value

    def _spans(self, text: str) -> list[tuple[int, int]]:
        given = Text(text)
        spans = [span for find in _FINDERS for span in find(given)]
        spans = [(start, end) for start, end in spans if not is_placeholder(text[start:end])]
        for pattern in self._patterns:
            spans += [found.span() for found in pattern.finditer(text) if found[0]]
        if self._personal:
            spans += [found.span(3) for found in _PERSONAL_VALUE.finditer(text)]
        return spans

    def _secrets(self, text: str) -> frozenset[str]:
        return frozenset(text[start:end] for start, end in self._spans(text))

    def _hide(self, text: str, echoes: re.Pattern[str] | None) -> str:
        spans = self._spans(text)
        if echoes:
            spans += [found.span() for found in echoes.finditer(text)]
        if spans:
            marked = {at for found in MARKS.finditer(text) for at in range(*found.span())}
            pieces, done = [], 0
            for start, end in sorted(spans):
                if start in marked and end - 1 in marked and end - start <= len(MARK):
                    continue
                if start >= done and not text.endswith(MARK, 0, start):
                    pieces += [text[done:start], MARK]
                elif start >= done:
                    pieces.append(text[done:start])
                done = max(done, end)
            text = "".join(pieces) + text[done:]
        return without_personal_data(text) if self._personal else text


def _expected(run: Run) -> tuple[tuple[Step, ...], str]:
    return (run.expected, "") if isinstance(run.expected, tuple) else ((), run.expected or "")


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


def echoes_of(secrets: Iterable[str]) -> re.Pattern[str] | None:
    """Matches the secrets wherever they stand, but for those short enough to be ordinary words."""
    forms = [
        re.escape(secret) if len(secret) >= 10 else rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])"
        for secret in sorted(secrets, key=lambda secret: (-len(secret), secret))
        if len(secret) >= 6 or (len(secret) >= 4 and not secret.isalpha() and not secret.isdigit())
    ]
    return re.compile("|".join(forms)) if forms else None
