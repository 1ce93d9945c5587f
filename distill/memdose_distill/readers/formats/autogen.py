"""AutoGen's chats, where a message's role only says whether the agent that saved it wrote it.

So the speaker is found by name: whoever opened the chat is the user, and the others are agents.
"""

import re
from collections.abc import Iterator
from typing import Any

from memdose_distill.readers.plain import fill_metadata
from memdose_distill.readers.protocol import Reader, RunDraft
from memdose_distill.readers.text_calls import code_actions
from memdose_dosing.dialects.blocks import text_of
from memdose_dosing.dialects.fields import dicts_in, first, has, keyword, label
from memdose_dosing.dialects.messages import add_message
from memdose_dosing.dialects.transcript import Transcript, TranscriptItem

_EXIT_CODE = re.compile(r"exitcode: (-?\d{1,9}) \(execution \w+\)\s*(?:Code output: ?)?")
_PEOPLE = ("user", "human", "admin", "user_proxy", "userproxy")
"""The names that AutoGen's examples give to the agent through which a person types."""


class AutoGenReader(Reader):
    def matches(self, record: Any) -> bool:
        listed = first(record, "history", "chat_history", "messages")
        said = [m for m in dicts_in(listed) if m.get("role") in ("user", "assistant")]
        if not all(has(message, "name") for message in said):
            return False
        texts = (label(message.get("content")) for message in said)
        return any(_EXIT_CODE.match(text) or text.endswith("TERMINATE") for text in texts)

    def read(self, record: Any) -> Iterator[RunDraft]:
        transcript, opener = Transcript(structured_calls=True), ""
        for message in dicts_in(first(record, "history", "chat_history", "messages")):
            name, text = keyword(message.get("name")), text_of(message.get("content"))
            if message.get("role") not in ("user", "assistant"):
                for result in dicts_in(message.get("tool_responses")) or [message]:
                    add_message(transcript, result)
            elif ran := _EXIT_CODE.match(text):
                _add_execution(transcript, text[ran.end() :].strip(), failed=ran[1] != "0")
            else:
                opener = opener or name
                calls = first(message, "tool_calls", "function_call")
                from_user = not calls and (name == opener or name in _PEOPLE)
                add_message(transcript, message | {"role": "user" if from_user else "assistant"})
        yield fill_metadata(record, RunDraft(transcript=transcript, agent="autogen"))


def _add_execution(transcript: Transcript, output: str, failed: bool) -> None:
    """The executor runs the code blocks of the latest message that has any."""
    for at in reversed(range(len(transcript.turns))):
        turn = transcript.turns[at]
        if turn.kind == "call":
            break
        words, calls = code_actions(turn.text)
        if calls:
            transcript.turns[at : at + 1] = (
                [TranscriptItem(turn.kind, words.strip())] if words.strip() else []
            )
            transcript.add_finished_call(*calls[0], output, failed)
            return
    transcript.add_result(output, error=failed)
