CREATE TABLE facts (name TEXT PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID;
CREATE TABLE events (id INTEGER PRIMARY KEY, at REAL NOT NULL, text TEXT NOT NULL, advice TEXT, command TEXT);

CREATE TABLE devices (
    name TEXT PRIMARY KEY,
    secret BLOB,
    health BLOB,
    detector BLOB,
    drift_accepted INTEGER NOT NULL DEFAULT 0,
    last_edit INTEGER NOT NULL DEFAULT 0
);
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
    on_device INTEGER NOT NULL DEFAULT 1,
    device_learned INTEGER,
    error TEXT,
    accepted INTEGER NOT NULL DEFAULT 0,
    removed INTEGER NOT NULL DEFAULT 0,
    dropped_as TEXT
);
CREATE INDEX batches_by_device ON batches (device, command);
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
    image BLOB,
    scale BLOB,
    trial TEXT NOT NULL DEFAULT '',
    untried INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE releases (
    counter INTEGER PRIMARY KEY,
    model INTEGER NOT NULL,
    at REAL NOT NULL,
    manifest BLOB NOT NULL,
    spent BLOB,
    rolled_back_from INTEGER,
    lost BLOB
);

-- Tables since format 2. The migration from format 1 runs this part too.
CREATE TABLE signals (id INTEGER PRIMARY KEY, signal BLOB UNIQUE NOT NULL);
CREATE TABLE states (name TEXT PRIMARY KEY, digest BLOB);
CREATE TABLE quarantines (
    model INTEGER NOT NULL REFERENCES models ON DELETE CASCADE,
    batch INTEGER NOT NULL REFERENCES batches ON DELETE CASCADE,
    PRIMARY KEY (model, batch)
) WITHOUT ROWID;
CREATE TABLE edits (id INTEGER PRIMARY KEY, old TEXT NOT NULL, new TEXT, applied INTEGER NOT NULL);
CREATE TABLE alerts (
    id INTEGER PRIMARY KEY,
    device TEXT NOT NULL,
    key INTEGER NOT NULL,
    at REAL NOT NULL,
    session_id INTEGER NOT NULL,
    start_s REAL NOT NULL,
    stop_s REAL NOT NULL,
    peak REAL NOT NULL,
    ended INTEGER NOT NULL,
    UNIQUE (device, key)
);
CREATE INDEX alerts_going_on ON alerts (device) WHERE NOT ended;
CREATE TABLE unfamiliar (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    device TEXT NOT NULL,
    key INTEGER NOT NULL,
    at REAL NOT NULL,
    segment BLOB NOT NULL,
    UNIQUE (device, key)
);
CREATE TABLE costs (
    id INTEGER PRIMARY KEY,
    at REAL NOT NULL,
    device TEXT,
    key INTEGER,
    model INTEGER,
    operation TEXT NOT NULL,
    windows INTEGER NOT NULL,
    seconds REAL NOT NULL,
    bytes INTEGER NOT NULL,
    energy_mj REAL NOT NULL,
    basis TEXT NOT NULL,
    parts BLOB NOT NULL,
    UNIQUE (device, key)
);
