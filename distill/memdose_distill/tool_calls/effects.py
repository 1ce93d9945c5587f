"""Whether a tool only looks, as far as its name tells. In doubt, it changes something."""

import re
from functools import lru_cache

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
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


@lru_cache(maxsize=4096)
def only_reads(name: str) -> bool:
    """By the verb: `get_order`, `mail.search`, `git status`. But `check_in` changes something."""
    words = words_of(re.split(r"[. ]|__", name)[-1])
    return bool(words) and words[0] in _LOOKS and words[-1] not in ("in", "out")


def destroys(name: str) -> bool:
    """A call that takes something away, which is no cure to prescribe lightly."""
    return not _DESTROYING.isdisjoint(words_of(name.rpartition(".")[2])[:2])


def disarms(words: str) -> bool:
    """An option or a command that gets past an error by switching off a safeguard."""
    said = "_".join(["", *words_of(words), ""])
    return any(f"_{sign}_" in said for sign in _DISARMING)
