"""Running a pack's checks on a live conversation, just before a call or a final reply.

The messages are read by the same code that reads logs, and `checks` evaluates both. So a check
fires here where it fired in its replay.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from memdose_dosing.checks import Call, Check, CheckIndex, History, is_warning
from memdose_dosing.dialects.fields import BadRecord
from memdose_dosing.dialects.messages import add_call, add_message
from memdose_dosing.dialects.speakers import typed_words, was_cancelled, was_refused
from memdose_dosing.dialects.transcript import Transcript, TranscriptItem, arguments_of
from memdose_dosing.errors import InputError
from memdose_dosing.messages import as_json, is_code_result, looks_failed
from memdose_dosing.records import Guideline
from memdose_dosing.render import without_dose

MAX_ADVICE = 3
"""The most guidelines in one warning. A small model acts on the first few, if on any."""


class Checker:
    """The checks that one dose runs. It keeps no state, so threads can share it."""

    def __init__(self, guidelines: Iterable[Guideline]) -> None:
        self.guidelines = tuple(guideline for guideline in guidelines if guideline.check)
        self._positions: defaultdict[Check, list[int]] = defaultdict(list)
        for position, guideline in enumerate(self.guidelines):
            if guideline.check:
                self._positions[guideline.check].append(position)
        self._index = CheckIndex(self._positions)

    def broken_in(self, history: History, call: Call | None) -> list[Guideline]:
        """Return the guidelines that a call, or the final reply, would break.

        Those that this turn has already warned of are left out. The limit applies before that, so
        that a repeated call is not held again for the next few.
        """
        fired = (check for check in self._index.applying_to(call) if check.fires(history, call))
        positions = sorted(position for check in fired for position in self._positions[check])
        broken = (self.guidelines[position] for position in positions[:MAX_ADVICE])
        return [guideline for guideline in broken if not history.warned_of(guideline.text)]

    def broken(self, messages: Sequence[Any], call: Any) -> list[Guideline]:
        """As `broken_in`, for messages and a call in any dialect. See `Pack.check`."""
        if not isinstance(messages, list | tuple):
            raise InputError('Give a list of messages, as in [{"role": "user", "content": "..."}].')
        asked = None if call is None else _read_call(call)
        proposed = Call(asked.tool, arguments_of(asked.arguments)) if asked else None
        if not self._index.applying_to(proposed):
            return []
        earlier, siblings = _before(messages, asked)
        history, held = _history(earlier)
        if proposed in held:
            return []
        # Parallel calls count in their order, as in a stored run. The model has not yet seen a
        # warning on one of them, and one that is still running is expected to work.
        for turn in siblings:
            sibling = _call(turn)
            if (
                _ran(turn)
                and not is_warning(turn.text)
                and (turn.answered or sibling in held or not self.broken_in(history, sibling))
            ):
                history.add_call(sibling)
        return self.broken_in(history, proposed)


def _read_call(call: Any) -> TranscriptItem:
    transcript, item = Transcript(), as_json(call)
    if isinstance(item, dict):
        add_call(transcript, item)
    if not transcript.turns or transcript.turns[0].tool == "unknown":
        raise InputError(
            f"{call!r:.80} is not a tool call. Give one as in "
            '{"name": "refund", "arguments": {"order_id": 7}}, or None for the final reply.'
        )
    return transcript.turns[0]


def _before(
    messages: Sequence[Any], asked: TranscriptItem | None
) -> tuple[list[TranscriptItem], list[TranscriptItem]]:
    """Return the turns that the model had seen, and the calls that it made just before `asked`.

    The messages may or may not end with the one that makes the call.
    """
    transcript = Transcript()
    turns, end, size = transcript.turns, 0, 0
    for number, message in enumerate(messages, 1):
        if isinstance(message, tuple) and len(message) == 2:  # LangChain's ("user", "text")
            message = {"role": message[0], "content": message[1]}
        if not isinstance(message := _plain_message(message), dict):
            raise InputError(f"Message {number} is not an object with a role and content.")
        length = len(turns)
        try:
            add_message(transcript, message)
        except BadRecord as error:
            raise InputError(f"Message {number} cannot be read: {error}.") from None
        if len(turns) > length and turns[-1].kind != "agent":
            end, size = len(turns), transcript.waiting() if turns[-1].kind == "call" else 0
    batch = [i for i in range(end) if turns[i].kind == "call"][-size:] if size else []
    if asked is None or not (waiting := [i for i in batch if not turns[i].answered]):
        return turns, []
    arguments = arguments_of(asked.arguments)

    def likeness(i: int) -> tuple[bool, bool]:  # a framework may have added default arguments
        same_id = bool(asked.id) and turns[i].id == asked.id
        return same_id, arguments_of(turns[i].arguments) == arguments

    own = max((i for i in waiting if turns[i].tool == asked.tool), key=likeness, default=end)
    return turns[: batch[0]], [turns[i] for i in batch if i < own]


def _plain_message(message: Any) -> Any:
    """Most messages are JSON already, and copying them would cost more than the checks."""
    if type(message) is not dict:
        return as_json(message)
    for value in message.values():
        if type(value) is list and not {dict}.issuperset(map(type, value)):
            return as_json(message)
    return message


def _history(turns: Iterable[TranscriptItem]) -> tuple[History, list[Call]]:
    """Return the history, and the calls that were held in its last turn."""
    history, acted = History(), False
    held: list[Call] = []
    for turn in turns:
        if turn.kind == "user":
            text = without_dose(turn.text)
            if is_warning(text):
                history.add_user(text)
            elif not (turn.harness or (acted and is_code_result(text))) and typed_words(text):
                history.add_user(typed_words(text))
                held = []
        elif turn.kind == "call" and _ran(turn):
            history.add_call(call := _call(turn))
            if is_warning(call.result):
                held.append(Call(call.name, call.arguments))
        acted = acted or turn.kind != "user"
    return history, held


def _ran(turn: TranscriptItem) -> bool:
    """A call that a person refused, or a harness cancelled, neither worked nor failed.

    A framework may report a held call in the same way, and that one has to be remembered.
    """
    stopped = turn.rejected or turn.cancelled or was_refused(turn.text) or was_cancelled(turn.text)
    return not stopped or is_warning(turn.text)


def _call(turn: TranscriptItem) -> Call:
    result = without_dose(turn.text)
    failed = looks_failed(result) if turn.error is None else turn.error
    return Call(turn.tool, arguments_of(turn.arguments), result, failed)
