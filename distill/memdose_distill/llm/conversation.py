"""One episode's calls to a model, with saved replies and Claude's prompt caching."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any, Unpack

from memdose_distill.llm.client import LLMClient, RequestOptions
from memdose_distill.llm.messages import Messages, Reply
from memdose_distill.records import PaidWork, Usage
from memdose_dosing.scope import wants_cache_marks
from memdose_dosing.storage import digest

_SIGNED_THINKING = ("thinking_blocks", "reasoning_details")
_CACHE_MARK = {"cache_control": {"type": "ephemeral"}}


class Conversation:
    """The calls of one episode. The agent keeps the history, and passes all of it each time.

    Args:
        llm: The client that makes the calls.
        saved: Keeps each reply, so that resuming an unfinished episode pays for none again.
        episode: The episode's key. Forgetting its run deletes the replies that it paid for.
        shared: Conversations with the same value here get the same reply to the same request.
    """

    def __init__(self, llm: LLMClient, saved: PaidWork, episode: str, shared: str = "") -> None:
        self.usage = Usage()
        self._llm, self._saved, self._episode = llm, saved, episode
        self._shared = shared or episode
        self._asked: Counter[str] = Counter()
        self._sent_histories: set[str] = set()

    def reply(
        self,
        messages: Messages,
        *,
        max_tokens: int,
        enough: Callable[[str], bool] | None = None,
        **options: Unpack[RequestOptions],
    ) -> Reply:
        """Get the saved reply, or call `LLMClient.answer`. Its `message` is for the history."""
        request = digest(self._shared, messages, max_tokens, options)
        key = digest(request, self._asked[request])  # a request that is repeated gets a new reply
        if wants_cache_marks(self._llm.settings.name):
            messages = self._without_stale_thinking(messages, options.get("tools", ()))
            messages = _with_cache_marks(messages)
        if saved := self._saved.paid(key):
            reply = Reply.from_json(saved)
        else:
            reply = self._llm.answer(messages, max_tokens=max_tokens, enough=enough, **options)
            self._saved.save_paid(key, asdict(reply), [self._episode])
        self._asked[request] += 1
        self.usage += reply.usage
        return reply

    def _without_stale_thinking(self, messages: Messages, tools: object) -> Messages:
        """Claude refuses a thinking block once anything before it in the history has changed."""
        kept, history = [], digest(tools)
        for message in messages:
            if history not in self._sent_histories:
                message = {k: v for k, v in message.items() if k not in _SIGNED_THINKING}
            kept.append(message)
            history = digest(history, message)
        self._sent_histories.add(history)
        return kept


def _with_cache_marks(messages: Messages) -> Messages:
    """Mark what Claude should cache. It looks only 20 blocks back from a mark for a cached prefix.

    So three places are marked, under every dose alike: the system prompt, which episodes share;
    the end of the last request, to be read; and the end of this one, to be written.
    """
    roles = [message.get("role") for message in messages]
    marked = {len(roles) - 1}
    marked.update([i for i, role in enumerate(roles) if role == "system"][-1:])
    marked.update([i - 1 for i, role in enumerate(roles) if role == "assistant"][-1:])
    return [_set_cache_mark(message, i in marked) for i, message in enumerate(messages)]


def _set_cache_mark(message: Mapping[str, Any], mark: bool) -> Mapping[str, Any]:
    content = message.get("content")
    if not content or isinstance(content, str):
        return {**message, **_CACHE_MARK} if mark and content else message
    *blocks, last = ({k: v for k, v in block.items() if k not in _CACHE_MARK} for block in content)
    return {**message, "content": [*blocks, last | _CACHE_MARK if mark else last]}
