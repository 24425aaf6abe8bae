CREATE TABLE facts (name TEXT PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID;
CREATE TABLE events (id INTEGER PRIMARY KEY, at REAL NOT NULL, text TEXT NOT NULL);

CREATE TABLE devices (name TEXT PRIMARY KEY, secret BLOB, health BLOB);
CREATE TABLE commands (id INTEGER UNIQUE NOT NULL, device TEXT NOT NULL, message BLOB NOT NULL, done BLOB);
CREATE TABLE drift (
    id INTEGER PRIMARY KEY, device TEXT NOT NULL, at REAL NOT NULL, level REAL NOT NULL
);
CREATE INDEX drift_by_device ON drift (device);

CREATE TABLE last_uploads (
    device TEXT NOT NULL, session_id INTEGER NOT NULL, sequence INTEGER NOT NULL, UNIQUE (device, session_id)
);
CREATE TABLE batches (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    device TEXT NOT NULL,
    label TEXT NOT NULL,
    at REAL NOT NULL,
    command INTEGER NOT NULL,
    session_id INTEGER NOT NULL,
    start_s REAL NOT NULL,
    stop_s REAL NOT NULL,
    withdrawn INTEGER NOT NULL DEFAULT 0,
    on_device INTEGER NOT NULL DEFAULT 1
);
CREATE INDEX batches_by_device ON batches (device, command);
CREATE TABLE signals (id INTEGER PRIMARY KEY, signal BLOB UNIQUE NOT NULL);
CREATE TABLE windows (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    device TEXT NOT NULL,
    session_id INTEGER NOT NULL,
    sequence INTEGER NOT NULL,
    start_s REAL NOT NULL,
    batch INTEGER,
    state TEXT NOT NULL,
    model INTEGER,
    signal INTEGER NOT NULL,
    problem TEXT
);
CREATE INDEX windows_by_state ON windows (state);
CREATE INDEX windows_by_batch ON windows (batch) WHERE batch IS NOT NULL;
CREATE INDEX windows_without_label ON windows (device, session_id, start_s) WHERE batch IS NULL;
-- Apart from their windows, so that a change of state does not rewrite them.
CREATE TABLE samples (window INTEGER PRIMARY KEY REFERENCES windows ON DELETE CASCADE, data BLOB NOT NULL);

CREATE TABLE requests (id INTEGER PRIMARY KEY AUTOINCREMENT, trigger TEXT NOT NULL, model INTEGER);
CREATE TABLE models (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    status TEXT NOT NULL,
    reason TEXT NOT NULL DEFAULT '',
    has_withdrawn_labels INTEGER NOT NULL DEFAULT 0,
    state TEXT,
    history BLOB NOT NULL,
    snapshot BLOB,
    image BLOB
);
CREATE TABLE states (name TEXT PRIMARY KEY, digest BLOB);
CREATE TABLE releases (
    counter INTEGER PRIMARY KEY, model INTEGER NOT NULL, at REAL NOT NULL, manifest BLOB NOT NULL, spent BLOB
);
