"""How a store of an earlier format becomes one of today's."""

from importlib.resources import files

import msgspec

from cila.database import Database
from cila_edge.store.checksums import CHECKED_COLUMNS, with_checksum
from cila_edge.store.states import STATES_FOLDER, digest_of

SCHEMA = (files(__package__) / "schema.sql").read_text()
_NEW_TABLES = SCHEMA[SCHEMA.index("-- Tables since format 2.") :]
_CHANGES_OF_VERSION_2 = """
ALTER TABLE marks RENAME TO last_uploads;
ALTER TABLE last_uploads RENAME epoch TO session_id;
ALTER TABLE batches RENAME epoch TO session_id;
ALTER TABLE windows RENAME epoch TO session_id;
ALTER TABLE models RENAME tainted TO has_withdrawn_labels;
ALTER TABLE batches ADD on_device INTEGER NOT NULL DEFAULT 1;
ALTER TABLE windows ADD signal INTEGER NOT NULL DEFAULT 1;
ALTER TABLE windows ADD problem TEXT;
ALTER TABLE events ADD advice TEXT;
ALTER TABLE events ADD command TEXT;
ALTER TABLE devices ADD detector BLOB;
ALTER TABLE devices ADD drift_accepted INTEGER NOT NULL DEFAULT 0;
ALTER TABLE devices ADD last_edit INTEGER NOT NULL DEFAULT 0;
ALTER TABLE batches ADD device_learned INTEGER;
ALTER TABLE batches ADD error TEXT;
ALTER TABLE batches ADD accepted INTEGER NOT NULL DEFAULT 0;
ALTER TABLE batches ADD removed INTEGER NOT NULL DEFAULT 0;
ALTER TABLE batches ADD dropped_as TEXT;
ALTER TABLE models ADD scale BLOB;
ALTER TABLE models ADD trial TEXT NOT NULL DEFAULT '';
ALTER TABLE models ADD untried INTEGER NOT NULL DEFAULT 0;
ALTER TABLE releases ADD rolled_back_from INTEGER;
ALTER TABLE releases ADD lost BLOB;

INSERT INTO signals SELECT 1, value FROM facts WHERE name = 'signal';
UPDATE batches SET on_device = FALSE WHERE device = '(files)' OR (withdrawn AND command);
UPDATE batches SET dropped_as = 'spare'
    WHERE NOT EXISTS (SELECT 1 FROM windows WHERE batch = batches.id)
    AND command NOT IN (SELECT id FROM commands WHERE done IS NULL);
INSERT INTO quarantines SELECT DISTINCT model, batch FROM windows
    WHERE state = 'quarantined' AND batch IN (SELECT id FROM batches) AND model IN (SELECT id FROM models);
UPDATE batches SET accepted = TRUE
    WHERE id IN (SELECT batch FROM quarantines WHERE model IN (SELECT model FROM requests));
UPDATE facts SET name = 'keeps_no_windows' WHERE name = 'keeps_nothing';
DELETE FROM facts WHERE name IN ('pulse', 'rebuild');
"""


def to_version_2(db: Database) -> None:
    """Add checksums, a signal for each window, the list of the gateway's states, and the new tables."""
    assert db.path
    db.run_script(_NEW_TABLES + _CHANGES_OF_VERSION_2)
    counts = db.run("DELETE FROM facts WHERE name LIKE 'dropped%' RETURNING name, value")
    dropped = {name.removeprefix("dropped_"): msgspec.msgpack.decode(value) for name, value in counts}
    db.run("INSERT INTO facts VALUES ('dropped', ?)", msgspec.msgpack.encode(dropped))
    for (name,) in db.run("SELECT DISTINCT state FROM models WHERE state IS NOT NULL"):
        db.run("INSERT INTO states VALUES (?, ?)", name, digest_of(db.path.parent / STATES_FOLDER / name))
    db.define(with_checksum)
    for table, columns in CHECKED_COLUMNS.items():
        for column in columns:
            db.run(f"UPDATE {table} SET {column} = with_checksum({column}) WHERE {column} IS NOT NULL")
