"""Finding a thing by the start of its id."""

from collections.abc import Collection

from memdose_dosing.errors import InputError


def resolve(prefix: str, ids: Collection[str], what: str = "guideline") -> str:
    if prefix in ids:
        return prefix
    matches = sorted(id for id in ids if prefix and id.startswith(prefix))
    if len(matches) == 1:
        return matches[0]
    if not matches:
        where = "`memdose list --all`" if what == "guideline" else "`memdose why ID`"
        raise InputError(f"No {what} has an id that starts with {prefix!r}. {where} shows ids.")
    some = ", ".join(matches[:5]) + (", ..." if len(matches) > 5 else "")
    raise InputError(f"{prefix!r} starts {len(matches)} {what} ids ({some}). Give more of it.")
