"""Tell a person's words from a harness's, by the fixed texts that harnesses write.

A harness writes into user turns, and answers calls that it never ran.
"""

import re

from memdose_dosing.dialects.fields import label, parse_json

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
    r"|Please continue (?:working on the task )?on whatever approach|<state_snapshot>"
    r"|Operation stopped by hook:|The user wants to clarify these questions\.)"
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
_REASON = re.compile(
    r"(?:the user said:|following feedback:|User feedback:|<feedback>|` with reason:)", re.I
)
_CANCELLED = re.compile(
    r"(?:<tool_use_error>|\[)?(?:Cancelled: parallel tool call|Sibling tool call errored"
    r"|The user doesn't want to take this action|Request interrupted by user for tool use"
    r"|Operation Cancelled\]|Skipping tool .{0,300} due to user rejecting|Tool execution aborted"
    r"|Tool \S+ was not executed because|(?:Wall time.*\n)?aborted(?: by user.{0,30})?$)"
)
_HOOK_ADVICE = re.compile(  # Copilot CLI
    r'\n\nTool "[^"\n]*" \w+\. Additional guidance from \w+ hooks:\n'
)


def without_hook_advice(result: str) -> str:
    """Cut off what hooks added to a call's result, which may be memdose's own advice."""
    return _HOOK_ADVICE.split(result, maxsplit=1)[0]


def was_refused(result: str) -> bool:
    """Say whether a call's result tells that a person refused the call."""
    return bool(_REFUSAL.match(result))


def was_cancelled(result: str) -> bool:
    """Say whether a call's result tells that the harness cancelled the call, and no person did."""
    return bool(_CANCELLED.match(result)) and not was_refused(result)


def refusal_reason(result: str) -> str:
    """Take the person's own words out of a harness's sentence about their refusal."""
    if not was_refused(result):
        return result
    if isinstance(stated := parse_json(result), dict):  # Roo
        return label(stated.get("feedback"))
    reason = _REASON.split(result)[1:]
    return typed_words(reason[-1].partition("</feedback>")[0].strip()) if reason else ""


def split_user_turn(text: str) -> tuple[str, str]:
    """Split a user turn into what the person typed and what the harness added."""
    if _ANNOUNCED.match(text):
        return "", text
    inserted = [whole for whole, _ in _INSERTED.findall(text)]
    typed = _INSERTED.sub("", text).strip() if inserted else text
    if wrapped := _TYPED.fullmatch(typed):
        typed = wrapped[2].strip()
    return typed if typed.strip() else "", "\n".join(inserted)


def typed_words(text: str) -> str:
    """Give what a person typed in a user turn, which may be nothing."""
    return split_user_turn(text)[0]
