"""Gets a whole reply. One that is cut off or empty is the set-up's fault, not a wrong answer."""

import threading
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace

from distill.gateway.caller import Caller
from distill.gateway.errors import NoAnswer
from distill.gateway.records import Reply, Request
from distill.gateway.room import Room
from distill.gateway.settings import ModelSettings
from distill.progress import Progress
from dosing.errors import MemdoseError

_GROWTH = 4
_STOP_AFTER = 3
"""Calls that got no answer, if they are also more than a tenth of the rest."""


class WholeReplies:
    def __init__(
        self, caller: Caller, room: Room, settings: ModelSettings, progress: Progress
    ) -> None:
        self._caller, self._room = caller, room
        self._settings, self._progress = settings, progress
        self._answered = self._unanswered = 0
        self._said_rambles = self._has_helped = False
        self._lock, self._trying = threading.Lock(), threading.Lock()

    def get(self, request: Request, enough: Callable[[str], bool] | None) -> Reply:
        """`request.max_tokens` is the size of the answer."""
        sent = self._room.give(request)
        reply = self._caller.call(sent)
        if not self._stands(reply, request, enough):
            again = self._room.give(request, _GROWTH * sent.max_tokens)
            # Second tries are dear, so they go one at a time until one has helped.
            with nullcontext() if self._has_helped else self._trying:
                if reply.finish_reason != "length" or again.max_tokens > sent.max_tokens:
                    reply = self._second_try(again, reply)
                if not self._stands(reply, request, enough):
                    raise self._failure(reply)
                self._has_helped = True
        with self._lock:
            self._answered += 1
        return reply

    def _second_try(self, request: Request, first: Reply) -> Reply:
        # Temperature 0 can hold a model in a loop, and a stop sequence can end its thinking.
        if not self._settings.is_local:
            request = replace(request, temperature=request.temperature or None)
        reply = self._caller.call(replace(request, stop=()) if first.is_empty else request)
        return replace(reply, usage=first.usage + reply.usage)

    def _stands(self, reply: Reply, request: Request, enough: Callable[[str], bool] | None) -> bool:
        local = self._settings.is_local
        if reply.finish_reason == "content_filter":
            return False
        if reply.finish_reason != "length":
            # After a tool's result, saying nothing is a way to end the turn.
            return local or not reply.is_empty or request.messages[-1].get("role") == "tool"
        if enough and not reply.tool_calls and enough(reply.text):
            return True
        if local and not reply.is_empty and not self._said_rambles:
            self._said_rambles = True
            self._progress.note(
                f"{self._settings.name} wrote on to its limit of {reply.limit:,} tokens. Small "
                "models do, so such a reply counts as the model's own. --reply-tokens gives more."
            )
        return local and not reply.is_empty

    def _failure(self, reply: Reply) -> MemdoseError:
        name = self._settings.name
        if reply.finish_reason == "content_filter":
            return NoAnswer(f"{name} declined to answer, or its content filter stopped the reply.")
        what, advice = "gave an empty reply", "If it thinks first, give a larger --reply-tokens"
        if reply.finish_reason == "length":
            where = "before it began to answer" if reply.is_empty else "in mid-answer"
            what = f"was cut off at {reply.limit:,} tokens, {where}"
            advice = (
                "Give a larger --reply-tokens if its context allows, or less thinking, as with "
                "--model-arg reasoning_effort=low"
            )
        # An answer that runs on through all the room is one call's accident.
        if reply.is_empty or self._settings.reply_tokens:
            with self._lock:
                self._unanswered += 1
                if self._unanswered >= _STOP_AFTER and 10 * self._unanswered > self._answered:
                    return self._caller.stop(f"{what}, in {self._unanswered} calls", advice)
        return NoAnswer(f"{name} {what}. {advice}.")
