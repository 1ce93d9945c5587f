"""What a tool does, as far as its name tells. In doubt, it changes something."""

import re

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_LOOKING = """
browse calculate cat check compute convert count describe df diff display du echo estimate fd fetch
find get glob grep head help info inspect list load log look lookup ls nl preview printf pwd query
read retrieve rg search see show sleep sort stat status tail think tree view wc which whoami
"""
_LOOKS = frozenset(_LOOKING.split())
_DESTROYING = frozenset(
    {
        "cancel",
        "clear",
        "delete",
        "drop",
        "empty",
        "kill",
        "pkill",
        "purge",
        "remove",
        "reset",
        "rm",
    }
)
_DISARMING = (
    *("break_system", "bypass", "disable", "force", "ignore", "insecure", "no_check", "no_verify"),
    *("reject_unauthorized", "skip", "sudo", "unsafe", "verify_false"),
)


def words_of(name: str) -> list[str]:
    """Split a name such as `getOrder` or `get_order` into lower-case words."""
    return [word.lower() for word in _WORD.findall(name)]


def only_reads(name: str) -> bool:
    """Say whether a tool is a look-up, like `get_order` or `git status`, but not `check_in`."""
    words = words_of(re.split(r"[. ]|__", name)[-1])
    return bool(words) and words[0] in _LOOKS and words[-1] not in ("in", "out")


def destroys(name: str) -> bool:
    """Say whether a tool removes something, so that advice should not call for it lightly."""
    return not _DESTROYING.isdisjoint(words_of(name.rpartition(".")[2])[:2])


def disarms(words: str) -> bool:
    """Say whether an option or a command switches off a safeguard."""
    said = "_".join(["", *words_of(words), ""])
    return any(f"_{sign}_" in said for sign in _DISARMING)
