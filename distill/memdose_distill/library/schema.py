"""The library's format: its tables, and the JSON in which records are stored.

`MIGRATIONS` only grows. A format's number is the number of migrations that have been applied.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from types import UnionType
from typing import Any, TypeVar, cast, get_args, get_origin, get_type_hints

from memdose_dosing.checks import Check
from memdose_dosing.errors import InputError

T = TypeVar("T")

APPLICATION_ID = 0x6D646F73  # "mdos", in the file's header

_FIRST_TABLES = (
    "CREATE TABLE versions (version INTEGER PRIMARY KEY, time TEXT NOT NULL, cause TEXT NOT NULL)",
    # A row of `entries` or `sources` holds from version `since` up to, but not at, `until`.
    "CREATE TABLE entries (id TEXT NOT NULL, since INTEGER NOT NULL, until INTEGER,"
    " body TEXT NOT NULL, PRIMARY KEY (id, since))",
    "CREATE TABLE sources (id TEXT NOT NULL, since INTEGER NOT NULL, until INTEGER,"
    " body TEXT NOT NULL, PRIMARY KEY (id, since))",
    "CREATE TABLE lessons (id TEXT PRIMARY KEY, body TEXT NOT NULL)",
    # `given`: the run was read from a log by `mine`. `aside`: it is left out of mining, because a
    # rollback undid that `mine`, or because it is an episode that ended in an outage.
    "CREATE TABLE runs (id TEXT PRIMARY KEY, digest TEXT NOT NULL, held_out INTEGER NOT NULL,"
    " given INTEGER NOT NULL, aside INTEGER NOT NULL DEFAULT 0)",
    # A run whose id changed when its log grew. It is kept for the versions that cite it.
    "CREATE TABLE outgrown (id TEXT PRIMARY KEY, successor TEXT NOT NULL)",
    "CREATE TABLE transcripts (id TEXT PRIMARY KEY, body TEXT NOT NULL)",
    "CREATE TABLE forgotten (digest TEXT PRIMARY KEY)",
    "CREATE TABLE episodes (key TEXT PRIMARY KEY, input_key TEXT NOT NULL,"
    " failed INTEGER NOT NULL, body TEXT NOT NULL)",
    "CREATE INDEX episodes_by_input ON episodes (input_key)",
    "CREATE TABLE prescriptions (number INTEGER PRIMARY KEY, body TEXT NOT NULL)",
    "CREATE TABLE paid (key TEXT PRIMARY KEY, body TEXT NOT NULL)",
    "CREATE TABLE paid_runs (run TEXT NOT NULL, key TEXT NOT NULL, PRIMARY KEY (run, key))",
    "CREATE TABLE vectors (key TEXT PRIMARY KEY, vector BLOB NOT NULL)",
)

# Records gained fields in format 2, so a release that reads only format 1 cannot decode them.
_SECOND_TABLES = (
    # `file` is a hash of the path, and `stamp` is the file's size and time and how it was read.
    "CREATE TABLE logs_read (file TEXT PRIMARY KEY, stamp TEXT NOT NULL)",
    # What each miner extracted from each run, so that it need not read the run again.
    "CREATE TABLE notes (name TEXT NOT NULL, run TEXT NOT NULL, stamp TEXT NOT NULL,"
    " body TEXT NOT NULL, PRIMARY KEY (name, run))",
)

OUTCOME = "CASE WHEN json_valid(body) THEN json_extract(body, '$.success') END"
"""A transcript's outcome in SQL. A query must spell it exactly so to use the index on it."""
TIME = "CASE WHEN json_valid(body) THEN json_extract(body, '$.time') END"
"""A transcript's time, in the same way."""

