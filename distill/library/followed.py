"""Which log files have been read, so that following a folder reads only what is new in it."""

from collections.abc import Mapping
from pathlib import Path

from distill.library.database import Database
from dosing.digest import digest


def unchanged(database: Database, stamps: Mapping[Path, str]) -> frozenset[Path]:
    known = dict(database.rows("SELECT file, stamp FROM logs_read"))
    return frozenset(file for file, stamp in stamps.items() if known.get(_key(file)) == stamp)


def mark_read(database: Database, stamps: Mapping[Path, str]) -> None:
    with database.writing() as connection:
        rows = ((_key(file), stamp) for file, stamp in stamps.items())
        connection.executemany("INSERT OR REPLACE INTO logs_read VALUES (?, ?)", rows)


def _key(file: Path) -> str:
    return digest(str(file))  # a library may be shared, and a path can name a person
