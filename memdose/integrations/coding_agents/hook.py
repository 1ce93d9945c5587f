"""Take one hook event from standard input, and end at once if it needs no answer.

Most events are about a tool call on which memdose has nothing to say, and the agent waits for each.
So this module imports next to nothing, and leaves all else to `loop`. Whatever happens, the exit
code is 0 and the fault is logged: any other code may erase a prompt or block a tool.
"""

from __future__ import annotations

import json
import os
import sys
import threading

from memdose.integrations.coding_agents.agents import AGENTS, Agent, Event
from memdose_dosing.errors import InputError
from memdose_dosing.repository import find_checkout

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

    Filters = dict[str, list[list[list[str]]]]

DEADLINE = 10.0
"""Seconds after which the agent goes on without memdose. A person is waiting."""

_FLAGS = ("--agent", "--event", "--library", "--dose")


class Request:
    """One run of the hook. It is filled in step by step, so that a fault has somewhere to go."""

    def __init__(self) -> None:
        self.flags: dict[str, str] = {"--library": os.environ.get("MEMDOSE_LIBRARY", "")}
        self.unknown_flags: list[str] = []
        self.agent: Agent = AGENTS["claude-code"]
        self.event = Event("hook", "other", {})

    def read(self, arguments: Sequence[str]) -> None:
        """Read the command's flags, and then the event."""
        words = iter(arguments)
        for word in words:
            flag, _, value = word.partition("=")
            if flag in _FLAGS and (value := value or next(words, "")):
                self.flags[flag] = value
            elif word not in ("hook", "--json", "--debug"):
                self.unknown_flags.append(word)
        if (name := self.flags.get("--agent", self.agent.name)) not in AGENTS:
            raise InputError(f"--agent {name}: the agents are {', '.join(AGENTS)}.")
        self.agent = AGENTS[name]
        try:
            fields = json.loads(sys.stdin.buffer.read())
            event = self.agent.read(
                self.flags.get("--event") or fields["hook_event_name"][:40], fields
            )
        except (ValueError, RecursionError, TypeError, KeyError, AttributeError):
            event = self.event
        if not event.session:
            raise InputError(
                "Standard input is not a hook event: a JSON object with an event and a session."
            )
        if not (event.folder + event.transcript).isprintable():
            raise InputError(f"The {event.name} event names a folder or a file that cannot exist.")
        self.event = event

    def fault(self, failure: BaseException | str) -> None:
        """Log a fault for `memdose status`. This never raises."""
        try:
            print(f"memdose hook: {failure}", file=sys.stderr, flush=True)
            from memdose.integrations.coding_agents.loop import log_fault

            log_fault(self, failure)
        except Exception:  # noqa: BLE001 (there is nowhere left to report it)
            pass

    def give_up(self) -> None:
        self.fault(f"No answer within {DEADLINE:.0f} s, so the agent went on without memdose.")
        os._exit(0)


def main(arguments: Sequence[str]) -> None:
    """Answer the event on standard input. `arguments` are those of `memdose hook`."""
    request = Request()
    watchdog = threading.Timer(DEADLINE, request.give_up)
    watchdog.start()
    try:
        request.read(arguments)
        if request.unknown_flags or needs_answer(request, _likely_library(request)):
            from memdose.integrations.coding_agents.loop import answer

            if text := answer(request):
                print(json.dumps(request.agent.answer(request.event, text)), flush=True)
    except (Exception, SystemExit) as failure:  # noqa: BLE001 (nothing may reach the agent)
        request.fault(failure)
    finally:
        watchdog.cancel()


def needs_answer(request: Request, library: str) -> bool:
    """Say whether memdose may have something to say or do, without opening the library.

    It goes by the file that `state` last saved for this conversation. Where that is missing or out
    of date, the answer is yes.
    """
    agent, event = request.agent, request.event
    if event.kind not in ("call", "reply", "result") or event.error:
        return event.kind != "other"
    if event.kind == "result" and event.name != agent.batch_event:
        return False
    try:
        with open(os.path.join(library, agent.name, f"{event.context}.json"), "rb") as file:
            saved = json.load(file)
        if event.kind == "result":
            return bool(saved["warning"])
        filters = saved["filters"] if saved["stamp"] == library_stamp(library) else None
    except (OSError, ValueError, KeyError):
        return True
    tool = event.tool if event.kind == "call" else "reply"
    return filters is None or may_fire(filters, tool, event.arguments)


def may_fire(filters: Filters, tool: str, arguments: Mapping[str, Any]) -> bool:
    """Say whether a call passes one of the filters that `checking.make_filters` made."""
    return any(
        all(_may_match(pattern, arguments.get(name)) for name, pattern in tests)
        for tests in filters.get(tool.rpartition(".")[2].rpartition("__")[2], ())
    )


def _may_match(pattern: str, value: Any) -> bool:
    """Only text is tested here. Other values are left to the check itself."""
    import re2

    if not isinstance(value, str):
        return True
    return bool(re2.search(pattern.encode(errors="replace"), value.encode(errors="replace")))


def library_stamp(library: str) -> list[int]:
    """Return numbers that change whenever the library is written to."""
    stamp = []
    for name in ("library.db", "library.db-wal"):
        try:
            status = os.stat(os.path.join(library, name))
        except OSError:
            continue
        if status.st_size:  # a reader makes an empty log
            stamp += [status.st_size, status.st_mtime_ns]
    return stamp


def _likely_library(request: Request) -> str:
    """A wrong guess only costs time, since the conversation has no file there."""
    folder = request.event.folder
    if given := request.flags["--library"]:
        return os.path.join(folder, os.path.expanduser(given))
    checkout = find_checkout(folder)
    return os.path.join(checkout.main if checkout else folder, ".memdose")