_THIRD_TABLES = (
    f"CREATE INDEX transcripts_by_outcome ON transcripts ({OUTCOME}, {TIME} DESC, id)",
    f"CREATE INDEX transcripts_by_time ON transcripts ({TIME} DESC, id)",
    # Outcomes that came apart from their runs. `origin` is 'label' (a person's), 'late' (it came
    # alone), or 'own' (the run's own, kept so that its label can be removed).
    "CREATE TABLE outcomes (run TEXT NOT NULL, origin TEXT NOT NULL, success INTEGER, score REAL,"
    " PRIMARY KEY (run, origin)) WITHOUT ROWID",
    # Hashes of the rules and lessons that a rollback took out of delivery.
    "CREATE TABLE rolled_back (key TEXT PRIMARY KEY)",
    # Hashes that show when a fork repeats a conversation that was read or forgotten before.
    "CREATE TABLE session_marks (mark TEXT PRIMARY KEY, session TEXT NOT NULL,"
    " scenario TEXT NOT NULL) WITHOUT ROWID",
    # What `pull` has fetched. `source` is a hash of the trace store's address and project, and
    # `session` and `subject` are hashes too, since a session's id can name a person.
    "CREATE TABLE pulls (source TEXT PRIMARY KEY, options TEXT NOT NULL, since REAL NOT NULL,"
    " traces_until REAL NOT NULL, scores_until REAL NOT NULL)",
    "CREATE TABLE pulled_traces (source TEXT NOT NULL, id TEXT NOT NULL, root TEXT NOT NULL,"
    " session TEXT NOT NULL, start REAL NOT NULL, run TEXT NOT NULL, PRIMARY KEY (source, id))",
    "CREATE TABLE pulled_scores (source TEXT NOT NULL, subject TEXT NOT NULL, time REAL NOT NULL,"
    " success INTEGER, score REAL, PRIMARY KEY (source, subject)) WITHOUT ROWID",
    # The packs that were made for use. `loss_accepted`: a proven loss of it stops no export.
    "CREATE TABLE packs (fingerprint TEXT NOT NULL, version INTEGER NOT NULL,"
    " loss_accepted INTEGER NOT NULL DEFAULT 0, PRIMARY KEY (fingerprint, version))",
    # The arguments of each model's latest `calibrate`, so that `status` can print the command.
    "CREATE TABLE calibrations (model TEXT PRIMARY KEY, folder TEXT NOT NULL, body TEXT NOT NULL)",
    # Holds a row until upgrade.py has cleaned what an earlier release stored.
    "CREATE TABLE upgrade_due (due INTEGER NOT NULL)",
    "INSERT INTO upgrade_due SELECT 1"
    " WHERE EXISTS (SELECT 1 FROM runs) OR EXISTS (SELECT 1 FROM versions)",
)

MIGRATIONS: tuple[tuple[str, ...], ...] = (_FIRST_TABLES, _SECOND_TABLES, _THIRD_TABLES)


class UnreadableRecord(InputError):
    """A row holds damaged JSON. SQLite's own integrity check does not see this."""


def encode(record: object) -> str:
    """Write a dataclass, or any JSON value, as compact JSON."""
    return json.dumps(record, default=_plain, separators=(",", ":"))


def decode(kind: type[T], text: str) -> T:
    """Read the JSON that `encode` wrote for a dataclass of type `kind`."""
    build = _builder(cast(Any, kind))
    try:
        return cast(T, build(json.loads(text)))
    except (ValueError, TypeError, KeyError, AttributeError, InputError) as error:
        raise UnreadableRecord(
            f"The library is damaged (a stored {kind.__name__} cannot be read) and was left "
            "untouched. Restore it from a backup."
        ) from error


def _plain(value: Any) -> Any:
    if isinstance(value, Check):
        return value.to_json()
    if is_dataclass(value):
        return {name: getattr(value, name) for name in _names(cast(Any, type(value)))}
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a {type(value).__name__} cannot be stored as JSON")


@cache
def _names(kind: Any) -> tuple[str, ...]:
    return tuple(field.name for field in fields(kind))


def _unchanged(value: Any) -> Any:
    return value


@cache
def _builder(kind: Any) -> Callable[[Any], Any]:
    """Make the function that builds a `kind`. It is cached because type hints are slow to read."""
    if kind is Check:
        return Check.from_validated
    if is_dataclass(kind):
        record: Any = kind
        builders = {name: _builder(hint) for name, hint in get_type_hints(kind).items()}
        nested = {name: build for name, build in builders.items() if build is not _unchanged}

        def build_record(value: dict[str, Any]) -> Any:
            for name, build in nested.items():
                if value.get(name) is not None:
                    value[name] = build(value[name])
            return record(**value)

        return build_record
    if get_origin(kind) is tuple:
        item = _builder(get_args(kind)[0])
        return tuple if item is _unchanged else lambda values: tuple(map(item, values))
    if get_origin(kind) is UnionType:  # always `X | None`
        return _builder(get_args(kind)[0])
    return _unchanged
