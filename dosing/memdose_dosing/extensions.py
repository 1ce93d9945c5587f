"""What other packages add to memdose's tables, through entry points."""

from typing import Any

from memdose_dosing.errors import InputError


def installed(table: str) -> dict[str, str]:
    """Each name in the group `memdose.<table>`, with its `module:Name`. Nothing is imported."""
    from importlib.metadata import entry_points

    return dict(sorted((e.name, e.value) for e in entry_points(group=f"memdose.{table}")))


def load(target: str) -> Any:
    """The object that `package.module:Name` names."""
    from pkgutil import resolve_name

    try:
        return resolve_name(target)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"The extension {target} cannot be loaded: {error}. Mend or remove its package."
        ) from error
