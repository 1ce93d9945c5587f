"""One episode's calls to a model: cached, saved as they finish, and never cut off in silence."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from distill.gateway.gateway import Gateway
from distill.gateway.records import Reply
from distill.paid import PaidWork
from distill.usage import Usage
from dosing.digest import digest
from dosing.models import wants_cache_marks

_SIGNED = ("thinking_blocks", "reasoning_details")
_MARK = {"cache_control": {"type": "ephemeral"}}


class Conversation:
    """What the code agent and the tool-calling agent share. An agent keeps its own history."""

    def __init__(self, gateway: Gateway, journal: PaidWork, episode: str) -> None:
        """`journal` keeps an unfinished episode's replies, so that resuming pays for none again."""
        self._gateway, self._journal, self._episode = gateway, journal, episode
        self._replies = 0
        self._asked: set[str] = set()
        self.usage = Usage()

    def reply(
        self,
        messages: Sequence[Mapping[str, Any]],
        *,
        max_tokens: int,
        temperature: float | None = 0.0,
        stop: Sequence[str] = (),
        schema: Mapping[str, Any] | None = None,
        tools: Sequence[Mapping[str, Any]] = (),
        extra: Mapping[str, Any] | None = None,
        enough: Callable[[str], bool] | None = None,
    ) -> Reply:
        """As `Gateway.answer`. Append the reply's `message` to the history as it is."""
        key = digest(self._episode, self._replies, messages)
        if wants_cache_marks(self._gateway.settings.name):
            messages = with_cache_marks(self._with_valid_thinking(messages, tools))
        if saved := self._journal.paid(key):
            reply = Reply.from_json(saved)
        else:
            reply = self._gateway.answer(
                messages,
                max_tokens=max_tokens,
                temperature=temperature,
                stop=stop,
                schema=schema,
                tools=tools,
                extra=extra,
                enough=enough,
            )
            self._journal.save_paid(key, asdict(reply), [self._episode])
        self._replies += 1
        self.usage += reply.usage
        return reply

    def _with_valid_thinking(
        self, messages: Sequence[Mapping[str, Any]], tools: Sequence[Mapping[str, Any]]
    ) -> list[Mapping[str, Any]]:
        """Claude refuses a thinking block once anything in front of it has changed."""
        kept, prefix = [], digest(tools)
        for message in messages:
            if prefix not in self._asked:
                message = {name: part for name, part in message.items() if name not in _SIGNED}
            kept.append(message)
            prefix = digest(prefix, message)
        self._asked.add(prefix)
        return kept


def with_cache_marks(messages: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """Claude caches up to a mark, and looks only 20 blocks back from one for what it has cached.

    So three places are marked, under every dose alike: the system prompt, which episodes share;
    where the last request ended, to be read; and where this one ends, to be written.
    """
    roles = [message.get("role") for message in messages]
    places = {len(roles) - 1}
    places.update([i for i, role in enumerate(roles) if role == "system"][-1:])
    places.update([i - 1 for i, role in enumerate(roles) if role == "assistant"][-1:])
    return [_marked(message, i in places) for i, message in enumerate(messages)]


def _marked(message: Mapping[str, Any], mark: bool) -> Mapping[str, Any]:
    content = message.get("content")
    if not content or isinstance(content, str):
        return {**message, **_MARK} if mark and content else message
    *blocks, last = ({k: v for k, v in block.items() if k not in _MARK} for block in content)
    return {**message, "content": [*blocks, last | _MARK if mark else last]}
