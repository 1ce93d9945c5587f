"""The loop that every coding agent gets: advise it, check its calls, and learn from its work."""

import logging
import os
from pathlib import Path

from memdose.home import LIBRARY, command_settings, find_library
from memdose.integrations.coding_agents import state
from memdose.integrations.coding_agents.hook import Request, needs_answer
from memdose.integrations.coding_agents.learning import learn_in_background
from memdose.integrations.coding_agents.state import Conversation, Place
from memdose_dosing.errors import InputError

log = logging.getLogger("memdose")


def answer(request: Request) -> str:
    """Do what an event calls for, and return the text for the model, which is often none.

    Each warning that is logged meanwhile becomes a fault in `memdose status`.
    """
    handler = _FaultHandler(request)
    log.addHandler(handler)
    try:
        return _answer(request, _place_of(request))
    finally:
        log.removeHandler(handler)


def log_fault(request: Request, failure: BaseException | str) -> None:
    """Log a fault beside the request's library. Input that is no event starts no library."""
    place = _place_of(request)
    if request.event.session or place.library.is_dir():
        state.log_fault(place, request.event.name, failure)


def _answer(request: Request, place: Place) -> str:
    event = request.event
    if request.unknown_flags:
        log.warning("The hook does not take %s. Install it again.", " ".join(request.unknown_flags))
    if not needs_answer(request, str(place.library)):
        return ""
    if event.kind in ("start", "end"):
        with state.conversation(place, event):
            pass  # saving it tells the learning where the transcript is
        learn_in_background(place, going_on=event.transcript if event.kind == "start" else "")
    if event.kind == "end":
        return ""
    dose = request.flags.get("--dose") or _configured_dose(place.folder)
    with state.conversation(place, event) as conversation:
        _follow_context(conversation, request)
        if event.kind in ("call", "reply"):
            from memdose.integrations.coding_agents.checking import check

            text = check(place, event, conversation, dose)
        elif event.kind != "result" or event.error:
            from memdose.integrations.coding_agents.advice import advise

            text = advise(place, event, conversation, dose)
        else:
            text = ""
    # A call that was held, with no record of it, would be held every time.
    return text if conversation.saved or event.kind not in ("call", "reply") else ""


def _follow_context(conversation: Conversation, request: Request) -> None:
    """Keep track of what the model has in view."""
    event = request.event
    if event.kind == "start" and event.source in ("clear", "compact"):
        conversation.shown, conversation.spent = [], 0
    if event.name == request.agent.batch_event or not request.agent.batch_event:
        conversation.warned += conversation.warning
        conversation.warning = []
    if event.kind == "prompt" and _begins_turn(event.prompt):
        conversation.warned, conversation.warning, conversation.held = [], [], []


def _begins_turn(prompt: str) -> bool:
    """A background task's notice comes as a prompt too, and so may our own warning."""
    from memdose_dosing.checks import is_warning
    from memdose_dosing.dialects.speakers import typed_words

    return bool(typed_words(prompt)) and not is_warning(prompt)


def _place_of(request: Request) -> Place:
    folder = Path(request.event.folder).absolute()
    start = folder if folder.is_dir() else Path.cwd()  # it was removed, or lies in a container
    if given := request.flags["--library"]:
        return Place(request.agent, start, start / Path(given).expanduser())
    root = state.project_root(start)
    try:
        library = find_library(start, default=root)
    except InputError:  # `_configured_dose` and the learning report it
        library = root / LIBRARY
    return Place(request.agent, start, library)


def _configured_dose(folder: Path) -> str | None:
    try:
        return command_settings("hook", folder).get("dose")
    except InputError as failure:
        log.warning("%s", failure)
        return None


class _FaultHandler(logging.Handler):
    def __init__(self, request: Request) -> None:
        super().__init__(logging.WARNING)
        self._request = request

    def emit(self, record: logging.LogRecord) -> None:
        words_alone = os.environ.get("MEMDOSE_EMBEDDER", "").lower() == "none"
        if not (words_alone and "words alone" in record.getMessage()):  # that was asked for
            self._request.fault(record.getMessage())
