"""Which conversations go without guidelines, so that the others can be compared with them."""

from memdose_dosing.digest import digest
from memdose_dosing.errors import InputError


def held_out(conversation_id: object, share: float) -> bool:
    """By the id alone, so that a larger share keeps all those of a smaller one."""
    if conversation_id is None or conversation_id == "":
        raise InputError("A holdout needs the conversation's id, and was given none.")
    return int(digest("holdout", str(conversation_id), length=12), 16) / 16**12 < checked(share)


def checked(share: float) -> float:
    if not isinstance(share, int | float) or not 0 <= share <= 1:
        raise InputError(f"holdout is a share from 0 to 1, such as 0.1, and not {share!r}.")
    return share
