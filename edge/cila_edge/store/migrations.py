"""How a store of an earlier format becomes one of today's."""

import msgspec

from cila.database import Database
from cila_edge.store.checksums import CHECKED_COLUMNS, with_checksum
from cila_edge.store.states import STATES_FOLDER, digest_of

_TABLES_OF_VERSION_2 = """
ALTER TABLE marks RENAME TO last_uploads;
ALTER TABLE last_uploads RENAME epoch TO session_id;
ALTER TABLE batches RENAME epoch TO session_id;
ALTER TABLE windows RENAME epoch TO session_id;
ALTER TABLE models RENAME tainted TO has_withdrawn_labels;
ALTER TABLE batches ADD on_device INTEGER NOT NULL DEFAULT 1;
ALTER TABLE windows ADD signal INTEGER NOT NULL DEFAULT 1;
ALTER TABLE windows ADD problem TEXT;
CREATE TABLE signals (id INTEGER PRIMARY KEY, signal BLOB UNIQUE NOT NULL);
CREATE TABLE states (name TEXT PRIMARY KEY, digest BLOB);

INSERT INTO signals SELECT 1, value FROM facts WHERE name = 'signal';
UPDATE batches SET on_device = FALSE WHERE device = '(files)' OR (withdrawn AND command);
UPDATE facts SET name = 'keeps_no_windows' WHERE name = 'keeps_nothing';
DELETE FROM facts WHERE name IN ('pulse', 'rebuild');
"""


def to_version_2(db: Database) -> None:
    """Add checksums, a signal for each window, and the list of the states that the gateway wrote."""
    assert db.path
    db.run_script(_TABLES_OF_VERSION_2)
    counts = db.run("DELETE FROM facts WHERE name LIKE 'dropped%' RETURNING name, value")
    dropped = {name.removeprefix("dropped_"): msgspec.msgpack.decode(value) for name, value in counts}
    db.run("INSERT INTO facts VALUES ('dropped', ?)", msgspec.msgpack.encode(dropped))
    for (name,) in db.run("SELECT DISTINCT state FROM models WHERE state IS NOT NULL"):
        db.run("INSERT INTO states VALUES (?, ?)", name, digest_of(db.path.parent / STATES_FOLDER / name))
    db.define(with_checksum)
    for table, columns in CHECKED_COLUMNS.items():
        for column in columns:
            db.run(f"UPDATE {table} SET {column} = with_checksum({column}) WHERE {column} IS NOT NULL")
