"""Who is speaking: a harness writes into user turns, and answers calls that it never ran."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from memdose_distill.readers.actions import is_observation
from memdose_distill.readers.fields import label, parsed
from memdose_distill.run import Step

_TAGS = (
    r"system[-_](?:reminder|notification|message)|environment_(?:details|context)|ide_\w+"
    r"|local-command-\w+|command-message|bash-(?:input|stdout|stderr)|task-notification|teammate-message"
    r"|[\w-]+-hook|turn_aborted|subagent_notification|user_shell_command|session_context"
    r"|current_datetime|reminder|hook_context|EXTRA_INFO|pasted[-_](?:content|text)"
)
_INSERTED = re.compile(rf"(<({_TAGS})(?: [^<>]{{0,200}})?>.*?(?:</\2>|\Z))", re.S)
_TYPED = re.compile(
    r"\s*<(task|user_(?:query|message|input)|USER_REQUEST)(?: [^<>]*)?>(.*)</\1>\s*", re.S
)
_ANNOUNCED = re.compile(
    r"\s*(?:This session is being continued from|Caveat: The messages below|\[Request interrupted"
    r"|Another language model started to solve|\w+ hook (?:feedback|blocking error)"
    r"|Base directory for this skill|\[ERROR\] You did not use a tool|\[TASK RESUMPTION\]"
    r"|Please continue (?:working on the task )?on whatever approach|<state_snapshot>)"
)
_REFUSAL = re.compile(
    r"\W{0,3}(?:Error: )?(?:The user (?:doesn't want to proceed with this tool use"
    r"|(?:has )?(?:denied|rejected|declined) (?:this|the|permission))"
    r"|(?:The )?(?:tool call|tool use|exec command|patch|action) (?:was |is )?"
    r"(?:rejected|denied|declined) by (?:the )?user"
    r"|(?:Operation Cancelled\] Reason: )?User (?:rejected|denied|did not allow) "
    r"|Rejected by the user|status\W+denied\W+(?:feedback|message\W+The user denied))",
    re.IGNORECASE,
)
_REASON = re.compile(r"(?:the user said:|following feedback:|User feedback:|<feedback>)", re.I)
_CANCELLED = re.compile(
    r"(?:<tool_use_error>|\[)?(?:Cancelled: parallel tool call|Sibling tool call errored"
    r"|The user doesn't want to take this action|Request interrupted by user for tool use"
    r"|Operation Cancelled\]|Skipping tool .{0,300} due to user rejecting|Tool execution aborted"
    r"|Tool \S+ was not executed because|(?:Wall time.*\n)?aborted(?: by user.{0,30})?$)"
)


def never_ran(step: Step, cancelled: bool) -> bool:
    """Whether the harness called it off, as it does the siblings of a call that fails."""
    if step.kind != "call" or not (cancelled or _CANCELLED.match(step.text)):
        return False
    return not (step.rejected or _REFUSAL.match(step.text))


def attributed(steps: Iterable[Step]) -> Iterator[Step]:
    """The steps, with refusals marked and the harness's words set apart from the person's."""
    acted = False
    for step in steps:
        if step.kind == "call" and (step.rejected or _REFUSAL.match(step.text)):
            yield replace(step, text=_reason(step.text), error=True, rejected=True)
        elif step.kind != "user" or step.harness:
            yield step
        elif _ANNOUNCED.match(step.text) or (acted and is_observation(step.text)):
            yield replace(step, harness=True)
        else:
            yield from _parted(step)
        acted = acted or step.kind != "user"


def _reason(text: str) -> str:
    """The person's own words, out of the harness's sentence about them."""
    if not _REFUSAL.match(text):
        return text
    if isinstance(stated := parsed(text), dict):  # Roo
        return label(stated.get("feedback"))
    reason = _REASON.split(text)[1:]
    return _INSERTED.sub("", reason[-1].partition("</feedback>")[0]).strip() if reason else ""


def _parted(step: Step) -> Iterator[Step]:
    inserted = [whole for whole, _ in _INSERTED.findall(step.text)]
    typed = _INSERTED.sub("", step.text).strip() if inserted else step.text
    if wrapped := _TYPED.fullmatch(typed):
        typed = wrapped[2].strip()
    if typed.strip():
        yield replace(step, text=typed)
    if inserted:
        yield Step("user", "\n".join(inserted), harness=True)
