"""Which log files have been read, so that following a folder reads only what is new in it."""

from collections.abc import Mapping
from pathlib import Path

from memdose_distill.library.database import Database
from memdose_dosing.digest import digest


def unchanged(database: Database, states: Mapping[Path, str], manner: str = "") -> frozenset[Path]:
    """The files that were read in their present state and, if one is given, in that manner."""
    known = dict(database.rows("SELECT file, stamp FROM logs_read"))
    return frozenset(
        f for f in states if known.get(_key(f), "").startswith(f"{states[f]} {manner}")
    )


def mark_read(database: Database, states: Mapping[Path, str], manners: Mapping[Path, str]) -> None:
    with database.writing() as connection:
        rows = ((_key(file), f"{states[file]} {manner}") for file, manner in manners.items())
        connection.executemany("INSERT OR REPLACE INTO logs_read VALUES (?, ?)", rows)


def _key(file: Path) -> str:
    return digest(str(file))  # a library may be shared, and a path can name a person
