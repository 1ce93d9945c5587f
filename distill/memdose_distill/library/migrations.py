"""The library's format. The list only grows: a format's number is how many have been applied."""

APPLICATION_ID = 0x6D646F73  # "mdos", in the file's header

_FIRST_TABLES = (
    "CREATE TABLE versions (version INTEGER PRIMARY KEY, time TEXT NOT NULL, cause TEXT NOT NULL)",
    # A row of `entries` or `sources` holds from version `since` up to, but not at, `until`.
    "CREATE TABLE entries (id TEXT NOT NULL, since INTEGER NOT NULL, until INTEGER,"
    " body TEXT NOT NULL, PRIMARY KEY (id, since))",
    "CREATE TABLE sources (id TEXT NOT NULL, since INTEGER NOT NULL, until INTEGER,"
    " body TEXT NOT NULL, PRIMARY KEY (id, since))",
    "CREATE TABLE lessons (id TEXT PRIMARY KEY, body TEXT NOT NULL)",
    # `given`: came with a call to mine. `aside`: a rollback undid that call.
    "CREATE TABLE runs (id TEXT PRIMARY KEY, digest TEXT NOT NULL, held_out INTEGER NOT NULL,"
    " given INTEGER NOT NULL, aside INTEGER NOT NULL DEFAULT 0)",
    # A run whose log grew under another id. It is kept for the versions that cite it.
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

# Records gained fields in this format too, which a release that reads only the first cannot decode.
_SECOND_TABLES = (
    # `file` is a hash of the path, and `stamp` is the file's size and time and how it was read.
    "CREATE TABLE logs_read (file TEXT PRIMARY KEY, stamp TEXT NOT NULL)",
    # What the evidence miner noted of each run, so that it need not read the run again.
    "CREATE TABLE notes (name TEXT NOT NULL, run TEXT NOT NULL, stamp TEXT NOT NULL,"
    " body TEXT NOT NULL, PRIMARY KEY (name, run))",
)

_THIRD_TABLES = (
    # Hashes of the rules and lessons that a rollback took out of delivery.
    "CREATE TABLE rolled_back (key TEXT PRIMARY KEY)",
    # Hashes by which a fork is known to repeat a conversation that was read or forgotten before.
    "CREATE TABLE session_marks (mark TEXT PRIMARY KEY, session TEXT NOT NULL,"
    " scenario TEXT NOT NULL) WITHOUT ROWID",
    # Holds a row until upgrade.py has cleaned what an earlier release stored.
    "CREATE TABLE upgrade_due (due INTEGER NOT NULL)",
    "INSERT INTO upgrade_due SELECT 1"
    " WHERE EXISTS (SELECT 1 FROM runs) OR EXISTS (SELECT 1 FROM versions)",
)

MIGRATIONS: tuple[tuple[str, ...], ...] = (_FIRST_TABLES, _SECOND_TABLES, _THIRD_TABLES)
