"""The failures that memdose explains in one line instead of a traceback."""


class MemdoseError(Exception):
    """Work failed or is incomplete. The message says what happened, where, and what to do."""

    exit_code = 1


class InputError(MemdoseError, ValueError):
    """Wrong usage, unreadable input, or something missing that the user has to supply."""

    exit_code = 2


def missing_extra(extra: str, purpose: str) -> InputError:
    return InputError(
        f"{purpose} needs the '{extra}' extra. In a clone of memdose: pip install '.[{extra}]'"
    )
