"""A run in progress: its messages as they happen, and their way into the library's inbox.

A framework's own history is not what happened. It is trimmed, summarised and filtered, and it
does not say which calls failed or were refused. So checks and records both go by this history.
"""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any, Literal

from memdose.integrations.recording import Recording, as_logged, utc_now
from memdose_distill.library.database import FILE
from memdose_distill.library.inbox import Correction, Entry, post, step_hash
from memdose_distill.library.store import Store
from memdose_distill.readers.plain import run_from_record
from memdose_distill.records import Run, Step
from memdose_distill.redaction.spans import Echoes
from memdose_dosing.dialects.messages import role_of, transcript_of
from memdose_dosing.dialects.transcript import TranscriptItem
from memdose_dosing.inject import remove_guidelines

Message = dict[str, Any]
"""A message as JSON, in any dialect that the readers know. A result is a `result_message`."""

Ending = Literal["returned", "error", "rejected", "cancelled"]
"""How a call ended. After `returned`, the result's own text may still tell of an error."""


def result_message(call_id: str, content: Any, ending: Ending = "returned") -> Message:
    """Make the message that holds a call's result."""
    message = {"role": "tool", "tool_call_id": call_id, "content": as_logged(content)}
    return message if ending == "returned" else message | {"status": ending}


def error_message(call_id: str, error: BaseException) -> Message:
    """Make the result of a call that raised."""
    return result_message(call_id, f"{type(error).__name__}: {error}", "error")


class History:
    """The messages of one run, in the order in which they happened.

    Args:
        opening: The history with which the agent was started.
    """

    def __init__(self, opening: Sequence[Message]) -> None:
        self.messages = list(opening)
        self.waiting: set[str] = set()
        """The ids of the latest response's calls that have no result yet."""
        self._calls: dict[str, TranscriptItem] = {}
        self._raised: set[str] = set()
        self._input = Counter(map(_key, takewhile(_is_input, reversed(opening))))
        """What has come since the latest response."""
        self._expect_results(opening)

    def add_response(self, messages: Sequence[Message]) -> None:
        """Add what the model said, and the calls that it made."""
        self.messages += messages
        self._input.clear()
        self._expect_results(messages)

    def add_input(self, messages: Sequence[Message]) -> None:
        """Add those that are new among all the messages that follow the latest response."""
        seen: Counter[str] = Counter()
        for message in messages:
            if message.get("role") == "tool":
                if message["tool_call_id"] in self.waiting:
                    self.add_result(message)
                continue
            seen[key := _key(message)] += 1
            if seen[key] > self._input[key]:
                self.messages.append(message)
        self._input |= seen

    def add_result(self, message: Message, *, raised: bool = False) -> None:
        """Add a call's result. A call that raised may be tried again, and is then a new step."""
        id = message["tool_call_id"]
        if id in self._raised:
            call = {"type": "tool_call", "id": id, "name": self._calls[id].tool}
            self.messages.append(call | {"arguments": self._calls[id].arguments})
        elif id not in self.waiting:
            return
        self.messages.append(message)
        self.waiting.discard(id)
        self._raised = self._raised | {id} if raised else self._raised - {id}

    def cancel_waiting(self) -> None:
        """Mark the calls that have no result as cancelled, so that none counts as a success."""
        self.messages += [result_message(id, "", "cancelled") for id in self.waiting]
        self.waiting.clear()

    def waiting_calls(self) -> dict[str, str]:
        """Return the tool of each call that has no result yet, by the call's id."""
        return {id: call.tool for id, call in self._calls.items() if id in self.waiting}

    def _expect_results(self, messages: Sequence[Message]) -> None:
        calls = (turn for turn in transcript_of(messages).turns if turn.kind == "call")
        self._calls = {c.id: c for c in calls if c.id and not (c.answered or c.result_optional)}
        self.waiting, self._raised = set(self._calls), set()


def _is_input(message: Message) -> bool:
    return role_of(message) in ("user", "system", "tool")


def _key(message: Message) -> str:
    return json.dumps(message, default=str)


class RunWriter:
    """Writes one run to a library's inbox, a part at a time. No part is written unredacted.

    Args:
        recording: The library, and what to hide in it.
        run_id: The run to add to. It may have earlier turns in the library already.
        subagent: A model wrote this agent's prompt, and no person.
    """

    def __init__(self, recording: Recording, run_id: object, *, subagent: bool) -> None:
        self._recording, self._redactor = recording, recording.redactor()
        self._fields = {"run_id": as_logged(run_id), "subagent": subagent, "time": utc_now()}
        self._secrets: set[str] = set()
        self._labels: dict[str, Any] = {}
        self._empty: Run | None = None
        """The run without its texts, once its first part is written."""
        self._steps: list[tuple[Step, Step]] = []
        """Each step as it was and as it was written. The task counts as a user's step."""
        self._last_entry = 0
        if not (recording.library / FILE).exists():
            Store.open(recording.library, create=True).close()

    def write(
        self,
        messages: Sequence[Message],
        labels: Mapping[str, Any],
        tokens: int = 0,
        coming: Sequence[Message] = (),
    ) -> Entry | None:
        """Write the next part of the run, and return its entry, if there was anything to write.

        Args:
            messages: The new messages, with a result for each call.
            labels: A plain run's other fields, such as `model`.
            tokens: The tokens used since the last part.
            coming: Messages that follow. A password that the user gave is often known to be one
                only from the call that uses it.
        """
        changed = {name: value for name, value in labels.items() if self._labels.get(name) != value}
        part = self._read(messages, changed) if messages else None
        if part:
            self._labels |= changed
        elif self._empty and tokens:
            part = self._empty
        else:
            return None
        found = self._redactor.secrets_in(part)
        if coming and part.steps and (ahead := self._read(coming, {})):
            found |= self._redactor.secrets_in(ahead)
        new = found - self._secrets
        self._secrets |= new
        corrections = self._redact_again(self._empty, new) if new and self._empty else ()
        hidden = self._redactor.run(replace(part, tokens=tokens or None), self._secrets)
        entry = Entry("more" if self._empty else "opening", hidden, corrections)
        self._last_entry = post(self._recording.library, entry, after=self._last_entry)
        self._steps += zip(part.steps, hidden.steps, strict=True)
        if not self._empty:
            self._steps.append((Step("user", part.task), Step("user", hidden.task)))
            self._empty = Run(
                id=part.id, task_id=part.task_id, scenario=part.scenario, task="", steps=()
            )
        return entry

    def _read(self, messages: Sequence[Message], labels: Mapping[str, Any]) -> Run | None:
        """Build the run of these messages alone, unless they hold no step."""
        if not transcript_of(messages).turns:
            return None
        record = {**as_logged(labels), **self._fields, "messages": remove_guidelines(messages)}
        # With `stable_id`, the reader does not look for calls in the agent's text.
        return run_from_record(record | {"stable_id": True}, self._recording.source)

    def _redact_again(self, empty: Run, new_secrets: set[str]) -> tuple[Correction, ...]:
        """Hide secrets that have only now been found in the steps that were written before."""
        echoes, corrections = Echoes(new_secrets), []
        for position, (raw, written) in enumerate(self._steps):
            arguments = str(raw.arguments)  # with a backslash, an escape may disguise a secret
            if echoes.any_in(raw.text) or echoes.any_in(arguments) or "\\" in arguments:
                (hidden,) = self._redactor.run(replace(empty, steps=(raw,)), self._secrets).steps
                if hidden != written:
                    corrections.append(Correction(step_hash(written), hidden))
                    self._steps[position] = raw, hidden
        return tuple(corrections)
